"""SparseConv's kernel: gather each tap's rows straight into L1, and sum all taps in L0C.

A core owns a block of output rows from its first tap to its last, so nothing is scattered and no
add is atomic. A tap without pairs in the block is skipped.

The cost is the number of copy instructions, not their bytes. One copy can move any rows that are
evenly spaced in both the input and the block, and any two rows are. So the tile lies in L1 row by
row, where a copy can take a run-time pitch, and Load3D turns it into fractals on the way to L0A.

Tensors: weight is (filter tiles * tile filters, taps * chunks * tile channels), padded with zeros;
the others are the operator's.
"""

from typing import Any

import cannbotdsl as cb

from ascend3d.op_kernel import dsl
from ascend3d.op_kernel.sparse_conv import BLOCK_ROWS
from ascend3d.op_kernel.sparse_conv.schedule import (
    ELEMENT_BYTES,
    GATHER_SLOTS,
    STREAMED_WEIGHT_SLOTS,
    Schedule,
)
from ascend3d.op_kernel.voxel_conv.common import BiasTable
from ascend3d.op_kernel.voxel_conv.schedules import C0


WORD = 1 << 32


def build(schedule: Schedule) -> Any:
    dtype = getattr(cb.dtypes, schedule.dtype)
    bk, bn, tile = schedule.tile_channels, schedule.tile_filters, schedule.tile_elements
    groups = bk // C0
    unfolding = dsl.Sliding(
        BLOCK_ROWS * groups, 0, 0, taps=(1, groups), stride=(1, groups), dilation=(1, 1)
    )
    last_step = schedule.taps * schedule.chunks - 1

    @cb.jit
    def copy_rows(slot, at, x, channel, pair, step, count):
        """Copy `count` rows, named by `pair` and its successors at intervals of `step`."""
        channels = bk if schedule.channels % bk == 0 else min(schedule.channels - channel, bk)
        dsl.copy_spaced_rows(
            slot,
            x,
            to=at + (pair // WORD) * bk,
            at=(pair % WORD) * schedule.channels + channel,
            rows=count,
            length=channels,
            to_pitch=(step // WORD) * bk,
            pitch=(step % WORD) * schedule.channels,
        )

    @cb.jit
    def gather(slot, at, x, channel, words, begin, end):
        """Copy the rows of pairs `begin` to `end`. Output row r lands at `slot[at + r * bk]`.

        A word holds a pair, with the output row in its upper half. So one subtraction gives both
        pitches, and bit 31 of the difference tells whether the two rows move opposite ways.
        """
        first, following = words[begin, 0], begin + 1
        while following <= end:
            start, step, count = first, cb.dtypes.int64(WORD + 1), cb.dtypes.int64(1)
            if following < end:
                first = words[following, 0]
                stride = first - start
                rising = max(stride, -stride)
                if cb.dtypes.int32(rising) > 0:
                    last = start
                    while first - last == stride:
                        last = first
                        count += 1
                        # At the end this reads the last pair again, which stops the run.
                        first = words[min(following + count - 1, end - 1), 0]
                    start, step = min(start, last), rising
            copy_rows(slot, at, x, channel, start, step, count)
            following += count

    @cb.jit
    def convolve(x, weight, pairs, starts, bias, y):
        l1, nd2nz = cb.MemLoc.L1, cb.make_copy_engine(format_transform="nd2nz")
        # Each slot has two tiles. While one is gathered the other is cleared for the next turn, so
        # that the slot's lock orders the clearing before the gather, and MTE2 need never drain.
        slots = cb.Channel(l1, (2 * tile,), dtype, depth=GATHER_SLOTS, data_format="nd")
        if cb.const_expr(schedule.resident):
            bank = cb.Channel(l1, (bn, schedule.weight_depth), dtype, depth=1).produce()
            cb.mem_copy(bank, weight, engine=nd2nz)
        else:
            banks = cb.Channel(l1, (bn, bk), dtype, depth=STREAMED_WEIGHT_SLOTS)
        lefts = cb.Channel(cb.MemLoc.L0A, (BLOCK_ROWS, bk), dtype, depth=2)
        rights = cb.Channel(cb.MemLoc.L0B, (bn, bk), dtype, depth=2)
        sums = cb.Channel(cb.MemLoc.L0C, (BLOCK_ROWS, bn), cb.dtypes.float32, depth=2)
        biases = BiasTable(bias, bn)
        words = pairs.view(dtype=cb.dtypes.int64)

        for _ in range(GATHER_SLOTS):
            dsl.clear(slots.produce(), at=0, elements=tile)
        cb.cube_sync_pipe(cb.PIPE.MTE2)

        turn = cb.dtypes.int64(0)
        items = (starts.shape[1] - 1) * schedule.filter_tiles
        for item in range(cb.get_block_idx(), items, schedule.cores):
            block, first_filter = item // schedule.filter_tiles, item % schedule.filter_tiles * bn
            filters = min(schedule.filters - first_filter, bn)
            total, table = sums.produce(), biases.load(first_filter, filters)
            first_turn = turn
            for step in range(last_step + 1):
                tap, channel = step // schedule.chunks, step % schedule.chunks * bk
                begin = cb.dtypes.int64(starts[tap, block])
                end = cb.dtypes.int64(starts[tap, block + 1])
                # A block without any pairs multiplies zeros once, to give its sums a value.
                if begin < end or (step == last_step and turn == first_turn):
                    slot, half = slots.produce(), turn // GATHER_SLOTS % 2 * tile
                    dsl.clear(slot, at=tile - half, elements=tile)
                    if begin < end:
                        gather(slot, half - block * tile, x, channel, words, begin, end)
                    left, right = lefts.produce(), rights.produce()
                    dsl.load_windows(
                        cb.reinterpret(left, shape=(BLOCK_ROWS, bk)),
                        dsl.view(slot, (tile,), half * ELEMENT_BYTES),
                        unfolding,
                        rows=1,
                        pad_top=0,
                        pad_bottom=0,
                        first=0,
                        count=BLOCK_ROWS,
                        channels=C0,
                    )
                    if cb.const_expr(schedule.resident):
                        matrix = cb.tile_slice(bank, (bn, bk), (0, step))
                    else:
                        matrix = banks.produce()
                        source = cb.tile_slice(weight, (bn, bk), (first_filter // bn, step))
                        cb.mem_copy(matrix, source, engine=nd2nz)
                    cb.mem_copy(right, matrix)
                    cb.matmul(total, left, right, bias=table, init=turn == first_turn)
                    turn += 1
            row = block * BLOCK_ROWS
            cb.mem_copy(
                y[row : row + BLOCK_ROWS, first_filter : first_filter + filters],
                cb.reinterpret(total, shape=(BLOCK_ROWS, filters)),
            )

    @cb.kernel
    def sparse_conv(x: cb.Tensor, weight: cb.Tensor, pairs: cb.Tensor, starts: cb.Tensor, y: cb.Tensor):
        convolve(x, weight, pairs, starts, None, y)

    @cb.kernel
    def sparse_conv_bias(x: cb.Tensor, weight: cb.Tensor, pairs: cb.Tensor, starts: cb.Tensor, bias: cb.Tensor, y: cb.Tensor):
        convolve(x, weight, pairs, starts, bias, y)

    @cb.host
    def launch(x: cb.Tensor, weight: cb.Tensor, pairs: cb.Tensor, starts: cb.Tensor, y: cb.Tensor):
        sparse_conv[schedule.cores](x, weight, pairs, starts, y)

    @cb.host
    def launch_bias(x: cb.Tensor, weight: cb.Tensor, pairs: cb.Tensor, starts: cb.Tensor, bias: cb.Tensor, y: cb.Tensor):
        sparse_conv_bias[schedule.cores](x, weight, pairs, starts, bias, y)

    return launch_bias if schedule.has_bias else launch
