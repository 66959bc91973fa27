import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["ascend3d.testing.plugin", "pytester"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Real scans, configs and peers' vectors, whose licences keep them out of the repository."""
    folder = Path(os.environ.get("ASCEND3D_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no third-party test data at {folder}; set ASCEND3D_DATA")
    return folder
