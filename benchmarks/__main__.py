"""Run benchmarks: `python -m benchmarks [TOPIC ...]`, all of them by default."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.harness import describe_machine

TOPICS = sorted(path.stem for path in Path(__file__).parent.glob("[cn]pu_*.py"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    topics = parser.parse_args().topics or TOPICS
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"unknown topic {', '.join(unknown)}; choose from {', '.join(TOPICS)}")
    print(describe_machine())
    for topic in topics:
        import_module(f"benchmarks.{topic}").main()


if __name__ == "__main__":
    main()
