"""`spconv.pytorch`'s names, geometry and weight layout, on the engine of `ascend3d.sparse`.

Port a model with `import ascend3d.spconv as spconv`. Output rows may come in another order than
spconv's, except that a submanifold layer keeps its input's and an inverse layer restores it.
"""

from ascend3d.spconv.conv import (
    SparseConv2d,
    SparseConv3d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SubMConv2d,
    SubMConv3d,
)
from ascend3d.spconv.core import SparseConvTensor
from ascend3d.spconv.modules import SparseModule, SparseSequential, ToDense

__all__ = [
    "SparseConv2d",
    "SparseConv3d",
    "SparseConvTensor",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseModule",
    "SparseSequential",
    "SubMConv2d",
    "SubMConv3d",
    "ToDense",
]
