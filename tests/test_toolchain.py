import ctypes
import errno
import multiprocessing
import os
import signal
import time

import pytest

from ascend3d import toolchain

FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND3D_CACHE", str(tmp_path / "缓存 folder"))
    return tmp_path / "缓存 folder"


def product(text="whole", key=("key",), interrupt=lambda: None):
    def build(folder):
        (folder / "product").write_text(text[:2])
        interrupt()
        (folder / "product").write_text(text)

    return toolchain.cached_build("tests", key, build) / "product"


def test_product_is_built_once_for_each_key(cache):
    assert cache in product("first").parents
    assert product("second").read_text() == "first"
    assert product("third", key=("k", "ey")).read_text() == "third"


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("whale"),
        lambda path: path.write_text(""),
        lambda path: path.unlink(),
        lambda path: path.chmod(0o755),
        lambda path: path.with_name("manifest.json").write_bytes(b"\xff{"),
    ],
)
def test_damaged_entry_is_rebuilt(damage):
    damage(product())
    assert product("rebuilt").read_text() == "rebuilt"


@pytest.mark.parametrize(
    ("cause", "raised"),
    [
        (KeyboardInterrupt(), KeyboardInterrupt),
        (OSError(errno.ENOSPC, "No space left on device"), toolchain.ToolchainError),
    ],
)
def test_interrupted_build_leaves_nothing(cache, cause, raised):
    def interrupt():
        raise cause

    with pytest.raises(raised):
        product(interrupt=interrupt)
    assert not list(cache.rglob("product"))
    assert product().read_text() == "whole"


def test_killed_builder_blocks_nobody():
    builder = FORK.Process(
        target=lambda: product(interrupt=lambda: os.kill(os.getpid(), signal.SIGKILL))
    )
    builder.start()
    builder.join()
    assert builder.exitcode == -signal.SIGKILL
    assert product().read_text() == "whole"


def slow_product(_):
    return product(f"by {os.getpid()}", interrupt=lambda: time.sleep(0.2)).read_text()


def test_processes_that_fill_the_cache_together_share_one_product():
    with FORK.Pool(3) as pool:
        (text,) = set(pool.map(slow_product, range(3), chunksize=1))
    assert text.startswith("by ")


def test_unwritable_cache_says_what_to_set(cache):
    cache.write_text("a file in the way")
    with pytest.raises(toolchain.ToolchainError, match="Set ASCEND3D_CACHE"):
        product()


def test_missing_compiler_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("ASCEND3D_CXX", raising=False)
    with pytest.raises(toolchain.ToolchainError, match=r"apt install g\+\+"):
        toolchain.find_compiler()


def test_library_follows_its_headers_and_errors_quote_the_compiler(tmp_path):
    source, header = tmp_path / "answer.cpp", tmp_path / "answer.h"
    source.write_text('#include "answer.h"\nextern "C" int answer() { return ANSWER; }')
    for value in (1, 2):
        header.write_text(f"#define ANSWER {value}")
        assert ctypes.CDLL(str(toolchain.shared_library([source]))).answer() == value
    header.write_text("")
    with pytest.raises(toolchain.CompileError, match=r"answer\.cpp:2:.*'ANSWER' was not declared"):
        toolchain.shared_library([source])


def test_a_program_that_fills_the_disk_is_not_blamed_on_its_input():
    with pytest.raises(toolchain.ToolchainError, match=r"no space .* TMPDIR"):
        toolchain.run_program(["dd", "of=/dev/full"], stdin="text")
