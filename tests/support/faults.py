"""Builds in a child process that dies, or runs out of disk, at a chosen point."""

import errno
import json
import multiprocessing
import os
import resource
import signal
import sys
from collections import Counter
from dataclasses import dataclass
from functools import partial

import sklearn.linear_model  # noqa: F401  # Loaded once in the parent, not in every child.

from ccd.annotation.sync import enqueue_waiting
from ccd.cli.app import _explain
from ccd.core import retry
from ccd.core.hashing import draw_from
from ccd.core.progress import Progress
from ccd.core.review_tasks import TASKS
from ccd.engine.build import BuildOptions
from ccd.operations import launch
from ccd.pipeline.build import TwinBuild
from ccd.servers.prefect import using
from ccd.store.database import Database
from ccd.store.reviews import WAITING
from tests.support import fakes
from tests.support.label_studio import choice
from tests.support.verdicts import verdict

_MOST_BUILDS = 12


class People:
    """Answers every open task, and notes in `log` each verdict that the ledger has taken."""

    def __init__(self, log, workspace, settings, ledger, progress):
        self._log = log
        self._ledger = ledger

    def exchange_if_due(self):
        ledger = self._ledger
        enqueue_waiting(ledger, planted_share=0)
        tasks = ledger.db.run(f"SELECT anchor_id, result FROM {WAITING}").fetchall()
        for anchor_id, stored in tasks:
            task = TASKS.validate_json(stored)
            is_poor = task.gate == "twins" and draw_from(task.subject).random() < 0.3
            changes = [choice("verdict", "Poor quality")] * is_poor
            with ledger.db.transaction():
                if not ledger.verdicts.standing(task.subject):
                    ledger.verdicts.add(verdict(task, "first", *changes))
                ledger.groups.reopen(anchor_id)
            with open(self._log, "a") as log:
                log.write(f"{task.subject}\n")
        return [anchor_id for anchor_id, _ in tasks]

    pull = push = exchange_if_due


def log_of(project):
    return project.root.with_suffix(".verdicts")


def _build_under_prefect(project, server):
    url, login = server
    os.environ["PREFECT_API_URL"] = url
    workspace, progress = project.workspace, Progress()
    with using(url, login), workspace.writing() as ledger:
        people = People(log_of(project), workspace, None, ledger, progress)
        return launch(TwinBuild(workspace, ledger, BuildOptions(), progress, people), progress)


def build_with_people(project, server=None):
    """Builds until nothing waits for people. `server` is a Prefect server's address and login."""
    for _ in range(_MOST_BUILDS):
        if server:
            result = _build_under_prefect(project, server)
        else:
            result = project.build(partial(People, log_of(project)))
        if result.needs_another_build or not result.unfinished_groups:
            return result
    raise AssertionError("the build never finishes")


@dataclass(frozen=True)
class Fault:
    # "kill", "no space" or "size limit"; or "none", to count the events.
    kind: str
    # "sql" for a ledger statement; "file" for a write, a rename, a new folder or a deletion.
    event: str = "file"
    # The number of the event at which it strikes; for a size limit, the bytes.
    at: int = 0


def _arm(fault, root, counts):
    def note(event, needs_space=False):
        counts[event] += 1
        if event == fault.event and counts[event] >= fault.at:
            if fault.kind == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault.kind == "no space" and needs_space:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def on_audit(name, arguments):
        writes = name == "os.mkdir" or (name == "open" and arguments[2] & os.O_CREAT)
        changes = writes or name in ("os.rename", "os.remove", "os.rmdir")
        if changes and str(arguments[0]).startswith(f"{root}/"):
            note("file", needs_space=writes)

    def run(self, sql, *values, real=Database.run):
        note("sql")
        return real(self, sql, *values)

    Database.run = run
    sys.addaudithook(on_audit)
    if fault.kind == "size limit":
        resource.setrlimit(resource.RLIMIT_FSIZE, (fault.at, fault.at))


def _child(project, fault, server):
    fakes.register()
    counts = Counter()
    _arm(fault, project.root, counts)
    try:
        build_with_people(project, server)
    except Exception as error:
        sys.exit(_explain(error))
    project.root.with_suffix(".events").write_text(json.dumps(counts))


def started(work, *arguments):
    """A child process. It is forked from one that has imported all that builds need."""
    context = multiprocessing.get_context("forkserver")
    preloaded = [__name__, "tests.support.projects", "ccd.flows.deployment", "openai"]
    context.set_forkserver_preload(preloaded)
    (child := context.Process(target=work, args=arguments)).start()
    return child


def build_with_keys(project, environment):
    os.environ.update(environment)
    retry.FIRST_PAUSE_SECONDS = 0.002
    project.build()


def build_with_fault(project, fault, server=None):
    """The child's exit status, as `ccd build` would give it."""
    child = started(_child, project, fault, server)
    child.join(300)
    child.kill()
    return child.exitcode


def count_events(project):
    assert build_with_fault(project, Fault("none")) == 0
    return json.loads(project.root.with_suffix(".events").read_text())
