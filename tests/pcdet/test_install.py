from importlib import import_module

import numpy as np
import pytest
import torch

import ascend3d.spconv
from ascend3d import golden
from ascend3d.pcdet import install, load_checkpoint
from ascend3d.testing.scenes import street_scene


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A package that imports its extension and its version as an unbuilt OpenPCDet does."""
    folder = tmp_path / "pcdet" / "ops" / "iou3d_nms"
    folder.mkdir(parents=True)
    (tmp_path / "pcdet" / "__init__.py").write_text("from .version import __version__")
    (folder / "__init__.py").touch()
    (folder / "utils.py").write_text("from . import iou3d_nms_cuda")
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "pcdet"


def test_nothing_is_patched_until_it_is_called(uninstalled, checkout):
    with pytest.raises(ModuleNotFoundError, match=r"pcdet\.version"):
        import_module("pcdet")
    assert torch.cuda.FloatTensor is not torch.FloatTensor


def test_an_unbuilt_checkout_imports(installed, checkout):
    assert import_module("pcdet").__version__ == "0.6.0"
    assert callable(import_module("pcdet.ops.iou3d_nms.utils").iou3d_nms_cuda.nms_gpu)
    assert np.round(1 / 0.5).astype(np.int) == 2
    install()
    install(device="cpu")
    with pytest.raises(RuntimeError, match="already installed for device 'cpu'"):
        install(device="npu")


def test_a_checkouts_own_version_wins(installed, checkout):
    (checkout / "version.py").write_text("__version__ = '0.5.2'")
    assert import_module("pcdet").__version__ == "0.5.2"


def test_too_late_is_an_error(uninstalled, checkout):
    (checkout / "__init__.py").write_text("")
    import_module("pcdet")
    with pytest.raises(RuntimeError, match="before the first import of pcdet"):
        install(device="cpu")


def test_cuda_calls_reach_the_cpu_only_when_asked(uninstalled):
    for device in ("cuda", "npu"):
        with pytest.raises(ValueError, match="device"):
            install(device)
    original = torch.Tensor.cuda
    with pytest.warns(UserWarning, match="install.device='cpu'"):
        install()
    assert torch.Tensor.cuda is original
    install(device="cpu")
    tensor, layer = torch.ones(2), torch.nn.Linear(1, 1)
    assert tensor.cuda(non_blocking=True) is tensor
    assert layer.cuda() is layer
    assert torch.cuda.FloatTensor(torch.Size((2, 3))).shape == (2, 3)
    assert torch.cuda.IntTensor(4).zero_().tolist() == [0] * 4


@pytest.mark.parametrize(
    ("module", "function"),
    [
        ("bev_pool.bev_pool_ext", "bev_pool_forward"),
        ("ingroup_inds.ingroup_inds_cuda", "forward"),
        ("roiaware_pool3d.roiaware_pool3d_cuda", "forward"),
        ("pointnet2.pointnet2_stack.pointnet2_stack_cuda", "voxel_query_wrapper"),
        ("pointnet2.pointnet2_stack.pointnet2_stack_cuda", "vector_pool_wrapper"),
    ],
)
def test_a_missing_operator_imports_and_names_itself(installed, module, function):
    missing = getattr(import_module(f"pcdet.ops.{module}"), function)
    with pytest.raises(NotImplementedError, match=rf"{module}\.{function}"):
        missing(torch.zeros(1))


def test_spconv_as_openpcdet_uses_it(installed):
    import spconv
    import spconv.pytorch as layers
    from spconv.utils import VoxelGenerator

    assert float(spconv.__version__[2:]) >= 2.2
    spconv.constants.SPCONV_USE_DIRECT_TABLE = False
    assert layers is ascend3d.spconv
    assert isinstance(layers.SubMConv3d(1, 1, 3), layers.conv.SparseConvolution)
    points, size, limits = street_scene(beams=4), [0.2] * 3, np.float32([0, -9, -3, 40, 9, 1])
    generator = VoxelGenerator(
        voxel_size=size, point_cloud_range=limits, max_num_points=2, max_voxels=99
    )
    expected = golden.voxelize(points, size, limits, 2, 99)
    np.testing.assert_equal(generator.generate(points), expected)


def test_checkpoints_with_numpy_floats_load(uninstalled, tmp_path):
    path = tmp_path / "epoch.pth"
    torch.save({"model_state": {"w": torch.ones(2)}, "optimizer_state": {"lr": np.cos(1.0)}}, path)
    assert load_checkpoint(path)["w"].tolist() == [1, 1]
    install(device="cpu")
    assert load_checkpoint(path)["w"].tolist() == [1, 1]
    assert torch.load(path, weights_only=True)["optimizer_state"]["lr"] == np.cos(1.0)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Creates:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    path = tmp_path / "epoch.pth"
    torch.save({"model_state": {}, "extra": Creates()}, path)
    with pytest.raises(ValueError, match="would run code"):
        load_checkpoint(path)
    assert not (tmp_path / "created").exists()
    torch.save([1, 2], path)
    with pytest.raises(ValueError, match="neither a model_state nor a state_dict"):
        load_checkpoint(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(ValueError, match="damaged"):
        load_checkpoint(path)
