"""What the reader of one format hands back, before the images are looked for."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from ccd.pipeline.corpus.entries import Entry
from ccd.pipeline.corpus.settings import CorpusSettings

_MOST_WARNINGS = 1000


@dataclass
class Reading:
    """One opening of a corpus: what the user asked for, and what they must be told."""

    source: CorpusSettings
    warnings: list[str] = field(default_factory=list)
    # Columns to keep for each row, by their `plain_name`.
    kept_columns: tuple[str, ...] = ()
    _given: set[str] = field(default_factory=set)

    def warn(self, message: str) -> None:
        """A file may be read several times, so each warning is kept once."""
        if len(self._given) >= _MOST_WARNINGS and message not in self._given:
            message = f"There are more warnings than these {_MOST_WARNINGS:,}."
        if message not in self._given:
            self._given.add(message)
            self.warnings.append(message)


@dataclass(frozen=True)
class Stream:
    """Entries that are read anew each time, as there may be too many to hold."""

    start: Callable[[], Iterator[Entry]]

    def __iter__(self) -> Iterator[Entry]:
        return self.start()


@dataclass
class Listing:
    format: str
    # A list or a `Stream`.
    entries: Iterable[Entry]
    # The size of a stream, if it is known.
    size: int | None = None
    is_bare: bool = False
    has_groups: bool = False
    lacks_captions: str | None = None

    def through(self, step: Callable[[Iterable[Entry]], Iterator[Entry]]) -> None:
        """Pass the entries through a step: now if they are held, else each time they are read."""
        before = self.entries
        is_held = isinstance(before, list)
        self.entries = list(step(before)) if is_held else Stream(lambda: step(before))
