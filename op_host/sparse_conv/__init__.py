"""The declaration and tiling of SparseConv."""
