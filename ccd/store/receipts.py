"""What has been paid for, and what it cost: both are kept beside the ledger as they arrive."""

import shutil
import sqlite3
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from pathlib import Path

from ccd.core.files import write_atomically
from ccd.core.progress import GRACE, Progress
from ccd.core.usage import running_job
from ccd.store.cache import Answer
from ccd.store.ledger import Ledger

_GLANCE_SECONDS, _LEAST_WAIT_SECONDS = 0.5, 3
# Whole numbers, so that a sum does not depend on its order.
_UNITS_PER_DOLLAR = 10**9
_TOTAL = "SELECT coalesce(sum(units), 0) FROM spent"


class Receipts:
    """Keeps a paid answer until the ledger has it, also if a build stops."""

    def __init__(self, root: Path) -> None:
        self._folder = root / "receipts"
        self._running: set[Future[None]] = set()
        self._slowest_seconds = 0.0

    def answer(self, request: str, work: Callable[[], Answer]) -> Answer:
        """Does a paid job."""
        self._running.add(job := Future[None]())
        try:
            if (answer := work()).is_final and answer.usage:
                receipt = answer.model_dump_json().encode()
                write_atomically(self._folder / f"{request}.json", receipt)
                self._slowest_seconds = max(self._slowest_seconds, answer.usage.seconds)
            return answer
        finally:
            self._running.remove(job)
            job.set_result(None)

    def wait(self, progress: Progress) -> None:
        """For the paid jobs under way. A server that takes twice as long as ever counts as hung."""
        seconds = max(_LEAST_WAIT_SECONDS, 2 * self._slowest_seconds)
        with GRACE:
            # Jobs that were only waiting for their turn end by themselves.
            if awaited := wait(self._running.copy(), _GLANCE_SECONDS).not_done:
                progress.say(
                    f"Waiting up to {seconds:.0f} seconds for {len(awaited)} paid replies. "
                    "Ctrl-C gives them up."
                )
                wait(awaited, seconds - _GLANCE_SECONDS)

    def part(self, name: str, job: str | None = None) -> Path:
        """One of the replies that a job takes: by default, the running one."""
        return self._folder / (job or running_job().key) / f"{name}.reply"

    def once(self, name: str, buy: Callable[[], str]) -> str:
        """If the job fails later, this part of it is not bought again."""
        if not running_job().key:
            return buy()
        if not (path := self.part(name)).is_file():
            write_atomically(path, buy().encode(), private=True)
        return path.read_bytes().decode()

    def drop_parts(self, job: str) -> None:
        shutil.rmtree(self._folder / job, ignore_errors=True)

    def enter_in(self, ledger: Ledger) -> None:
        if not (paths := list(self._folder.glob("*.json"))):
            return
        with ledger.db.transaction():
            for path in paths:
                ledger.cache.put(path.stem, Answer.model_validate_json(path.read_bytes()))
        for path in paths:
            path.unlink()


class Spending:
    """A workspace's lifelong total, which each request's thread and `ccd doctor` write at once."""

    def __init__(self, root: Path) -> None:
        self._path = root / "spending.sqlite"

    def total(self) -> float:
        if not self._path.exists():
            return 0
        with closing(sqlite3.connect(self._path, timeout=60)) as db:
            is_new = not db.execute("SELECT 1 FROM sqlite_master").fetchone()
            return 0 if is_new else int(db.execute(_TOTAL).fetchone()[0]) / _UNITS_PER_DOLLAR

    def add(self, dollars: float, limit: float | None = None) -> bool:
        """False, and nothing is added, if the total would pass `limit`."""
        units = round(dollars * _UNITS_PER_DOLLAR)
        with closing(sqlite3.connect(self._path, timeout=60)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("CREATE TABLE IF NOT EXISTS spent (id INTEGER PRIMARY KEY, units INTEGER)")
            (total,) = db.execute(_TOTAL).fetchone()
            if limit is not None and (total + units) / _UNITS_PER_DOLLAR > limit:
                return False
            db.execute(
                "INSERT INTO spent VALUES (0, ?1) ON CONFLICT DO UPDATE SET units = units + ?1",
                (units,),
            )
        return True
