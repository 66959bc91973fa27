"""The index grid: a tree that maps (grid, i, j, k) to a row number, and stores no values.

A hash table finds the *node* for a cube of 128^3 voxels. Its 16^3 places for leaves are split
among 64 *twigs* of 64 places each, so that a lone voxel costs two words and not a 4096-bit mask.
A node or twig is a mask of its children and the number of the first. A *leaf* covers 8^3 voxels
with eight mask words, seven 9-bit running counts packed into a ninth word, and its first row. So
each step down is a population count.

Entry 0 of every level is empty. A miss leads there, and a lookup needs no branch.

Rows are in NanoVDB's order. Only the nodes are ever sorted: all else is ranked by its masks.
"""

from typing import Any, NamedTuple

import numpy as np

from ascend3d.cpu.jit import intrinsic, trailing_zeros, types
from ascend3d.cpu.parallel import kernel, parallel_for
from ascend3d.cpu.prefetch import prefetch

_MASK, _FIRST = 0, 1  # The columns of a node or twig.
_COUNTS, _FIRST_ROW = 8, 9  # The columns of a leaf, after its masks.
_LOOKUPS_PER_THREAD = 8192


class IndexTree(NamedTuple):
    """The arrays of a tree."""

    slots: np.ndarray  # int32: the hash table of node numbers, at most half full.
    keys: np.ndarray  # int32 (nodes, 4): the grid, and each coordinate >> 7.
    nodes: np.ndarray  # int64 (nodes, 2)
    twigs: np.ndarray  # int64 (twigs, 2)
    leaves: np.ndarray  # int64 (leaves, 10)


def build_tree(voxels: np.ndarray) -> tuple[IndexTree, np.ndarray, int]:
    """Index int32 (N, 4) voxels. Returns the tree, each voxel's row, and the number of rows."""
    rows = np.empty(len(voxels), np.int32)  # Holds each voxel's node, twig and leaf on the way.
    capacity = 512
    while True:
        slots = np.zeros(2 * capacity, np.int32)
        keys, nodes = np.zeros((capacity, 4), np.int32), np.zeros((capacity, 2), np.int64)
        if count := _mark_nodes(voxels, rows, slots, keys, nodes):
            break
        capacity = min(16 * capacity, 1 << len(voxels).bit_length())
    keys, nodes = keys[:count].copy(), nodes[:count].copy()

    twigs = np.zeros((_number_children(nodes, _node_order(keys)), 2), np.int64)
    _mark_twigs(voxels, rows, nodes, twigs)
    leaves = np.zeros((_number_children(twigs, np.arange(len(twigs))), 10), np.int64)
    total = _mark_leaves(voxels, rows, twigs, leaves)
    return IndexTree(slots, keys, nodes, twigs, leaves), rows, total


def find_rows(tree: IndexTree, voxels: np.ndarray) -> np.ndarray:
    """The row of each of int32 (N, 4) voxels, or -1, as int64."""
    rows = np.empty(len(voxels), np.int64)
    parallel_for(_find_rows, len(voxels), rows, voxels, *tree, grain=_LOOKUPS_PER_THREAD)
    return rows


def list_voxels(tree: IndexTree, count: int) -> np.ndarray:
    """The tree's `count` voxels in row order, as int32 (count, 4)."""
    voxels = np.empty((count, 4), np.int32)
    _list_voxels(voxels, tree.keys, tree.nodes, tree.twigs, tree.leaves)
    return voxels


def grid_bounds(tree: IndexTree, count: int, grids: int) -> np.ndarray:
    """The first row of each grid, and then `count`, as int64 (grids + 1,)."""
    first_rows = tree.leaves[tree.twigs[tree.nodes[1:, _FIRST], _FIRST], _FIRST_ROW]
    bounds = np.full(grids + 1, count, np.int64)
    np.minimum.at(bounds, tree.keys[1:, 0], first_rows)
    return np.minimum.accumulate(bounds[::-1])[::-1]


def _node_order(keys: np.ndarray) -> np.ndarray:
    """By grid, then by tile of 4096^3 voxels, then by place in the tile."""
    grid, i, j, k = keys.T.astype(np.int64)
    tile_i, tile_j, tile_k = ((axis >> 5) + (1 << 19) for axis in (i, j, k))
    place = (i & 31) << 10 | (j & 31) << 5 | k & 31
    return np.lexsort((tile_j << 35 | tile_k << 15 | place, grid << 20 | tile_i))


@intrinsic
def _count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@kernel(inline="always")
def _rank(word: int, bit: int) -> int:
    """How many bits of `word` are set below `bit`."""
    return _count_bits(word & ~(-1 << bit))


