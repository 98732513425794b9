"""What the user asks of one build."""

from dataclasses import dataclass
from typing import Literal, Self

from ccd.pipeline.errors import InputError
from ccd.pipeline.records import Stage

_REDOABLE = (Stage.PROPOSE, Stage.ACQUIRE, Stage.SCREEN, Stage.CAPTION)


@dataclass(frozen=True)
class BuildOptions:
    # None keeps the limit of the last build.
    limit: int | Literal["all"] | None = None
    until: Stage = Stage.RELEASE
    redo: Stage | None = None
    only: str | None = None
    yes: bool = False

    @classmethod
    def parse(
        cls,
        limit: int | str | None = None,
        until: str | None = None,
        redo: str | None = None,
        only: str | None = None,
        *,
        yes: bool = False,
    ) -> Self:
        if only and not redo:
            raise InputError("--only narrows --redo. Add --redo STAGE.")
        return cls(
            _limit(limit),
            _stage("--until", until, tuple(Stage)) or Stage.RELEASE,
            _stage("--redo", redo, _REDOABLE),
            only,
            yes,
        )


def _limit(value: int | str | None) -> int | Literal["all"] | None:
    if value is None:
        return None
    if value == "all":
        return "all"
    if str(value).isdecimal() and int(value) > 0:
        return int(value)
    raise InputError(f"--limit takes a number from 1 up, or 'all'; not '{value}'.")


def _stage(option: str, name: str | None, choices: tuple[Stage, ...]) -> Stage | None:
    if name is not None and name not in choices:
        raise InputError(f"{option} takes one of {', '.join(choices)}; not '{name}'.")
    return Stage(name) if name else None
