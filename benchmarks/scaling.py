"""Compares `ccd build` with one of ten times as many anchors, each in a process of its own.

python -m benchmarks.scaling [SMALL LARGE] [--rounds 5]

One size alone gives its own figures, with no comparison.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.processes import Run, run
from benchmarks.workloads import generated, prepare


def build_twice(workspace: Path, counted: str) -> Run:
    """The first build's figures, after printing them and those of an unchanged rebuild."""
    first = run("benchmarks.stand_ins", "build", workspace, "--json")
    built = json.loads(first.output)
    assert built["new_release"]
    print(f"{built['anchors']} photos, {built[counted]} {counted}: {first}", flush=True)
    again = run("benchmarks.stand_ins", "build", workspace, "--json")
    assert not json.loads(again.output)["new_release"]
    print(f"  nothing changed: {again}; {again.against(first)}", flush=True)
    return first


def measure(anchors: int, rounds: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        workspace = prepare(Path(folder), generated(anchors)).root
        first = build_twice(workspace, "twins")
        pairs = [(run("ccd", "--help"), run("ccd", "status", workspace)) for _ in range(rounds)]
        helps, status = (min(runs, key=lambda r: r.cpu) for runs in zip(*pairs, strict=True))
        print(f"  --help: {helps}\n  status: {status}; {status.against(helps)}", flush=True)
    return first


def parser_of_sizes(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sizes", nargs="*", type=int, default=[2_400, 24_000])
    return parser


def compare_sizes(measure: Callable[[int], Run], sizes: list[int]) -> None:
    small, *larger = map(measure, sizes)
    for large in larger:
        print(f"large against small: {large.against(small)}")


if __name__ == "__main__":
    parser = parser_of_sizes(__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="of --help and status")
    options = parser.parse_args()
    compare_sizes(lambda anchors: measure(anchors, options.rounds), options.sizes)
