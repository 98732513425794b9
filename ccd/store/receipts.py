"""What has been paid for, kept from the moment of its arrival until the ledger has it."""

import shutil
from collections.abc import Callable
from pathlib import Path

from ccd.core.files import write_atomically
from ccd.core.usage import running_job
from ccd.store.cache import Answer
from ccd.store.ledger import Ledger


class Receipts:
    def __init__(self, root: Path) -> None:
        self._folder = root / "receipts"

    def keep(self, request: str, answer: Answer) -> None:
        write_atomically(self._folder / f"{request}.json", answer.model_dump_json().encode())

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
