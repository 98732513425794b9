"""The commands that look after a dataset over time."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
