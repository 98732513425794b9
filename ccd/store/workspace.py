"""A workspace folder: its settings, its ledger, its images and its releases."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import ClassVar, Self

from pydantic import ValidationError

from ccd.core.errors import RESTORE_LEDGER, Accident, InputError, WorkspaceBusy
from ccd.core.files import CONFIG_FILE, write_atomically
from ccd.core.records import MAIN_RECIPE, Record
from ccd.core.releases import all_releases
from ccd.core.text_files import read_text, read_toml
from ccd.store.database import is_writable, shared_file_system
from ccd.store.ledger import Ledger
from ccd.store.receipts import Receipts
from ccd.store.safeguards import Safeguards

_RECIPE_KEY = re.compile(r"""recipe["']?\s*=""")


class Workspace:
    def __init__(self, root: str | os.PathLike[str]) -> None:
        self._as_given = Path(root)
        self.root = self._as_given.expanduser().resolve()
        self.config = self.root / CONFIG_FILE
        self.ledger_file = self.root / "ledger.sqlite"
        self.safeguards = self.root / "safeguards.json"
        self.blobs = self.root / "blobs"
        self.observations = self.root / "observations"
        self.thumbnails = self.observations / "thumbnails"
        self.releases = self.root / "releases"
        self.rejected_page = self.root / "rejected.html"
        self.scratch = self.root / "scratch"
        # It is there if a command has written the ledger since a watch's last round began.
        self.news = self.root / ".watch.news"
        if not self.config.is_file():
            raise InputError(
                f"{self.root} is not a workspace: it has no {CONFIG_FILE}. "
                "Make one with `ccd init DIR --corpus CORPUS`."
            )

    def __str__(self) -> str:
        """As the user named it, for a command that they can copy."""
        return str(self._as_given)

    @property
    def recipe(self) -> str:
        # Only a file that has the key must be valid: `ccd gc` works when the settings have a slip.
        if not _RECIPE_KEY.search(read_text(self.config)):
            return MAIN_RECIPE
        return str(read_toml(self.config).get("recipe", MAIN_RECIPE))

    def reading(self) -> Ledger:
        return self._open(is_writer=False)

    def rehearsing(self) -> Ledger:
        """A copy of the ledger, to be written and thrown away."""
        (ledger := self.reading()).db.detach()
        return ledger

    @contextmanager
    def writing(self) -> Iterator[Ledger]:
        """Open the ledger as its one writer."""
        with self.lock(), self._open(is_writer=True) as ledger:
            shutil.rmtree(self.scratch, ignore_errors=True)
            ledger.releases.take_stock(self.releases)
            Safeguards.of(ledger.db).write(self.safeguards)
            (receipts := Receipts(self.root)).enter_in(ledger)
            try:
                yield ledger
            finally:
                Safeguards.of(ledger.db).write(self.safeguards)
            receipts.enter_in(ledger)

    @contextmanager
    def writing_in_turn(self) -> Iterator[Ledger]:
        """A watch lets go of the ledger after each round, so it is waited for. A build is not."""
        with ExitStack() as stack:
            while True:
                try:
                    ledger = stack.enter_context(self.writing())
                    break
                except WorkspaceBusy:
                    if not self.is_watched:
                        raise
                    time.sleep(0.2)
            yield ledger
            if self.is_watched:
                self.news.touch()

    def _open(self, *, is_writer: bool) -> Ledger:
        """Refuses a ledger that knows less than the rest of the workspace shows."""
        self._require_mounted()
        # These are read first, since a running build writes the ledger before them.
        kept, releases = Safeguards.read(self.safeguards), all_releases(self.releases)
        has_work = bool(releases or (kept and (kept.takedowns or any(self.blobs.glob("*")))))
        if has_work and not (self.ledger_file.exists() and self.ledger_file.stat().st_size):
            fault = "empty" if self.ledger_file.exists() else "missing"
            raise Accident(
                f"The ledger {self.ledger_file} is {fault}, and with it the record of takedowns, "
                f"verdicts and paid work. {RESTORE_LEDGER}"
            )
        with ExitStack() as on_refusal:
            ledger = on_refusal.enter_context(Ledger(self.ledger_file, is_writer=is_writer))
            ledger.releases.require_up_to_date(releases)
            if kept:
                kept.require_in(ledger.db, has_work=has_work)
            on_refusal.pop_all()
        return ledger

    def _require_mounted(self) -> None:
        for folder in (self.blobs, self.releases):
            if folder.is_symlink() and not folder.exists():
                raise Accident(
                    f"{folder} is a link to {folder.resolve()}, which is missing. Mount its disk."
                )

    def lock(self) -> AbstractContextManager[None]:
        """The one writer's. The system frees it if the process dies."""
        if not is_writable(self.ledger_file):
            raise InputError(
                f"{self.root} is read-only. Make it and its ledger writable, or work on a copy; "
                "`ccd backup` makes one."
            )
        # Either would give a wrong picture of the workspace, or a lock that does not hold.
        self._require_mounted()
        shared_file_system(self.ledger_file)
        busy = (
            f"Another build is already running in {self.root}. Wait for it to end; "
            "`ccd status` works meanwhile."
        )
        # `ccd status` holds it for an instant, to see whether it is free.
        return locked(self.root / ".lock", WorkspaceBusy(busy), wait=0.3)

    @property
    def is_being_written(self) -> bool:
        return os.access(lock := self.root / ".lock", os.W_OK) and is_locked(lock)

    def watching(self) -> AbstractContextManager[None]:
        busy = WorkspaceBusy(f"`ccd build --watch` is already running in {self.root}.")
        return locked(self.root / ".watch.lock", busy, wait=2)

    @property
    def is_watched(self) -> bool:
        return is_locked(self.root / ".watch.lock")

    def holding_blobs(self) -> AbstractContextManager[None]:
        """Keeps `ccd gc` from deleting what `ccd backup` has yet to copy."""
        if not os.access(self.root, os.W_OK):
            return nullcontext()
        shared_file_system(self.ledger_file)
        busy = f"`ccd backup` or `ccd gc` is already running in {self.root}. Wait for it to end."
        return locked(self.root / ".blobs.lock", WorkspaceBusy(busy))


@contextmanager
def locked(path: Path, busy: Exception, wait: float = 0) -> Iterator[None]:
    """Raises `busy` if another process still holds the lock after `wait` seconds; -1 waits on."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(path).acquire(timeout=wait)
    except Timeout as error:
        raise busy from error
    with lock:
        yield


def is_locked(path: Path) -> bool:
    with suppress(WorkspaceBusy), locked(path, WorkspaceBusy()):
        return False
    return True


class ServerAccount(Record):
    """The address and generated login of a server that `ccd serve` runs for a workspace."""

    folder: ClassVar[str]
    # For a damaged file.
    remedy: ClassVar[str]
    url: str

    @classmethod
    def file(cls, workspace: Workspace) -> Path:
        return workspace.root / cls.folder / "credentials.json"

    @classmethod
    def load(cls, workspace: Workspace) -> Self | None:
        path = cls.file(workspace)
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError:
            raise InputError(f"{path} is damaged. {cls.remedy}") from None

    def save(self, workspace: Workspace) -> None:
        text = self.model_dump_json(indent=1) + "\n"
        write_atomically(self.file(workspace), text.encode(), private=True)
