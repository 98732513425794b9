"""Blind baselines: linear guessers that never compare a caption's content with an image's."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from ccd.core.progress import Progress
from ccd.core.records import Record
from ccd.evaluation.audit import clues
from ccd.evaluation.audit.clues import Clues, Pair
from ccd.evaluation.bootstrap import Bootstrap
from ccd.evaluation.ranking import Indices, Scores

Verdict = Literal["pass", "leak", "expected", "too_few"]
_Checks = dict[str, Callable[[Pair], list[Clues]]]

CHANCE = 50.0
MIN_GROUPS = 12
# An audit makes dozens of tests, so a 95% interval that clears chance is too little for a leak.
_LEAK_FROM, _LEAK_STANDARD_ERRORS = 55.0, 3.3
_CAPTION_CHECKS = {"caption_length": clues.caption_length, "caption_words": clues.caption_words}
_IMAGE_CHECKS = {"image_size": clues.image_size, "file_size": clues.file_size}
# A sketch looks like a sketch, compresses like one and is called one.
_STYLE_SHOWS_IN = ("caption_words", "file_size", "image_features", "blind_matching")
_FOLDS = 5
_ABOVE_CHANCE = ("leak", "expected")


class Baseline(Record):
    check: str
    twins: str
    pairs: int
    verdict: Verdict
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    chance: float = CHANCE


def blind_baselines(pairs: list[Pair], progress: Progress) -> list[Baseline]:
    checks: _Checks = {**_CAPTION_CHECKS, **_IMAGE_CHECKS}
    if pairs and pairs[0].anchor.features is not None:
        checks["image_features"] = clues.image_features
    sliced = list(_slices(pairs))
    progress.start("Training blind guessers", len(sliced))
    found: list[Baseline] = []
    for name, chosen in sliced:
        found += _baselines(name, chosen, checks)
        progress.advance()
    order = [*checks, "blind_matching"]
    return sorted(found, key=lambda baseline: order.index(baseline.check))


def _is_style(pair: Pair) -> bool:
    return pair.aspect.startswith("style.")


def _slices(pairs: list[Pair]) -> Iterator[tuple[str, list[Pair]]]:
    """Each gets its own guessers, since opposite habits in two aspects would cancel out."""
    yield "overall", pairs
    others = [pair for pair in pairs if not _is_style(pair)]
    aspects = sorted({pair.aspect for pair in pairs})
    if others and len(others) < len(pairs) and len({pair.aspect for pair in others}) > 1:
        yield "all but style", others
    if len(origins := sorted({pair.origin for pair in others})) > 1:
        for origin in origins:
            yield f"origin:{origin}", [pair for pair in others if pair.origin == origin]
    if len(aspects) > 1:
        for aspect in aspects:
            yield aspect, [pair for pair in pairs if pair.aspect == aspect]


def _baselines(name: str, pairs: list[Pair], checks: _Checks) -> Iterator[Baseline]:
    labels, groups = np.unique([pair.group for pair in pairs], return_inverse=True)
    if len(labels) < MIN_GROUPS:
        for check in (*checks, "blind_matching"):
            yield Baseline(check=check, twins=name, pairs=len(pairs), verdict="too_few")
        return
    guesses = {check: _guess(map(read, pairs), groups) for check, read in checks.items()}
    leanings = {check: np.sign(credit - 0.5) for check, credit in guesses.items()}
    guesses["blind_matching"] = _guess(_matching_clues(pairs, leanings), groups)
    bootstrap, has_style = Bootstrap(len(labels)), any(map(_is_style, pairs))
    for check, credit in guesses.items():
        share = bootstrap.percent(groups, credit, np.ones(len(pairs)))
        verdict: Verdict = "pass"
        if share.value >= _LEAK_FROM and _standard_errors(credit, groups) >= _LEAK_STANDARD_ERRORS:
            verdict = "expected" if has_style and check in _STYLE_SHOWS_IN else "leak"
        low, high = share.interval
        yield Baseline(
            check=check,
            twins=name,
            pairs=len(pairs),
            verdict=verdict,
            accuracy=round(share.value, 2),
            interval=(round(low, 2), round(high, 2)),
        )


def _guess(questions: Iterator[list[Clues]], groups: Indices) -> Scores:
    """The share of each pair's questions that a guesser gets right. A tie is a coin toss."""
    counts: list[int] = []

    def rows() -> Iterator[Clues]:
        for asked in questions:
            counts.append(len(asked))
            yield from asked

    table = _as_table(rows())
    pairs = np.repeat(np.arange(len(counts)), counts)
    credit = (1 + np.sign(_held_out_margins(table, groups[pairs]))) / 2
    return np.asarray(np.bincount(pairs, credit) / counts, np.float64)


