"""The commands that use a finished dataset."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
