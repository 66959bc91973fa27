"""The GE graph that the real TorchAir makes of a model."""

from contextlib import nullcontext
from functools import cache

import torch

import ascend3d
from tests.framework.stand_in import torchair_native
from tests.framework.wheel import own_process


def ge_graph(model, *inputs, dynamic=False, soc=None):
    """Compile `model` whole with the TorchAir backend, and return the nodes of its one graph.

    `model` is a module or function that can be pickled, and `inputs` are CPU tensors. `soc` is the
    chip to compile for. Each node has a `type`, `attributes`, and for a "Data" node a `shape`.
    A graph break, or an operator that TorchAir cannot convert, raises.
    """
    return _torchair_process()(_compile, model, inputs, dynamic, soc)


@cache
def _torchair_process():
    return own_process(torchair_native.import_torchair_alone)


class _Loaded(Exception):
    """Ends a compiled call where GE would take over."""


def _compile(model, inputs, dynamic, soc):
    import torchair

    loaded = []

    def stop(nodes):
        loaded.extend(nodes)
        raise _Loaded("the graph is loaded")

    torchair_native.Graph.on_load = stop
    torch.compiler.reset()
    backend = torchair.get_npu_backend()
    compiled = torch.compile(model, backend=backend, fullgraph=True, dynamic=dynamic)
    try:
        with torch.no_grad(), ascend3d.simulate(soc) if soc else nullcontext():
            compiled(*inputs)
    except _Loaded:
        return loaded
    except Exception as error:
        # Dynamo's errors hold frames, which cannot cross to the tests' process.
        raise RuntimeError(f"{type(error).__name__}: {error}") from error
    raise AssertionError("TorchAir handed no graph to GE")
