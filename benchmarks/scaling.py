"""Compares a build with one of ten times as many anchors, each in a process of its own.

python -m benchmarks.scaling [SMALL LARGE]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.workloads import generated, prepare

_ROUNDS = 5


@dataclass(frozen=True)
class Run:
    wall: float
    cpu: float
    peak_mb: float
    output: str

    def __str__(self) -> str:
        return f"{self.cpu:.2f} s CPU, {self.wall:.2f} s wall, {self.peak_mb:.0f} MB"

    def against(self, other: "Run") -> str:
        return (
            f"{self.cpu / other.cpu:.3f}x CPU, {self.wall / other.wall:.3f}x wall, "
            f"{self.peak_mb / other.peak_mb:.2f}x memory"
        )


def run(module: str, *arguments: object) -> Run:
    began = time.perf_counter()
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    cpu = usage.ru_utime + usage.ru_stime
    return Run(time.perf_counter() - began, cpu, usage.ru_maxrss / 1024, output)


def measure(anchors: int) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        workspace = prepare(Path(folder), generated(anchors)).root
        first = run("benchmarks.stand_ins", workspace)
        built = json.loads(first.output)
        assert built["new_release"]
        print(f"{built['anchors']} anchors, {built['twins']} twins: {first}", flush=True)
        again = run("benchmarks.stand_ins", workspace)
        assert json.loads(again.output)["model_calls"] == 0
        print(f"  nothing changed: {again}; {again.against(first)}", flush=True)
        rounds = [(run("ccd", "--help"), run("ccd", "status", workspace)) for _ in range(_ROUNDS)]
        helps, status = (min(runs, key=lambda r: r.cpu) for runs in zip(*rounds, strict=True))
        print(f"  --help: {helps}\n  status: {status}; {status.against(helps)}", flush=True)
    return first


if __name__ == "__main__":
    small, large = map(measure, map(int, sys.argv[1:] or (5_000, 50_000)))
    print(f"large against small: {large.against(small)}")
