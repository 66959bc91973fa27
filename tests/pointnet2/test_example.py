import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "train_pointnet2.py"
TORCHRUN = "-m torch.distributed.run --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
TWO_PROCESSES = [*TORCHRUN.split(), "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]


@pytest.mark.parametrize("launcher", [[], TWO_PROCESSES], ids=["alone", "torchrun"])
def test_training_example(launcher, monkeypatch):
    if sys.platform == "linux":
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [sys.executable, *launcher, SCRIPT, "--quick"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "the same class for 2 of 2 shapes, in 4 launches" in result.stdout
    assert ("trained in 2 processes" in result.stdout) == bool(launcher)
