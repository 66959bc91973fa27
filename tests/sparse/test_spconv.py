"""`ascend3d.spconv` against spconv itself, and against dense convolutions."""

import copy
import pickle
import runpy
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import ascend3d.spconv as ours
from ascend3d.data import read_points, voxelize
from tests.sparse.support import threads

EXAMPLE = Path(__file__).parents[2] / "examples" / "second_backbone.py"


@pytest.fixture
def spconv():
    with threads(1):  # On more, spconv's CPU convolution gives wrong rows.
        yield pytest.importorskip("spconv.pytorch")


def random_sites(shape, channels=3, count=300):
    torch.manual_seed(0)
    cells = torch.randperm(3 * int(np.prod(shape)))[:count]
    indices = torch.stack(torch.unravel_index(cells, (3, *shape)), 1).int()
    return torch.randn(len(indices), channels), indices, list(shape), 4


def by_coordinate(tensor):
    order = np.lexsort(tensor.indices.numpy().T)
    return tensor.indices[order], tensor.features[order], tensor.spatial_shape


LAYERS = [
    ("SubMConv3d", {"kernel_size": 3}),
    ("SubMConv3d", {"kernel_size": (5, 1, 3), "dilation": (1, 1, 2), "padding": 7, "stride": 2}),
    ("SubMConv3d", {"kernel_size": 1}),
    ("SubMConv2d", {"kernel_size": (3, 5)}),
    ("SparseConv3d", {"kernel_size": 1}),
    ("SparseConv3d", {"kernel_size": 3}),
    ("SparseConv3d", {"kernel_size": 3, "stride": 2, "padding": (0, 1, 1)}),
    ("SparseConv3d", {"kernel_size": (3, 1, 1), "stride": (2, 1, 1)}),
    ("SparseConv3d", {"kernel_size": 2, "stride": 2}),
    ("SparseConv3d", {"kernel_size": (2, 3, 4), "stride": (3, 1, 2), "padding": 2}),
    ("SparseConv2d", {"kernel_size": 3, "padding": 2, "dilation": 2}),
    ("SparseConv2d", {"kernel_size": 3, "stride": 2, "padding": 1}),
]


@pytest.mark.parametrize(("name", "options"), LAYERS)
def test_layers_equal_spconvs(spconv, name, options):
    sites = random_sites((9, 12, 11) if name.endswith("3d") else (17, 20))
    theirs, layer = (getattr(library, name)(3, 5, **options) for library in (spconv, ours))
    layer.load_state_dict(theirs.state_dict())
    y, expected = layer(ours.SparseConvTensor(*sites)), theirs(spconv.SparseConvTensor(*sites))
    assert_close(by_coordinate(y), by_coordinate(expected))
    assert_close(y.dense(), expected.dense())
    assert_close(y.dense(False), expected.dense(False))
    if name.startswith("SubM"):
        assert y.indices is sites[1]


@pytest.mark.parametrize("axes", [2, 3])
def test_inverse_layers_equal_spconvs(spconv, axes):
    def network(library):
        return library.SparseSequential(
            getattr(library, f"SparseConv{axes}d")(3, 4, 3, 2, 1, indice_key="down"),
            torch.nn.ReLU(),
            getattr(library, f"SubMConv{axes}d")(4, 4, 3, indice_key="same"),
            getattr(library, f"SparseInverseConv{axes}d")(4, 2, 3, indice_key="down"),
        )

    sites, theirs, model = random_sites((15, 12, 11)[:axes]), network(spconv), network(ours)
    model.load_state_dict(theirs.state_dict())
    y = model(ours.SparseConvTensor(*sites))
    assert_close((y.indices, y.spatial_shape), sites[1:3])
    assert_close(y.features, theirs(spconv.SparseConvTensor(*sites)).features)