@kernel(inline="always")
def _twig_bit(i: int, j: int) -> int:
    return (i >> 1) & 60 | (j >> 5) & 3


@kernel(inline="always")
def _leaf_bit(j: int, k: int) -> int:
    return (j << 1) & 48 | (k >> 3) & 15


@kernel(inline="always")
def place_in_leaf(i: int, j: int, k: int) -> int:
    """From 0 to 511: the mask word, and in the low six bits the bit."""
    return (i & 7) << 6 | (j & 7) << 3 | k & 7


@kernel(forceinline=True, _nrt=False)
def _child(level: np.ndarray, parent: int, bit: int) -> int:
    mask, first = level[np.uint64(parent), _MASK], level[np.uint64(parent), _FIRST]
    return (first + _rank(mask, bit)) & -((mask >> bit) & 1)


@kernel(forceinline=True, _nrt=False)
def is_active(leaves: np.ndarray, leaf: int, place: int) -> int:
    """1 if the leaf has a voxel at `place`, else 0."""
    return (leaves[np.uint64(leaf), np.uint64(place >> 6)] >> (place & 63)) & 1


@kernel(forceinline=True, _nrt=False)
def row_in_leaf(leaves: np.ndarray, leaf: int, place: int) -> int:
    """The row of the leaf's voxel at `place`, or -1."""
    at, word, bit = np.uint64(leaf), place >> 6, place & 63
    mask = leaves[at, np.uint64(word)]
    # For word 0 the shift is 63, which leaves the unused top bit.
    before = (leaves[at, _COUNTS] >> 9 * ((word - 1) & 7)) & 511
    return (leaves[at, _FIRST_ROW] + before + _rank(mask, bit)) | (((mask >> bit) & 1) - 1)


