"""A workspace's record of what has been asked, chosen and judged."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import cast

from ccd.core.checker_scores import Trials
from ccd.core.errors import Accident
from ccd.store.cache import Cache, Makers, Spend
from ccd.store.claims import Claims, Takedowns
from ccd.store.database import Database
from ccd.store.groups import Additions, Groups, Skipped
from ccd.store.photos import Photos
from ccd.store.reviews import ReviewQueue, Verdicts
from ccd.store.safeguards import ReleaseLog
from ccd.store.slots import Salts, Slots


class Ledger(AbstractContextManager["Ledger"]):
    def __init__(self, path: Path, *, is_writer: bool = True) -> None:
        self.db = Database(path, is_writer=is_writer)
        self.cache = Cache(self.db)
        self.makers = Makers(self.db)
        self.slots = Slots(self.db)
        self.verdicts = Verdicts(self.db)
        self.salts = Salts(self.db)
        self.spend = Spend(self.db)
        self.additions = Additions(self.db)
        self.groups = Groups(self.db)
        self.skipped = Skipped(self.db)
        self.claims = Claims(self.db)
        self.takedowns = Takedowns(self.db)
        self.photos = Photos(self.db)
        self.queue = ReviewQueue(self.db)
        self.releases = ReleaseLog(self.db)

    def limit(self) -> list[int | None]:
        """How many anchors are taken, and the seed of their sample."""
        return [self.db.get_meta(key) for key in ("limit", "sample_seed")]

    def trials(self) -> Trials:
        return Trials.model_validate(self.db.get_meta("trials") or {})

    def stop(self) -> str | None:
        """The accident at which the last build stopped."""
        return cast(str | None, self.db.get_meta("stopped"))

    def note_stop(self, cause: str | None) -> None:
        self.db.set_meta("stopped", cause)

    def require_no_stop(self, refused: str) -> None:
        if cause := self.stop():
            raise Accident(f"Nothing is {refused} until a build has gone through. {cause}")

    def __exit__(self, *_: object) -> None:
        self.db.close()
