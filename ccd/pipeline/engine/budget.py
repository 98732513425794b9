"""Caps the edits and web searches that one build asks for."""

from collections import defaultdict

from ccd.pipeline.config import BudgetSettings

BUDGET = "budget"


def _kind_of(step: str) -> str | None:
    if step == "edit":
        return "edits"
    # The local pool has no quota to protect.
    return "searches" if step.startswith("search ") and step != "search pool" else None


class Budget:
    """With no settings, it allows everything."""

    def __init__(self, settings: BudgetSettings | None = None) -> None:
        self._limits = settings.model_dump(exclude_none=True) if settings else {}
        self._granted: dict[str, set[str]] = defaultdict(set)

    def grant(self, step: str, request_hash: str) -> bool:
        """A request is charged once, however often its group is planned."""
        kind = _kind_of(step)
        if kind is None or kind not in self._limits:
            return True
        granted = self._granted[kind]
        if len(granted) < self._limits[kind]:
            granted.add(request_hash)
        return request_hash in granted

    def refusal(self, step: str) -> str:
        kind = _kind_of(step)
        assert kind
        return f"budget.{kind} allows {self._limits[kind]} in each build"
