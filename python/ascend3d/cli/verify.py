"""Check the operators against their golden models, on one execution."""

import argparse
from collections import Counter
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="?", type=Path, help="a YAML file (default: built-in cases)")
    parser.add_argument("--device", default="cpu", help="cpu (default), npu, or a chip to simulate")
    parser.add_argument("--op", action="append", help="only this operator; may be repeated")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes and inputs")
    parser.add_argument("--rounds", type=int, default=1, help="run it all with this many seeds")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write a JUnit XML report")
    parser.add_argument(
        "--failures",
        type=Path,
        default=Path("ascend3d-output", "failures"),
        metavar="DIR",
        help="where the inputs of failed cases go (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from ascend3d.op_host import find_operator, operators
    from ascend3d.testing.case_files import read_cases, write_case
    from ascend3d.testing.cases import built_in_cases
    from ascend3d.testing.execution import Execution
    from ascend3d.testing.suite import run_case, write_junit

    if arguments.seed < 0:
        raise ValueError(f"--seed must be at least 0, got {arguments.seed}")
    execution = Execution(arguments.device)
    chosen = map(find_operator, arguments.op) if arguments.op else operators()
    names = list(dict.fromkeys(operator.name for operator in chosen))
    own = None if arguments.cases is None else read_cases(arguments.cases)
    # Seeded by operator and position, so that --op reruns a case with the same inputs.
    jobs = [
        (case, (seed, position))
        for seed in range(arguments.seed, arguments.seed + arguments.rounds)
        for name in names
        for position, case in enumerate(
            built_in_cases(name, np.random.default_rng(seed))
            if own is None
            else [case for case in own if case.operator == name]
        )
    ]

    outcomes = []
    for number, (case, seed) in enumerate(jobs, 1):
        tensors = case.tensors(np.random.default_rng(seed))
        outcome = run_case(case, tensors, execution)
        outcomes.append(outcome)
        progress = f"[{number:{len(str(len(jobs)))}}/{len(jobs)}]"
        print(
            f"{progress} {outcome.status:9} {case.operator}: {outcome.title}: {outcome.detail}",
            flush=True,
        )
        if outcome.status == "FAILED":
            folder = arguments.failures / f"{case.operator}-{seed[0]}-{seed[1]}"
            print(f"    saved as {write_case(case, tensors, folder)}")
    if arguments.junit:
        write_junit(outcomes, execution, arguments.junit)

    counts = Counter(outcome.status for outcome in outcomes)
    print(
        f"On {execution.name}: {counts['passed']} passed, {counts['FAILED']} failed, "
        f"{counts['no kernel']} with no kernel"
    )
    if not counts["passed"] + counts["FAILED"]:
        raise ValueError("nothing ran, so nothing was verified")
    return 1 if counts["FAILED"] else 0
