"""What shows that a ledger has fallen behind its workspace: releases, takedowns and the limit."""

from pathlib import Path
from typing import Self

from pydantic import ValidationError

from ccd.core.errors import RESTORE_LEDGER, Accident
from ccd.core.files import write_atomically
from ccd.core.hashing import sha256_of_file
from ccd.core.records import Picture, Record
from ccd.core.releases import MANIFEST, all_releases, version_of
from ccd.store.database import Database, LedgerPart


def seal_of(release: Path) -> str | None:
    """The manifest holds every other file's checksum, so its own stands for the whole release."""
    manifest = release / MANIFEST
    return sha256_of_file(manifest) if manifest.is_file() else None


def _order(name: str) -> tuple[int, ...]:
    return version_of(name) or ()


class ReleaseLog(LedgerPart):
    """The releases that a ledger has cut, so that it notices one that is gone, and its own age."""

    def seals(self) -> dict[str, str | None]:
        """By version, oldest first."""
        known = self._db.get_meta("releases") or {}
        return {name: known[name] for name in sorted(known, key=_order)}

    def newest(self) -> str | None:
        return next(reversed(self.seals()), None)

    def highest_number(self) -> str | None:
        """Also of a release that has been given up."""
        names = filter(None, [self.newest(), self._db.get_meta("given up release")])
        return max(names, key=_order, default=None)

    def unknown(self, releases: list[Path]) -> list[Path]:
        """Those that were cut after this ledger was last written."""
        highest, begun = _order(self.highest_number() or ""), self._db.get_meta("publishing")
        later = (each for each in releases if _order(each.name) > highest)
        return [each for each in later if begun != [each.name, seal_of(each)]]

    def require_up_to_date(self, releases: list[Path]) -> None:
        if unknown := self.unknown(releases):
            highest = self.highest_number()
            knows = f"its last is {highest}" if highest else "it knows of none"
            raise Accident(
                f"The ledger is older than the release {unknown[-1]}: {knows}. It may lack "
                f"takedowns and verdicts. {RESTORE_LEDGER}"
            )

    def missing_newest(self, folder: Path) -> str | None:
        newest = self.newest()
        return newest if newest and not (folder / newest).is_dir() else None

    def require_newest(self, folder: Path) -> None:
        if name := self.missing_newest(folder):
            raise Accident(
                f"The newest release, {folder / name}, is missing. Put it back or mount its disk. "
                "If it is gone for good, run `ccd recover DIR`; its number is not used again."
            )

    def require_sealed(self, release: Path) -> None:
        if self.seals().get(release.name) not in (None, seal_of(release)):
            raise Accident(
                f"{release} was altered: its {MANIFEST} is not the one that this workspace wrote. "
                "Restore the release from a copy, or move it away and run `ccd recover DIR`."
            )

    def take_stock(self, folder: Path) -> None:
        """Seal those that have no seal, as when a build was killed just as one appeared."""
        seals = self.seals()
        found = {r.name: seal_of(r) for r in all_releases(folder) if not seals.get(r.name)}
        if seals | found != self._db.get_meta("releases"):
            self._db.set_meta("releases", seals | found)

    def announce(self, name: str, draft: Path) -> None:
        """It reaches the disk first, so that no crash leaves the ledger behind its releases."""
        self._db.set_meta("publishing", [name, seal_of(draft)])
        self._db.flush()

    def note(self, release: Path) -> None:
        self._db.set_meta("releases", self.seals() | {release.name: seal_of(release)})

    def forget_missing(self, folder: Path) -> list[str]:
        seals, highest = self.seals(), self.highest_number()
        kept = {name: seal for name, seal in seals.items() if (folder / name).is_dir()}
        if highest and highest not in kept:
            self._db.set_meta("given up release", highest)
        self._db.set_meta("releases", kept)
        return [name for name in seals if name not in kept]


class Barred(Record):
    picture: Picture
    reason: str
    recorded_at: str


class Safeguards(Record):
    """What must outlast the ledger, in a file beside it."""

    workspace_id: str
    limit: int | None = None
    sample_seed: int | None = None
    takedowns: dict[str, Barred] = {}

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise Accident(
                f"{path} is damaged. If the ledger is sound, delete it, and it is written again."
            ) from None

    @classmethod
    def of(cls, db: Database) -> Self:
        rows = db.run("SELECT item_id, picture, reason, recorded_at FROM retractions")
        takedowns = {
            own: Barred(picture=Picture.model_validate_json(picture), reason=why, recorded_at=when)
            for own, picture, why, when in rows
        }
        return cls(
            workspace_id=db.get_meta("workspace_id"),
            limit=db.get_meta("limit"),
            sample_seed=db.get_meta("sample_seed"),
            takedowns=takedowns,
        )

    def write(self, path: Path) -> None:
        data = self.model_dump_json(indent=1).encode() + b"\n"
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)

    def require_in(self, db: Database, *, has_work: bool) -> None:
        if has_work and db.get_meta("workspace_id") != self.workspace_id:
            raise Accident(f"The ledger is a new one, or another workspace's. {RESTORE_LEDGER}")
        known = db.column("SELECT item_id FROM retractions")
        if lacking := sorted(self.takedowns.keys() - set(known)):
            raise Accident(
                f"The ledger is older than the takedown of {lacking[0]}, and would release that "
                f"image again. {RESTORE_LEDGER}"
            )

    def put_takedowns_in(self, db: Database) -> None:
        db.run_many(
            "INSERT OR IGNORE INTO retractions VALUES (?, ?, ?, ?)",
            (
                (own, each.picture.model_dump_json(), each.reason, each.recorded_at)
                for own, each in self.takedowns.items()
            ),
        )