@kernel(forceinline=True, _nrt=False)
def _find_slot(slots: np.ndarray, keys: np.ndarray, grid: int, i: int, j: int, k: int) -> Any:
    """The slot of the node with this key, or the free one that it would take."""
    mixed = grid * 0x2545F4914F6CDD1D + i * 0x1B03738712FAD5C9
    mixed += j * 0x5851F42D4C957F2D + k * 0x369DEA0F31A53F85
    mixed = (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D
    slot = mixed >> 32
    while True:
        at = np.uint64(slot & (len(slots) - 1))
        node = np.uint64(slots[at])
        differs = (keys[node, 0] ^ grid) | (keys[node, 1] ^ i) | (keys[node, 2] ^ j)
        if node == 0 or (differs | (keys[node, 3] ^ k)) == 0:
            return at
        slot += 1


@kernel(forceinline=True, _nrt=False)
def find_node(slots: np.ndarray, keys: np.ndarray, grid: int, i: int, j: int, k: int) -> int:
    """The node that covers a voxel, or 0."""
    return slots[_find_slot(slots, keys, grid, i >> 7, j >> 7, k >> 7)]


@kernel(forceinline=True, _nrt=False)
def find_leaf(nodes: np.ndarray, twigs: np.ndarray, node: int, i: int, j: int, k: int) -> int:
    """The leaf of a voxel that `node` covers, or 0."""
    return _child(twigs, _child(nodes, node, _twig_bit(i, j)), _leaf_bit(j, k))


@kernel(forceinline=True, _nrt=False)
def read_voxel(voxels: np.ndarray, at: int) -> tuple[Any, Any, Any, Any]:
    """One row of `voxels`, widened so that arithmetic near the int32 limits does not wrap."""
    row = voxels[np.uint64(at)]
    return np.int64(row[0]), np.int64(row[1]), np.int64(row[2]), np.int64(row[3])


@kernel
def _mark_nodes(
    voxels: np.ndarray, parents: np.ndarray, slots: np.ndarray, keys: np.ndarray, nodes: np.ndarray
) -> int:
    """Returns the number of nodes, or 0 if they do not fit."""
    count, node, last_grid, last_i, last_j, last_k = 1, 0, -1, 0, 0, 0
    for at in range(len(voxels)):
        grid, i, j, k = read_voxel(voxels, at)
        if (grid ^ last_grid) | ((i ^ last_i) | (j ^ last_j) | (k ^ last_k)) >> 7:
            last_grid, last_i, last_j, last_k = grid, i, j, k
            slot = _find_slot(slots, keys, grid, i >> 7, j >> 7, k >> 7)
            if slots[slot] == 0:
                if count == len(keys):
                    return 0
                keys[count, 0], keys[count, 1] = grid, i >> 7
                keys[count, 2], keys[count, 3] = j >> 7, k >> 7
                slots[slot] = count
                count += 1
            node = slots[slot]
        parents[at] = node
        nodes[np.uint64(node), _MASK] |= 1 << _twig_bit(i, j)
    return count


@kernel
def _number_children(level: np.ndarray, order: np.ndarray) -> int:
    count = 1
    for parent in order:
        level[parent, _FIRST] = count
        count += _count_bits(level[parent, _MASK])
    return count


@kernel
def _mark_twigs(
    voxels: np.ndarray, parents: np.ndarray, nodes: np.ndarray, twigs: np.ndarray
) -> None:
    for at in range(len(voxels)):
        _, i, j, k = read_voxel(voxels, at)
        twig = _child(nodes, np.int64(parents[at]), _twig_bit(i, j))
        twigs[np.uint64(twig), _MASK] |= 1 << _leaf_bit(j, k)
        parents[at] = twig


@kernel(forceinline=True, _nrt=False)
def _fetch_ahead(voxels: np.ndarray, parents: np.ndarray, leaves: np.ndarray, at: int) -> None:
    """The leaves of a large grid outgrow the caches, and shuffled voxels visit them at random."""
    ahead = np.uint64(min(at + 48, len(parents) - 1))
    first = np.int64(parents[ahead]) * leaves.shape[1]
    prefetch(leaves, first + (voxels[ahead, 1] & 7))
    prefetch(leaves, first + _FIRST_ROW)


@kernel
def _mark_leaves(
    voxels: np.ndarray, parents: np.ndarray, twigs: np.ndarray, leaves: np.ndarray
) -> int:
    """Also turns `parents` into rows. Returns the number of rows."""
    for at in range(len(voxels)):
        _, i, j, k = read_voxel(voxels, at)
        parents[at] = _child(twigs, np.int64(parents[at]), _leaf_bit(j, k))
    for at in range(len(voxels)):
        _fetch_ahead(voxels, parents, leaves, at)
        _, i, j, k = read_voxel(voxels, at)
        leaves[np.uint64(parents[at]), np.uint64(i & 7)] |= 1 << (place_in_leaf(i, j, k) & 63)
    total = 0
    for leaf in range(len(leaves)):
        count = counts = 0
        for word in range(7):
            count += _count_bits(leaves[leaf, word])
            counts |= count << 9 * word
        leaves[leaf, _COUNTS], leaves[leaf, _FIRST_ROW] = counts, total
        total += count + _count_bits(leaves[leaf, 7])
    for at in range(len(voxels)):
        _fetch_ahead(voxels, parents, leaves, at)
        _, i, j, k = read_voxel(voxels, at)
        parents[at] = row_in_leaf(leaves, np.int64(parents[at]), place_in_leaf(i, j, k))
    return total


@kernel
def _find_rows(
    lo: int,
    hi: int,
    rows: np.ndarray,
    voxels: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    nodes: np.ndarray,
    twigs: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for at in range(lo, hi):
        grid, i, j, k = read_voxel(voxels, at)
        leaf = find_leaf(nodes, twigs, find_node(slots, keys, grid, i, j, k), i, j, k)
        rows[at] = row_in_leaf(leaves, leaf, place_in_leaf(i, j, k))


@kernel
def _list_voxels(
    voxels: np.ndarray, keys: np.ndarray, nodes: np.ndarray, twigs: np.ndarray, leaves: np.ndarray
) -> None:
    for node in range(len(nodes)):
        grid, node_i, node_j, node_k = read_voxel(keys, node)
        twig_bits, twig = nodes[node, _MASK], nodes[node, _FIRST]
        while twig_bits:
            leaf_bits, leaf = twigs[twig, _MASK], twigs[twig, _FIRST]
            while leaf_bits:
                place = trailing_zeros(twig_bits) << 6 | trailing_zeros(leaf_bits)
                i = node_i << 7 | (place >> 8) << 3
                j = node_j << 7 | (place >> 4 & 15) << 3
                k = node_k << 7 | (place & 15) << 3
                row = leaves[leaf, _FIRST_ROW]
                for word in range(8):
                    bits = leaves[leaf, word]
                    while bits:
                        bit = trailing_zeros(bits)
                        voxels[row, 0], voxels[row, 1] = grid, i | word
                        voxels[row, 2], voxels[row, 3] = j | bit >> 3, k | bit & 7
                        bits, row = bits & (bits - 1), row + 1
                leaf_bits, leaf = leaf_bits & (leaf_bits - 1), leaf + 1
            twig_bits, twig = twig_bits & (twig_bits - 1), twig + 1
