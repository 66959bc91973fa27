"""The gather-and-matmul kernel of SparseConv."""

BLOCK_ROWS = 128
"""Output rows that a core sums at once. Neighbour tables are grouped by blocks of this size."""
