"""What a stage is. Each recipe lists its own, and all else about their order follows from that."""

from collections.abc import Iterator
from dataclasses import dataclass

from ccd.core.errors import InputError

# Every recipe's first and last stage.
INGEST, RELEASE = "ingest", "release"


@dataclass(frozen=True)
class Stage:
    name: str
    # What its row of the funnel counts. Without that, it has no row.
    unit: str = ""
    # The names of its slots, in order. A first word stands for more, as for "search openverse".
    steps: tuple[str, ...] = ()
    # Those of them after which an item has passed the stage. By default, the last.
    last_steps: tuple[str, ...] = ()
    # Whether it works on one attempt at a twin, and not on a whole group.
    per_twin: bool = False
    # False if it asks no backend, and so has nothing for `--redo`.
    asks: bool = True

    def passes_at(self, step: str) -> bool:
        return step.partition(" ")[0] in (self.last_steps or self.steps[-1:])


class Stages:
    def __init__(self, *stages: Stage) -> None:
        self._by_name = {stage.name: stage for stage in stages}
        self._by_step = {step: stage.name for stage in stages for step in stage.steps}
        self.names = tuple(self._by_name)
        self.redoable = tuple(stage.name for stage in stages if stage.asks)

    def __iter__(self) -> Iterator[Stage]:
        return iter(self._by_name.values())

    def __getitem__(self, name: str) -> Stage:
        return self._by_name[name]

    def of_step(self, step: str) -> str:
        return self._by_step[self._listed(step)]

    def place_of(self, step: str) -> int:
        return list(self._by_step).index(self._listed(step))

    def _listed(self, step: str) -> str:
        return step if step in self._by_step else step.partition(" ")[0]

    def up_to(self, name: str) -> tuple[str, ...]:
        return self.names[: self.names.index(name) + 1]

    def since(self, name: str) -> tuple[str, ...]:
        return self.names[self.names.index(name) :]

    def require(self, until: str, redo: str | None) -> None:
        for option, name, known in (
            ("--until", until, self.names),
            ("--redo", redo, self.redoable),
        ):
            if name is not None and name not in known:
                raise InputError(f"{option} takes one of {', '.join(known)}; not '{name}'.")
