"""A real Dask scheduler and workers on loopback. Each worker preloads this module."""

import json
import os
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ccd.backends.protocols import SMALL_MODELS, Batching
from ccd.pipeline import backends
from tests.support import fakes
from tests.support.services import Background, wait_for

_LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
_PACES = {"fake-cpu": SMALL_MODELS, "fake-gpu": Batching("editor", batch_size=2, needs_gpu=True)}


class WorkerEditor(fakes.FakeEditor):
    """Logs who loads it and who edits. A worker that a `hold-PID` file names stops mid-batch."""

    def __init__(self, batching, parts):
        super().__init__("edit", parts)
        self.batching = replace(batching, device=parts.settings.edit.device)
        self._root = parts.deps.root
        self._is_loaded = False

    def edit(self, request):
        if not self._is_loaded:
            self._is_loaded = True
            self._log("loads")
        self._log("edits")
        while (self._root / f"hold-{os.getpid()}").exists():
            time.sleep(0.1)
        return super().edit(request)

    def _log(self, name):
        with (self._root / name).open("a") as log:
            log.write(f"{os.getpid()}\n")


def logged(root, name):
    path = Path(root, name)
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def register():
    fakes.register()
    for name, batching in _PACES.items():
        backends.EDITORS[name] = lambda parts, batching=batching: WorkerEditor(batching, parts)


def dask_setup(worker):
    register()


class DaskCluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._started = 0
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self, *options):
        own = ("--no-nanny", "--nthreads", 4, "--memory-limit", 0, "--preload", __name__)
        worker = self._start("worker", self.address, *own, *options)
        worker.wait_to_say("Registered to")
        return worker

    def _start(self, *arguments):
        self._started += 1
        log = self._folder / f"{arguments[0]}-{self._started}.log"
        program = Background(log, "dask", *arguments, *_LOOPBACK, TMPDIR=str(self._folder))
        return self.enter_context(program)
