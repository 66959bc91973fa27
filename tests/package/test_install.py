import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_loads_nothing_heavy():
    loaded = set(run("-c", "import sys, ascend3d; print(*sys.modules)").split())
    heavy = {"cannbotdsl", "matplotlib", "numba", "torch._dynamo", "torch.onnx", "torch_npu"}
    assert not loaded & heavy


def test_a_wheel_built_from_the_sdist_is_whole_and_runs(tmp_path):
    run("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    site = tmp_path / "站点 packages"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)

    def files(package):
        return {
            Path(folder, name).relative_to(package)
            for folder, _, names in os.walk(package, followlinks=True)
            for name in names
            if "__pycache__" not in folder
        }

    assert files(site / "ascend3d") == files(ROOT / "python" / "ascend3d")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run("-c", "import ascend3d; print(ascend3d.__file__)", **options).startswith(str(site))
    (tmp_path / "case.yaml").write_text(
        "cases: [{operator: BallQuery, shapes: [[1, 3, 99], [9, 1, 3]],"
        " attributes: {min_radius: 0, max_radius: 1, sample_num: 4}}]"
    )
    assert "1 passed" in run(
        "-m", "ascend3d", "verify", "case.yaml", "--device", "ascend950", **options
    )
    run("-m", "ascend3d", "package", "--out", "project", **options)
    assert list((tmp_path / "project").rglob("CMakeLists.txt"))
