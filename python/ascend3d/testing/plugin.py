"""The pytest plugin. Enable it with `pytest_plugins = ["ascend3d.testing.plugin"]` in a conftest.

A test that takes `soc` runs once for each chip, or for each `--soc` on the command line. A test
marked `npu` is skipped where there is no device.
"""

import re

import pytest

from ascend3d.chips import SOCS
from ascend3d.testing.execution import Execution


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--soc", action="append", help="a chip to simulate (default: all five)")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "npu: needs a physical Ascend NPU")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("parametrize")
    names = (mark.args[0] if mark.args else mark.kwargs["argnames"] for mark in marks)
    chosen_by_test = any("soc" in re.findall(r"\w+", str(each)) for each in names)
    if "soc" in metafunc.fixturenames and not chosen_by_test:
        metafunc.parametrize("soc", metafunc.config.getoption("--soc") or SOCS)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("npu"):
        try:
            Execution("npu")
        except ValueError as reason:
            pytest.skip(str(reason))
