"""Everything that can go wrong short of a programming error."""

import errno
import sqlite3
from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

OUTAGE_REMEDY = "No item is blamed, and each build tries again."
PROVIDER_REMEDY = "No item is blamed, and `ccd doctor` tries it again."

RESTORE_LEDGER = (
    "Put the ledger back from a backup, or run `ccd recover DIR` to go on from the newest release "
    "with its takedowns."
)


class FaultCause(StrEnum):
    """What held an item up, where that decides a retry or the advice to give."""

    # Raising the limit of this name revives what gave up under it.
    MAX_TOKENS = "max_tokens"
    TIMEOUT = "timeout"
    DOLLARS = "dollars"
    PROVIDER = "provider"
    # The step fails for one item after another.
    OUTAGE = "outage"


class Fault(Exception):
    """`limit` is the value of the setting that `cause` names."""

    def __init__(
        self, message: str = "", cause: FaultCause | None = None, limit: float = 0
    ) -> None:
        super().__init__(message)
        self.cause, self.limit = cause, limit


class CcdError(Exception):
    """A problem that the user can fix. The message names the cause and the remedy."""

    exit_code = 2


class InputError(CcdError):
    """A file, option or setting is wrong."""


class WorkspaceBusy(CcdError):
    """Another process is writing the workspace."""


class Unavailable(CcdError, Fault):
    """A backend cannot work now. Its items wait for a later build."""

    exit_code = 3
    reason = "backend_down"


class QuotaSpent(Unavailable):
    """A service will take no more requests today."""

    reason = "quota"


class BudgetSpent(Unavailable):
    """The workspace's money does not cover another request."""

    reason = "budget"


class RunCancelled(KeyboardInterrupt):
    """The run was cancelled in Prefect, which stops a build as Ctrl-C does."""


class Rejection(Exception):
    """An item is finally unfit, for the reason that the slug names."""

    def __init__(self, reason: str, detail: str = "", found: "BaseModel | None" = None) -> None:
        super().__init__(detail or reason)
        self.reason, self.detail, self.found = reason, detail, found


class ItemFailure(Fault):
    """A healthy backend could not do this item. The next build tries it again."""


class LastTry(ItemFailure):
    """The item has cost all that it may, and a probe has shown that the backend works."""


def describe_invalid(error: "ValidationError") -> str:
    """One line that names each bad field, without echoing values that may be secret."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")
        for problem in error.errors()
    )


class Accident(InputError):
    """Something that was there is gone or altered. Going on would publish or free by mistake."""


def explained(error: BaseException) -> CcdError | None:
    """The error in the user's terms. None for a programming error."""
    if isinstance(error, CcdError):
        return error
    if isinstance(error, ItemFailure):
        return Unavailable(
            f"{error}. `ccd verify DIR` lists what is lost, and the next build mends what it can."
        )
    code, name = getattr(error, "errno", None), ""
    if isinstance(error, sqlite3.Error):
        name = getattr(error, "sqlite_errorname", "")
    if code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or name.startswith(
        ("SQLITE_FULL", "SQLITE_IOERR")
    ):
        return Unavailable(
            "The disk is full or failing. Free some space and run this again; nothing is lost."
        )
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return Accident(f"The ledger is damaged: {error}. {RESTORE_LEDGER}")
    if name.startswith("SQLITE_READONLY"):
        return InputError("The ledger is read-only. Make the workspace writable, or copy it.")
    if name.startswith("SQLITE_BUSY"):
        return Unavailable("Another program has kept the ledger locked. Run this again later.")
    if not isinstance(error, OSError):
        return None
    if code in (errno.EIO, errno.ESTALE, errno.ENOTCONN):
        return Unavailable(
            f"{error.filename or 'A file'}: {error.strerror}. Its disk is failing or no longer "
            "mounted. Mend that, and run this again."
        )
    if code in (errno.EACCES, errno.EROFS) and error.filename:
        return InputError(f"{error.filename}: {error.strerror}. Check its permissions and mount.")
    return InputError(f"{error.filename}: {error.strerror}.") if error.filename else None
