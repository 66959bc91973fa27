"""Time the benchmark workloads on an NPU, beside the simulator's estimates."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        default="ascend950",
        help="npu to measure, or a chip for its estimates alone (default: %(default)s)",
    )
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="only the rows whose name contains this"
    )
    parser.add_argument(
        "--repeats", type=int, default=20, help="timed calls per row (default: %(default)s)"
    )


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ascend3d.tables import format_table
    from ascend3d.testing.bench import Bench, select_workloads
    from ascend3d.testing.execution import Execution

    workloads = select_workloads(arguments.only)
    bench = Bench(Execution(arguments.device), arguments.repeats)
    rows = [bench.row(workload) for workload in tqdm(workloads, leave=False, disable=None)]
    print(f"{bench.title}\n\n{format_table(bench.header, [row.cells for row in rows])}")
    for note in dict.fromkeys(note for row in rows for note in row.notes):
        print(f"\n{note}")
    return 1 if any(row.failed for row in rows) else 0