def _matching_clues(pairs: list[Pair], leanings: dict[str, Scores]) -> Iterator[list[Clues]]:
    """Products of a caption clue and an image clue.

    Swapping the captions flips every product, so a guesser that learns their sign can hand each
    caption to its image: the longer to the larger, or the odd-sounding to the generated.
    """
    for row, pair in enumerate(pairs):
        guessed = {check: float(leaning[row]) for check, leaning in leanings.items()}
        of_words = {check: guessed.pop(check) for check in _CAPTION_CHECKS}
        of_images = guessed | clues.image_size(pair)[0] | clues.file_size(pair)[0]
        yield [
            {
                f"{said} with {seen}": caption_clue * image_clue
                for said, caption_clue in (length | of_words).items()
                for seen, image_clue in of_images.items()
            }
            for length in clues.caption_length(pair)
        ]


def _standard_errors(credit: Scores, groups: Indices) -> float:
    """How far the total lies above chance, were each group's lead as likely to be a loss."""
    leads = np.bincount(groups, credit - 0.5)
    return float(leads.sum() / np.sqrt((leads**2).sum()))


def _as_table(rows: Iterable[Clues]) -> Any:
    """A sparse matrix with a column for each clue, scaled so that none can drown the others."""
    from sklearn.feature_extraction import DictVectorizer  # type: ignore[import-untyped]
    from sklearn.preprocessing import maxabs_scale  # type: ignore[import-untyped]

    # The empty clue keeps the table from having no column at all.
    table = DictVectorizer(dtype=float).fit_transform(row | {"": 0.0} for row in rows)
    table.indices, table.indptr = table.indices.astype(np.int32), table.indptr.astype(np.int32)
    return maxabs_scale(table)


def _held_out_margins(table: Any, groups: Indices) -> Scores:
    """Above zero where a guesser that was trained on other groups is right.

    A row is the right answer's clues less the other's.
    """
    from sklearn import config_context  # type: ignore[import-untyped]
    from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

    # With no intercept, flipping a row and its label changes nothing but supplies a second class.
    margins = np.zeros(len(groups))
    for fold in range(_FOLDS):
        tested = groups % _FOLDS == fold
        signs = np.resize([1, -1], int((~tested).sum()))
        guesser = LogisticRegression(fit_intercept=False, solver="liblinear", random_state=0)
        # On tables this small, scikit-learn's checks take longer than its fit.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            guesser.fit(table[~tested].multiply(signs[:, None]).tocsr(), signs)
        margins[tested] = table[tested] @ guesser.coef_[0]
    return margins.round(9)


class Solvable(Record):
    # Of `blind_matching` on all twins. Null where there are too few groups.
    accuracy: float | None
    interval: tuple[float, float] | None
    is_above_chance: bool
    # The aspects that a blind guesser solves, each with its share of the twins, in percent.
    aspects: dict[str, float]
    summary: str


def solvable_blind(baselines: Sequence[Baseline], twins: Mapping[str, int]) -> Solvable:
    """How much can be solved blind, and which aspects are the cause. `twins` counts by aspect."""
    matching = {each.twins: each for each in baselines if each.check == "blind_matching"}
    overall, total = matching["overall"], sum(twins.values())
    # With one aspect, `overall` is that aspect's figure.
    by_aspect = {
        aspect: matching.get(aspect, overall)
        for aspect in twins
        if aspect in matching or len(twins) == 1
    }
    causes = {aspect: own for aspect, own in by_aspect.items() if own.verdict in _ABOVE_CHANCE}
    shares = {aspect: round(100 * twins[aspect] / total, 1) for aspect in causes}
    is_above_chance = bool(causes) or overall.verdict in _ABOVE_CHANCE
    if overall.accuracy is None or overall.interval is None:
        summary = "Too few anchors have a twin to measure how much can be solved blind."
    else:
        summary = (
            f"{overall.accuracy:.1f}% of the pairs' captions can be matched to their image blind "
            f"(95% interval {overall.interval[0]:.1f} to {overall.interval[1]:.1f}; chance is "
            f"{CHANCE:g}). {_cause(causes, shares, is_above_chance)}"
        )
    return Solvable(
        accuracy=overall.accuracy,
        interval=overall.interval,
        is_above_chance=is_above_chance,
        aspects=shares,
        summary=summary,
    )


def _cause(causes: dict[str, Baseline], shares: dict[str, float], is_above_chance: bool) -> str:
    if not is_above_chance:
        return "That is not clearly above chance, overall or in any aspect."
    if not causes:
        return "No one aspect has enough groups to be shown as the cause."
    named = (
        f"{aspect} ({own.accuracy:.1f}% blind, {shares[aspect]:.0f}% of the twins"
        f"{', expected for style' * (own.verdict == 'expected')})"
        for aspect, own in causes.items()
    )
    return f"The cause is {' and '.join(named)}."
