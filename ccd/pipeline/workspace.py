"""A workspace folder: its settings, its ledger, its images and its releases."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ccd.pipeline.config import CONFIG_FILE, Settings, load_settings
from ccd.pipeline.errors import InputError, WorkspaceBusy
from ccd.pipeline.store.ledger import Ledger


class Workspace:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = Path(root).expanduser().resolve()
        self.config = self.root / CONFIG_FILE
        self.ledger_file = self.root / "ledger.sqlite"
        self.blobs = self.root / "blobs"
        self.observations = self.root / "observations"
        self.releases = self.root / "releases"
        self.scratch = self.root / "scratch"
        if not self.config.is_file():
            raise InputError(
                f"{self.root} is not a workspace: it has no {CONFIG_FILE}. "
                "Make one with `ccd init DIR --corpus CORPUS`."
            )

    def settings(self) -> Settings:
        return load_settings(self.config)

    def reading(self) -> Ledger:
        return Ledger(self.ledger_file)

    @contextmanager
    def writing(self) -> Iterator[Ledger]:
        """Open the ledger as its one writer. The system frees the lock if the process dies."""
        lock = FileLock(self.root / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout as error:
            raise WorkspaceBusy(
                f"Another build is already running in {self.root}. Wait for it to end; "
                "`ccd status` works meanwhile."
            ) from error
        try:
            shutil.rmtree(self.scratch, ignore_errors=True)
            with Ledger(self.ledger_file) as ledger:
                yield ledger
        finally:
            lock.release()