def test_a_second_checkpoint_gives_the_same_features_on_a_real_scan(spconv, shared_data, tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    points = torch.from_numpy(read_points(shared_data / "scans" / "kitti_000000.bin", 4))
    sites = *example["encode"](points, 3000), example["SHAPE"], 1
    torch.manual_seed(0)
    theirs = example["make_backbone"](spconv)
    with torch.no_grad():
        for module in theirs.modules():
            module.momentum = 1.0  # One pass then gives statistics that keep every layer alive.
        theirs(spconv.SparseConvTensor(*sites))
        expected = theirs.eval()(spconv.SparseConvTensor(*sites))
        state = {f"backbone_3d.{key}": value for key, value in theirs.state_dict().items()}
        older = {
            key: each.movedim(0, -1) if each.dim() == 5 else each for key, each in state.items()
        }
        for saved in (state, older):
            torch.save({"model_state": saved}, tmp_path / "second.pth")
            model = example["make_backbone"]().eval()
            example["load_checkpoint"](model, tmp_path / "second.pth")
            y = model(ours.SparseConvTensor(*sites))
            assert_close(by_coordinate(y), by_coordinate(expected), rtol=1e-3, atol=1e-3)
    assert y.features.std() > 0.1


def test_second_trains():
    torch.manual_seed(0)
    model = runpy.run_path(str(EXAMPLE))["make_backbone"]()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    sites, losses = random_sites((41, 16, 16), 4), []
    for _ in range(6):
        loss = (model(ours.SparseConvTensor(*sites)).features - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.85 * losses[0]
    assert all(parameter.grad.any() for parameter in model.parameters())


def test_strided_and_dilated_layer_equals_conv3d_with_its_gradients():
    features, *rest = random_sites((9, 12, 11))
    x = ours.SparseConvTensor(features.double().requires_grad_(), *rest)
    geometry = {"stride": (2, 3, 2), "padding": (1, 0, 3), "dilation": (2, 2, 3)}
    layer = ours.SparseConv3d(3, 4, (3, 2, 2), bias=False, **geometry).double()
    y, expected = layer(x).dense(), F.conv3d(x.dense(), layer.weight.movedim(-1, 1), **geometry)
    assert_close(y, expected)
    inputs = x.features, layer.weight
    assert_close(*(torch.autograd.grad(each.square().sum(), inputs) for each in (y, expected)))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_edited_indices_get_new_tables(mode):
    layer = ours.SubMConv3d(3, 3, 3, bias=False, indice_key="same")
    with mode():
        x = layer(ours.SparseConvTensor(*random_sites((6, 6, 6))))
        x.indices[:, 1:] *= 2
        x.spatial_shape = [12] * 3
        assert_close(layer(x).features, x.features @ layer.weight[:, 1, 1, 1].T)
        x.indices[:, 1:] //= 2
        fresh = ours.SparseConvTensor(x.features, x.indices.long(), x.spatial_shape, 4)
        assert_close(layer(x).features, layer(fresh).features)


def test_containers_and_copies():
    x = ours.SparseConvTensor(*random_sites((6, 7)))
    model = ours.SparseSequential(OrderedDict(a=ours.SparseConv2d(3, 2, 2), b=torch.nn.ReLU()))
    model.add(ours.ToDense())
    assert (len(model), list(model.state_dict())) == (3, ["a.weight", "a.bias"])
    assert isinstance(model[-2], torch.nn.ReLU)
    assert_close(copy.deepcopy(model)(pickle.loads(pickle.dumps(x))), model(x))
    assert_close(ours.SparseConvTensor.from_dense(x.dense(False)).dense(), x.dense())
    assert_close((x + x.replace_feature(2 * x.features)).features, 3 * x.features)


def test_a_frame_outside_the_range_gives_no_rows():
    voxels, zyx, _ = voxelize(torch.full((9, 4), 99.0), (1, 1, 1), (0, 0, 0, 4, 4, 4), 5, 10)
    model = ours.SparseSequential(
        ours.SubMConv3d(4, 6, 3),
        torch.nn.BatchNorm1d(6),
        ours.SparseConv3d(6, 7, 3, 2, 1, indice_key="down"),
        ours.SparseInverseConv3d(7, 8, 3, "down"),
    )
    y = model(ours.SparseConvTensor(voxels.sum(1), F.pad(zyx, (1, 0)), [4, 4, 4], 1))
    assert y.features.shape == (0, 8)
    assert_close(y.dense(), torch.zeros(1, 8, 4, 4, 4))
    y.features.sum().backward()


def at(*indices, shape=(2048,) * 3):
    features = 10.0 ** torch.arange(len(indices))[:, None]
    return ours.SparseConvTensor(features, torch.tensor(indices, dtype=torch.int32), shape, 1)


def test_a_huge_extent_keeps_distant_voxels_distinct():
    layer = ours.SubMConv3d(1, 1, 3, bias=False)
    torch.nn.init.ones_(layer.weight)
    assert layer(at((0, 0, 0, 0), (0, 1024, 0, 0))).features.tolist() == [[1], [10]]


ORIGIN = (0, 0, 0, 0)


def down_then(layer):
    return layer(ours.SparseConv3d(1, 1, 3, 2, indice_key="down")(at(ORIGIN)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: ours.SubMConv3d(1, 1, 3)(at(ORIGIN, ORIGIN, (0, 1, 0, 0))),
            ValueError,
            "duplicates",
        ),
        (lambda: ours.SparseConv3d(1, 1, 3)(at((0, 0, -1, 0))), ValueError, "out of range"),
        (lambda: at((0, 0, 2048, 0)).dense(), ValueError, "out of range"),
        (lambda: at((1, 0, 0, 0)).dense(), ValueError, "batch_size 1"),
        (lambda: at(ORIGIN, shape=(99999,) * 3).dense(), ValueError, "too large for memory"),
        (
            lambda: ours.SparseConv3d(1, 1, 3)(at(ORIGIN, shape=(2, 9, 9))),
            ValueError,
            "output shape",
        ),
        (lambda: ours.SubMConv2d(1, 1, 3)(at(ORIGIN)), ValueError, "2 axes"),
        (lambda: ours.SubMConv3d(2, 1, 3)(at(ORIGIN)), ValueError, "2 channels"),
        (lambda: ours.SubMConv3d(1, 1, 2), ValueError, "odd"),
        (lambda: ours.SubMConv3d(2, 2, 3, groups=2), ValueError, "groups"),
        (lambda: ours.SubMConv3d(1, 1, 3)(torch.ones(1, 1)), TypeError, "SparseConvTensor"),
        (lambda: at(ORIGIN) + at((0, 1, 1, 1)), ValueError, "same indices"),
        (
            lambda: at(ORIGIN).replace_feature(torch.ones(2, 1)).dense(),
            ValueError,
            "a row for each",
        ),
        (lambda: down_then(ours.SparseInverseConv3d(1, 1, 3, "up")), ValueError, "indice_key"),
        (lambda: down_then(ours.SparseInverseConv3d(1, 1, 2, "down")), ValueError, "kernel_size"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
