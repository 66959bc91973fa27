"""The `ascend3d` command.

Each module here is a subcommand, with `add_arguments(parser)` and `run(arguments) -> int`.
"""

import argparse
import io
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

# What bad input, a missing tool or a failed kernel raises. Anything else is our own fault.
_REPORTED = (ValueError, TypeError, OSError, RuntimeError, ImportError, MemoryError)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="ascend3d", description="3-D perception operators for Ascend NPUs."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            module = import_module(f"{__name__}.{found.name}")
            summary = str(module.__doc__).splitlines()[0]
            command = commands.add_parser(found.name, help=summary, description=summary)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' names may not fit the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return arguments.run(arguments)
    except _REPORTED as error:
        print(f"ascend3d {arguments.command}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
