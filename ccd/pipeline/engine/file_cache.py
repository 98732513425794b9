"""Works through a corpus's files in order, reading only those that are new or changed."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

from ccd.pipeline.stages.probe import Probe
from ccd.pipeline.store.cache import Cache
from ccd.pipeline.store.database import Database

Subject = TypeVar("Subject")
Item = TypeVar("Item")
Found = TypeVar("Found", bound=Probe)

_BATCH = 64


@dataclass(frozen=True)
class Task(Generic[Item]):
    """`item` goes to a worker, unless a result is kept under `key` with this `stamp`."""

    key: str
    stamp: str
    item: Item


@dataclass
class _Batch(Generic[Subject, Item, Found]):
    subjects: list[Subject] = field(default_factory=list)
    results: dict[int, Found] = field(default_factory=dict)
    unread: dict[int, Task[Item]] = field(default_factory=dict)
    future: Future[list[Found]] | None = None


@dataclass
class FileCache(Generic[Item, Found]):
    db: Database
    kind: type[Found]
    submit: Callable[[list[Item]], Future[list[Found]]]
    # Whether the files that a kept result relies on are still there.
    is_intact: Callable[[Item, Found], bool]
    batches_ahead: int = 3

    def results(
        self, work: Iterator[tuple[Subject, Task[Item] | Found]]
    ) -> Iterator[tuple[Subject, Found]]:
        started: deque[_Batch[Subject, Item, Found]] = deque()
        while batch := list(islice(work, _BATCH)):
            started.append(self._start(batch))
            if len(started) > self.batches_ahead:
                yield from self._finish(started.popleft())
        while started:
            yield from self._finish(started.popleft())

    def keep(self, task: Task[Item], found: Found) -> None:
        passing = {"reached_server", "by_products"}
        stored = found.model_dump_json(exclude_defaults=True, exclude=passing)
        Cache(self.db).put_results(found.by_products)
        self.db.run("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", task.key, task.stamp, stored)

    def _start(
        self, work: list[tuple[Subject, Task[Item] | Found]]
    ) -> _Batch[Subject, Item, Found]:
        batch = _Batch[Subject, Item, Found]()
        for place, (subject, task) in enumerate(work):
            batch.subjects.append(subject)
            if not isinstance(task, Task):
                batch.results[place] = task
            elif known := self._known(task):
                batch.results[place] = known
            else:
                batch.unread[place] = task
        if batch.unread:
            batch.future = self.submit([task.item for task in batch.unread.values()])
        return batch

    def _known(self, task: Task[Item]) -> Found | None:
        query = "SELECT probe FROM files WHERE key = ? AND stamp = ?"
        stored = self.db.value(query, task.key, task.stamp)
        known = self.kind.model_validate_json(stored) if stored else None
        return known if known and self.is_intact(task.item, known) else None

    def _finish(self, batch: _Batch[Subject, Item, Found]) -> Iterator[tuple[Subject, Found]]:
        if batch.future:
            results = batch.future.result()
            with self.db.transaction():
                for (place, task), found in zip(batch.unread.items(), results, strict=True):
                    batch.results[place] = found
                    # A file that could not be opened may open next time with the same stamp.
                    if not found.passing:
                        self.keep(task, found)
        for place, subject in enumerate(batch.subjects):
            yield subject, batch.results[place]
