"""A sync with 50 changed tasks, against a full export, on a real Label Studio.

python -m benchmarks.review_sync [--tasks 20000]
"""

import argparse
import tempfile
import time
from pathlib import Path

from ccd.annotation.pull import OVERLAP
from ccd.annotation.queue import enqueue
from ccd.annotation.sync import Sync
from ccd.operations import sync_reviews
from ccd.pipeline.progress import Progress
from ccd.pipeline.review.tasks import TASKS
from tests.support import fakes
from tests.support.label_studio import Account, approval, serving
from tests.support.photos import write_corpus
from tests.support.projects import Project, run_ccd

CHANGED = 50
TITLE = "2 Twins - w"


def fill(project: Project, owner: Account, count: int) -> None:
    """Add finished tasks, each with two annotations, to the ledger and the server."""
    data = owner.tasks(TITLE)[0]["data"]
    with project.workspace.writing() as ledger, ledger.db.transaction():
        task = TASKS.validate_json(ledger.db.value("SELECT task FROM review_tasks"))
        for number in range(count):
            other = task.model_copy(update={"strategy": fakes.strategy(f"shade {number}")})
            enqueue(ledger, "twins", other, other.subject, "finished")
        keys = ledger.db.run("SELECT key FROM review_tasks WHERE state = 'new'").fetchall()
    annotations = [{"result": approval(data), "lead_time": 5}] * 2
    tasks = [{"data": data | {"key": key}, "annotations": annotations} for (key,) in keys]
    for start in range(0, count, 2500):
        owner.call(
            "POST", f"/api/projects/{owner.project(TITLE)}/import", json=tasks[start : start + 2500]
        )


def timed(name: str, work) -> float:
    started = time.perf_counter()
    said = work()
    seconds = time.perf_counter() - started
    print(f"{name}: {seconds:.1f} s; {said}", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--tasks", type=int, default=20_000)
    count = parser.parse_args().tasks
    fakes.register()
    off = {"share": 0}
    review = {"tool": "label-studio", "planted_share": 0, "strategies": off, "captions": off}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(
            Path(folder, "w"), write_corpus(Path(folder, "c"), range(CHANGED)), review=review
        )
        with serving(project.workspace) as own:
            owner = Account(own.url, token=own.token)
            project.build(reviews=Sync)
            open_tasks = owner.tasks(TITLE)
            fill(project, owner, count - len(open_tasks))
            time.sleep(OVERLAP.total_seconds() + 1)

            def sync() -> object:
                return sync_reviews(project.workspace, Progress())

            def command() -> str:
                run = run_ccd("review", "sync", project.root, module="tests.support.ccd_with_fakes")
                return run.stdout.partition("\n")[0] or run.stderr

            def export() -> str:
                path = f"/api/projects/{owner.project(TITLE)}/export"
                return f"{len(owner.call('GET', path, params={'download_all_tasks': True}))} tasks"

            timed("first sync", sync)
            seconds = {}
            for name, way in (("sync", sync), ("whole command", command)):
                for _ in range(CHANGED):
                    owner.annotate(open_tasks.pop())
                seconds[name] = timed(name, way)
            full = timed("full export", export)
    for name, taken in seconds.items():
        print(f"{name}: {taken / full:.1%} of the export")


if __name__ == "__main__":
    main()
