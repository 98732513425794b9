"""Pays for requests within the budget. Each is counted, at the most it can cost, before it goes."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ccd.backends.remote.refusals import NotConnected, Refusal, found_in
from ccd.core.errors import BudgetSpent, FaultCause, Unavailable
from ccd.core.messages import money
from ccd.core.usage import not_counted
from ccd.store.receipts import Spending


@dataclass
class Bill:
    dollars: float

    def take_stated_cost(self, reply: dict[str, Any]) -> None:
        """OpenRouter and DeepInfra say what they charged, which beats a price in the settings."""
        for name in ("cost", "estimated_cost"):
            if isinstance(stated := found_in(reply, "usage", name), float) and stated > 0:
                self.dollars = stated


class DollarBudget:
    def __init__(self, spending: Spending, limit: float | None) -> None:
        self._spending = spending
        self._limit = limit
        self._unsettled = 0
        self._settled = threading.Condition()

    @contextmanager
    def paying(self, at_most: float) -> Iterator[Bill]:
        """Where the outcome is unknown, as after a time-out or a kill, the most stays counted."""
        bill = Bill(at_most)
        if not at_most:
            yield bill
            return
        self._reserve(at_most)
        try:
            yield bill
        except (Refusal, NotConnected, Unavailable) as fault:
            if not isinstance(fault, Refusal) or fault.is_free:
                bill.dollars = 0
            raise
        finally:
            with self._settled:
                self._unsettled -= 1
                self._settled.notify_all()
                if bill.dollars != at_most:
                    self._spending.add(bill.dollars - at_most)

    def refund(self, dollars: float) -> None:
        self._spending.add(-dollars)

    def left(self) -> float | None:
        """None if there is no limit."""
        if self._limit is None or math.isinf(self._limit):
            return None
        return max(0, self._limit - self._spending.total())

    def _reserve(self, dollars: float) -> None:
        with not_counted(), self._settled:
            while not self._spending.add(dollars, self._limit):
                if not self._unsettled:
                    raise BudgetSpent(
                        f"The workspace's budget of {money(self._limit or 0)} does not cover "
                        "another request. Raise budget.dollars in ccd.toml to go on.",
                        FaultCause.DOLLARS,
                    )
                # Most requests cost less than was set aside for them.
                self._settled.wait()
            self._unsettled += 1
