"""A sync with 50 changed tasks, against a full export, on a real Label Studio.

python -m benchmarks.review_sync [--tasks 20000] [--changed 50]
"""

import argparse
import json
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from ccd.annotation.connection import OwnServer
from ccd.annotation.pull import OVERLAP
from ccd.annotation.sync import Sync
from ccd.core.progress import Progress
from ccd.core.review_tasks import TASKS
from ccd.operations import sync_reviews
from tests.support import fakes
from tests.support.label_studio import Account, approval, serving
from tests.support.photos import write_corpus
from tests.support.projects import Project, run_ccd
from tests.support.verdicts import verdict

TITLE = "2 Twins - w"
LONG_AGO = "2020-01-01 00:00:00"
ADD_TASK = (
    "INSERT INTO task (data, created_at, updated_at, project_id, is_labeled, overlap, "
    "total_annotations, cancelled_annotations, total_predictions, comment_count, "
    "unresolved_comment_count) VALUES (?1, ?2, ?2, ?3, 1, 2, 2, 0, 0, 0, 0)"
)
ADD_ANNOTATION = (
    "INSERT INTO task_completion (result, created_at, updated_at, task_id, project_id, "
    "completed_by_id, was_cancelled, result_count, ground_truth) "
    "VALUES (?1, ?2, ?2, ?3, ?4, 1, 0, 1, 0)"
)


def fill(project: Project, count: int) -> None:
    """Add tasks that two people finished long ago, and that the ledger has already pulled.

    They are written straight into both databases, since importing them would take minutes.
    """
    server = sqlite3.connect(
        project.workspace.root / OwnServer.folder / "data" / "label_studio.sqlite3", timeout=60
    )
    with closing(server), server, project.workspace.writing() as ledger, ledger.db.transaction():
        project_id, stored = server.execute("SELECT project_id, data FROM task").fetchone()
        task = TASKS.validate_json(ledger.db.value("SELECT task FROM review_tasks"))
        for number in range(count):
            other = task.model_copy(update={"strategy": fakes.strategy(f"shade {number}")})
            ledger.queue.add("twins", other, other.subject, "finished")
            for who in ("first", "second"):
                ledger.verdicts.add(verdict(other, who))
        data, result = json.loads(stored), json.dumps(approval({}))
        for (key,) in ledger.db.run("SELECT key FROM review_tasks WHERE state = 'new'").fetchall():
            task_id = server.execute(
                ADD_TASK, (json.dumps(data | {"key": key}), LONG_AGO, project_id)
            ).lastrowid
            server.executemany(ADD_ANNOTATION, [(result, LONG_AGO, task_id, project_id)] * 2)
            ledger.db.run("INSERT INTO server_tasks VALUES ('twins', ?, ?, 2, 1)", task_id, key)
        ledger.db.run("UPDATE review_tasks SET state = 'sent'")


def timed(name: str, work) -> float:
    started = time.perf_counter()
    said = work()
    seconds = time.perf_counter() - started
    print(f"{name}: {seconds:.1f} s; {said}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", type=int, default=20_000)
    parser.add_argument("--changed", type=int, default=50)
    options = parser.parse_args()
    fakes.register()
    off = {"share": 0}
    review = {"tool": "label-studio", "planted_share": 0, "strategies": off, "captions": off}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(
            Path(folder, "w"),
            write_corpus(Path(folder, "c"), range(options.changed)),
            review=review,
        )
        with serving(project.workspace) as own:
            owner = Account(own.url, token=own.token)
            project.build(reviews=Sync)
            open_tasks = owner.tasks(TITLE)
            fill(project, options.tasks - len(open_tasks))
            time.sleep(OVERLAP.total_seconds() + 1)

            def sync() -> object:
                return sync_reviews(project.workspace, Progress())

            def command() -> str:
                run = run_ccd("review", "sync", project.root, module="tests.support.ccd_with_fakes")
                return run.stdout.partition("\n")[0] or run.stderr

            def export() -> str:
                path = f"/api/projects/{owner.project(TITLE)}/export"
                return f"{len(owner.call('GET', path, params={'download_all_tasks': True}))} tasks"

            timed("sync with nothing changed", sync)
            seconds = {}
            for name, way in (("sync", sync), ("whole command", command)):
                for _ in range(options.changed):
                    owner.annotate(open_tasks.pop())
                seconds[name] = timed(name, way)
            full = timed("full export", export)
    for name, taken in seconds.items():
        print(f"{name}: {taken / full:.1%} of the export")


if __name__ == "__main__":
    main()
