"""Everything that can go wrong short of a programming error."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

OUTAGE_REMEDY = "No item is blamed, and each build tries again."
PROVIDER_REMEDY = "No item is blamed, and `ccd doctor` tries it again."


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
