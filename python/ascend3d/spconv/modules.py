"""spconv's containers."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from ascend3d.spconv.core import SparseConvTensor


class SparseModule(nn.Module):
    """A module that `SparseSequential` gives the whole sparse tensor, and not just its features."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


class SparseSequential(SparseModule):
    """Modules in a row, given by position, in one `OrderedDict` or by keyword.

    A module that is no `SparseModule`, such as `nn.ReLU`, is applied to the features.
    """

    def __init__(self, *modules: Any, **named: nn.Module) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], OrderedDict):
            named = {**modules[0], **named}
            modules = ()
        for module in modules:
            self.add(module)
        for name, module in named.items():
            self.add(module, name)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int) -> nn.Module:
        return list(self)[index]

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Append a module, by default under its position as its name."""
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise ValueError(f"name must be new to the sequence, got {name!r} again")
        self.add_module(name, module)

    def forward(self, input: Any) -> Any:
        for module in self:
            if isinstance(input, SparseConvTensor) and not isinstance(module, SparseModule):
                input = input.replace_feature(module(input.features))
            else:
                input = module(input)
        return input


class ToDense(SparseModule):
    """Turns a sparse tensor into a dense (B, C, *spatial_shape) one."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        return input.dense()
