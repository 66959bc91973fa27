#!/usr/bin/env bash
# Sets the project up on first use, then runs one of its commands.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# The PyTorch that the tests run on; torch_npu's version follows it.
torch_version=2.13.0

usage() {
    cat <<'TEXT'
usage: ./build.sh demo [FILE] [--columns C] [--soc SOC]   a scan through the kernels
       ./build.sh test [PYTEST ARGUMENTS]                 linters, type checker and tests
       ./build.sh bench [TOPIC ...]                       benchmarks against the peers
       ./build.sh package [--out DIR] [--soc SOC]         the CANN operator package
Set PYTHON to choose the interpreter.
TEXT
}

fail() {
    echo "build.sh: $*" >&2
    exit 1
}

has_module() {
    "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))' "$1"
}

python_path() {
    "$python" -c 'import sys, sysconfig; print(sysconfig.get_path(sys.argv[1]))' "$1"
}

pip_install() {
    "$python" -m pip install --quiet --disable-pip-version-check "$@"
}

require_compiler() {
    command -v "${ASCEND3D_CXX:-g++}" >/dev/null ||
        fail "g++ is missing, and the simulator needs it: apt install g++, or dnf install gcc-c++"
}

# An Ascend host's PyTorch is tied to its CANN, so an environment with torch_npu is used as it is.
choose_environment() {
    python=${PYTHON:-python3}
    command -v "$python" >/dev/null || fail "$python is missing: install Python 3.10 to 3.12"
    has_module torch_npu && return
    if [ ! -x "$root/.venv/bin/pip" ]; then
        "$python" -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 12))' ||
            fail "the DSL needs Python 3.10 to 3.12, not $("$python" -V): name one in PYTHON"
        "$python" -m venv "$root/.venv" || fail "venv is missing: apt install python3-venv"
    fi
    python=$root/.venv/bin/python
}

# Installs the checkout with the extras in $1, unless pyproject.toml is as it was last time.
set_up() {
    choose_environment
    local stamp=$root/build/installed-$1 state
    state=$("$python" -c 'import sys; print(sys.prefix)' && cksum <"$root/pyproject.toml")
    [ -f "$stamp" ] && [ "$(cat "$stamp")" = "$state" ] && has_module ascend3d && return
    echo "Installing ascend3d[$1] for $python; the first time takes a few minutes." >&2
    has_module torch || pip_install "torch==$torch_version"
    (cd "$root" && pip_install --editable ".[$1]")
    mkdir -p "$root/build"
    echo "$state" >"$stamp"
}

# Without CANN, a torch_npu that Python can find breaks `import torch`. So it lives on the side.
set_up_torch_npu() {
    has_module torch_npu && return
    local side=$root/.venv/torch-npu
    [ -d "$side/torch_npu" ] || pip_install --no-deps --target "$side" "torch-npu==$torch_version"
}

require_python_headers() {
    [ -f "$(python_path include)/Python.h" ] ||
        fail "Python's headers are missing, and the binding needs them: apt install python3-dev"
}

lint() {
    local tools
    tools=$(python_path scripts)
    "$tools/ruff" check
    "$tools/ruff" format --check
    find op_host op_kernel framework python examples benchmarks tests \
        \( -name '*.cpp' -o -name '*.h' \) -exec "$tools/clang-format" --dry-run --Werror {} +
    "$tools/lint-imports" --no-cache --no-logo
    "$tools/mypy"
}

command=${1:-}
shift || true
case $command in
demo)
    require_compiler
    set_up dsl
    exec "$python" -m ascend3d demo "$@"
    ;;
package)
    set_up dsl
    exec "$python" -m ascend3d package "$@"
    ;;
test)
    require_compiler
    set_up dsl,test
    set_up_torch_npu
    require_python_headers
    cd "$root"
    lint
    exec "$python" -m pytest --numprocesses logical --maxprocesses 8 --dist loadfile "$@"
    ;;
bench)
    require_compiler
    set_up dsl,bench
    cd "$root"
    exec "$python" -m benchmarks "$@"
    ;;
-h | --help) usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
