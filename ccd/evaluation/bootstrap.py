"""Intervals from resampling whole groups, since the images of one group are not independent."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ccd.evaluation.ranking import Indices, Scores, blocks

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A figure, and its value in each resample: NaN where one drew nothing to measure."""

    value: float
    resampled: Scores

    @cached_property
    def interval(self) -> tuple[float, float]:
        low, high = np.nanpercentile(self.resampled, (2.5, 97.5))
        return float(low), float(high)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.resampled + other.resampled)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.resampled - other.resampled)


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """Where a resample drew nothing of one, that one's own value stands in."""
    filled = [np.nan_to_num(each.resampled, nan=each.value) for each in estimates]
    return Estimate(float(np.mean([each.value for each in estimates])), np.mean(filled, axis=0))


class Bootstrap:
    """Its draws depend only on the number of groups, so two models' estimates are paired."""

    def __init__(self, groups: int) -> None:
        draw = np.random.default_rng(0)
        self._groups = groups
        self._weights = np.empty((RESAMPLES, groups), np.uint8)
        for weights in self._weights:
            weights[:] = np.bincount(draw.integers(groups, size=groups), minlength=groups)

    def percent(self, groups: Indices, won: NDArray[Any], tried: NDArray[Any]) -> Estimate:
        """The pooled share `won / tried`, where `groups` gives the group of each entry."""
        totals = np.stack([np.bincount(groups, part, self._groups) for part in (won, tried)], 1)
        sums = np.concatenate([self._weights[rows] @ totals for rows in blocks(RESAMPLES, 50)])
        with np.errstate(invalid="ignore"):
            return Estimate(100 * float(won.sum() / tried.sum()), 100 * sums[:, 0] / sums[:, 1])

    def balanced(self, groups: Indices, ways: Indices, shares: Scores) -> Estimate:
        """The mean share, with each way weighing as much as its reverse in every resample too."""
        from scipy.sparse import csr_array  # type: ignore[import-untyped]

        ways = np.unique(ways, return_inverse=True)[1]
        shape = (ways.max() + 1, self._groups)
        tables = [csr_array((part, (ways, groups)), shape) for part in (shares, shares**0)]

        def under(weights: NDArray[Any]) -> Scores:
            won, tried = ((table @ weights.T).reshape(-1, 2, len(weights)) for table in tables)
            rarer = tried.min(axis=1)
            means = (won / np.maximum(tried, 1)).mean(axis=1)
            with np.errstate(invalid="ignore"):
                return np.asarray(100 * (rarer * means).sum(axis=0) / rarer.sum(axis=0))

        resampled = [under(self._weights[rows]) for rows in blocks(RESAMPLES, 50)]
        return Estimate(float(under(np.ones((1, self._groups)))[0]), np.concatenate(resampled))

    def median(self, groups: Indices, ranks: Indices) -> Estimate:
        """Rounded down, as the field's evaluators do."""
        order = np.argsort(ranks)
        groups, ranks = groups[order], ranks[order]
        resampled = np.full(RESAMPLES, np.nan)
        for number, weights in enumerate(self._weights):
            seen = np.cumsum(weights[groups], dtype=np.int32)
            if total := int(seen[-1]):
                middle = np.array([(total + 1) // 2, total // 2 + 1], np.int32)
                resampled[number] = ranks[np.searchsorted(seen, middle)].sum() // 2
        return Estimate(float(np.floor(np.median(ranks))), resampled)
