import sys

import numpy as np
import pytest
import torch

from ascend3d.pcdet import install, installation


@pytest.fixture
def uninstalled(monkeypatch):
    """Whatever `install` changes in this process is put back afterwards."""

    def stood_in():
        return [name for name in sys.modules if name.partition(".")[0] in ("pcdet", "spconv")]

    modules = {name: sys.modules[name] for name in stood_in()}
    safe_globals = torch.serialization.get_safe_globals()
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(installation, "_has_npu", lambda: False)
    for owner, names in (
        (installation, ["_installed", "_device"]),
        (torch.Tensor, ["cuda"]),
        (torch.nn.Module, ["cuda"]),
        (torch.cuda, ["FloatTensor", "IntTensor"]),
    ):
        for name in names:
            monkeypatch.setattr(owner, name, getattr(owner, name))
    yield
    vars(np).pop("int", None)
    for name in stood_in():
        del sys.modules[name]
    sys.modules.update(modules)
    torch.serialization.clear_safe_globals()
    torch.serialization.add_safe_globals(safe_globals)


@pytest.fixture
def installed(uninstalled):
    install(device="cpu")
