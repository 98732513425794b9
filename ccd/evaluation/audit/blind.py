"""Blind baselines: linear guessers that never compare a caption's content with an image's."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np

from ccd.core.directions import two_way_weights
from ccd.core.progress import Progress
from ccd.core.records import Record
from ccd.evaluation.audit import clues
from ccd.evaluation.audit.clues import Clues, Pair
from ccd.evaluation.ranking import Flags, Indices, Scores

Verdict = Literal["pass", "unsure", "leak", "expected", "too_few"]
_Checks = dict[str, Callable[[Pair], list[Clues]]]

CHANCE = 50.0
MIN_GROUPS = 12
BALANCED = "balanced"
# The second may use the image features too. It stands apart, so that the first is the card's.
MATCHING, MATCHING_BY_FEATURES = "blind_matching", "blind_matching_by_features"
_CAPTION_CHECKS: _Checks = {
    "caption_length": lambda pair: pair.length_clues,
    "caption_words": clues.caption_words,
}
_IMAGE_CHECKS = {"image_size": clues.image_size, "file_size": clues.file_size}
# A sketch looks like a sketch, compresses like one and is called one.
_STYLE_SHOWS_IN = ("caption_words", "file_size", "image_features", MATCHING, MATCHING_BY_FEATURES)
# An audit makes dozens of tests, so a 95% interval that clears chance is too little for a leak.
_LEAK_FROM, _LEAK_STANDARD_ERRORS = 55.0, 3.3
# With fewer groups, a guesser that ties everywhere may only have had too little to learn from.
_PASS_WITHIN, _PASS_GROUPS = 10.0, 150
# With an interval this wide on each side, most results with no leak lie within the bounds.
_SETTLING_MARGIN = 6.0
_FOLDS = 5
# Each fold is trained on the others, so their errors go together, and spread more than a coin's.
_SPREAD = 1.4
_OF_STYLE = "Style shows, and is named. Quote it apart, or cap it with `max_share` under [release]."
_OF_ONE_SIDE = (
    "This tells twins from anchors, but wins no pair by itself. It can raise recall under "
    "`anchors_vs_all`, so quote recall under `all`."
)
_OF_MATCHING = (
    "Plain FG-CDA can be raised blind. Quote the balanced figure, and add the reverses that "
    "`ccd status` lists."
)
_OF_HABITS = (
    "Even balanced FG-CDA can be raised blind, since the twins' captions and images both have "
    "habits. See which other checks leak, and change that captioner or editor."
)


class Baseline(Record):
    check: str
    twins: str
    pairs: int
    verdict: Verdict
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    chance: float = CHANCE
    # About how many groups with such twins would settle a verdict that is open.
    groups_needed: int | None = None

    @property
    def finding(self) -> str:
        return f"{self.check} ({self.twins})"

    @property
    def advice(self) -> str | None:
        if self.groups_needed:
            return "To settle it, build more groups with such twins."
        if self.verdict != "leak":
            return _OF_STYLE if self.verdict == "expected" else None
        if not self.check.startswith(MATCHING):
            return _OF_ONE_SIDE
        return _OF_HABITS if self.twins == BALANCED else _OF_MATCHING


def blind_baselines(pairs: list[Pair], progress: Progress) -> list[Baseline]:
    checks = {**_CAPTION_CHECKS, **_IMAGE_CHECKS}
    matchers = {MATCHING: list(checks)}
    if pairs and pairs[0].anchor.features is not None:
        checks["image_features"] = clues.image_features
        matchers[MATCHING_BY_FEATURES] = list(checks)
    sliced = _slices(pairs)
    progress.start("Training blind guessers", len(sliced))
    tables = {check: _Questions(map(read, pairs)) for check, read in checks.items()}
    found: list[Baseline] = []
    for name, rows in sliced.items():
        trial = _Guessing(name, pairs, rows)
        credits = {check: trial.guess(table) for check, table in tables.items()}
        for matcher, used in matchers.items():
            leanings = {check: np.sign(credits[check] - 0.5) for check in used}
            credits[matcher] = trial.guess(_Questions(_matching_clues(pairs, rows, leanings)))
        found += [trial.judged(check, credit) for check, credit in credits.items()]
        progress.advance()
    return sorted(found, key=lambda baseline: [*checks, *matchers].index(baseline.check))


def knowing_the_edit(pairs: list[Pair]) -> dict[str, Baseline]:
    """The FG-CDA of a scorer that is told which image is the twin, and guesses its caption."""
    table, everything = _Questions(map(clues.caption_words, pairs)), np.ones(len(pairs), np.bool_)
    trials = [_Guessing(name, pairs, everything) for name in (BALANCED, "overall")]
    return {trial.name: trial.judged("caption_words", trial.guess(table)) for trial in trials}


def _slices(pairs: list[Pair]) -> dict[str, Flags]:
    """Each gets its own guessers, since opposite habits in two aspects would cancel out."""
    aspects = np.array([pair.aspect for pair in pairs], str)
    origins = np.array([pair.origin for pair in pairs], str)
    everything, others = np.ones(len(pairs), np.bool_), ~np.char.startswith(aspects, "style.")
    found = {"overall": everything}
    if any(pair.direction for pair in pairs):
        found[BALANCED] = everything
    if not others.all() and len(set(aspects[others])) > 1:
        found["all but style"] = others
    if len(kinds := sorted(set(origins[others]))) > 1:
        found |= {f"origin:{origin}": others & (origins == origin) for origin in kinds}
    if len(kinds := sorted(set(aspects))) > 1:
        found |= {str(aspect): aspects == aspect for aspect in kinds}
    return found


def _matching_clues(
    pairs: list[Pair], rows: Flags, leanings: dict[str, Scores]
) -> Iterable[list[Clues]]:
    """Products of a caption clue and an image clue.

    Swapping the captions flips every product, so a guesser that learns their sign can hand each
    caption to its image: the longer to the larger, or the odd-sounding to the generated.
    """
    for row, pair in enumerate(pairs):
        guessed = {check: float(leaning[row]) for check, leaning in leanings.items()}
        of_words = {check: guessed.pop(check) for check in _CAPTION_CHECKS}
        of_images = guessed | pair.size_clues
        yield [
            {
                f"{said} with {seen}": caption_clue * image_clue
                for said, caption_clue in (length | of_words).items()
                for seen, image_clue in of_images.items()
            }
            for length in (pair.length_clues if rows[row] else ())
        ]


class _Questions:
    """A sparse table. A row is the right answer's clues less the other's, for one question."""

    def __init__(self, by_pair: Iterable[list[Clues]]) -> None:
        from sklearn.feature_extraction import DictVectorizer  # type: ignore[import-untyped]
        from sklearn.preprocessing import maxabs_scale  # type: ignore[import-untyped]

        owners: list[int] = []

        def rows() -> Iterable[Clues]:
            for pair, questions in enumerate(by_pair):
                owners.extend([pair] * len(questions))
                yield from questions
            # This keeps the table from having no row or no column at all.
            yield {"": 0.0}

        table = DictVectorizer(dtype=float, sort=False).fit_transform(rows())
        table.indices, table.indptr = table.indices.astype(np.int32), table.indptr.astype(np.int32)
        # Scaled, so that no clue can drown the others.
        self.table: Any = maxabs_scale(table)[:-1]
        self.pairs: Indices = np.array(owners, np.intp)


class _Guessing:
    """Trains guessers on some of the pairs, and tests each on groups that it has not seen."""

    def __init__(self, name: str, pairs: list[Pair], rows: Flags) -> None:
        self.name, self._pairs = name, pairs
        self._weights = self._weighed(rows)
        counts = self._weights > 0
        labels = np.array([pair.group for pair in pairs], str)
        self._groups = np.zeros(len(pairs), np.intp)
        names, self._groups[counts] = np.unique(labels[counts], return_inverse=True)
        self._size = len(names)
        tested = [counts & (self._groups % _FOLDS == fold) for fold in range(_FOLDS)]
        # Weighed anew, or holding out one direction would leave its reverse ahead in training.
        self._folds = [(self._weighed(counts & ~held_out), held_out) for held_out in tested]

    def _weighed(self, rows: Flags) -> Scores:
        weights = rows.astype(np.float64)
        if self.name == BALANCED:
            chosen = [self._pairs[row] for row in np.flatnonzero(rows)]
            directions, origins = [p.direction for p in chosen], [p.origin for p in chosen]
            weights[rows] = two_way_weights(directions, origins)
        return weights

    def guess(self, questions: _Questions) -> Scores:
        """The share of each pair's questions that are guessed right. A tie is a coin toss."""
        from sklearn import config_context  # type: ignore[import-untyped]
        from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

        table, owners, margins = questions.table, questions.pairs, np.zeros(len(questions.pairs))
        for weights, held_out in self._folds if self._size >= MIN_GROUPS else ():
            if len(known := np.flatnonzero(weights[owners])) < 2:
                continue
            # With no intercept, flipping a row and its label only supplies a second class.
            signs = np.resize([1, -1], len(known))
            guesser = LogisticRegression(fit_intercept=False, solver="liblinear", random_state=0)
            # On tables this small, scikit-learn's checks take longer than its fit.
            with config_context(assume_finite=True, skip_parameter_validation=True):
                flipped = table[known].multiply(signs[:, None]).tocsr()
                guesser.fit(flipped, signs, weights[owners[known]])
            margins[held_out[owners]] = table[held_out[owners]] @ guesser.coef_[0]
        won = np.bincount(owners, np.sign(margins.round(9)), len(self._pairs))
        asked = np.bincount(owners, minlength=len(self._pairs))
        return np.asarray(0.5 + won / (2 * np.maximum(asked, 1)), np.float64)

    def judged(self, check: str, credit: Scores) -> Baseline:
        counted = [self._pairs[row] for row in np.flatnonzero(self._weights)]
        named = {"check": check, "twins": self.name, "pairs": len(counted)}
        if self._size < MIN_GROUPS:
            return Baseline(**named, verdict="too_few", groups_needed=_groups_needed(1, 50.0))
        leads = np.bincount(self._groups, self._weights * (credit - 0.5)) / self._weights.sum()
        # The error is that of leads which were each as likely to be a loss.
        lead, error = 100 * float(leads.sum()), 100 * math.sqrt((leads**2).sum())
        # A few groups that all tie do not show that the next one would.
        margin = _margin(math.hypot(error, CHANCE / self._size))
        verdict: Verdict = "unsure"
        # The folds' wider spread counts only as far as the groups disagree.
        bar = _LEAK_STANDARD_ERRORS * max(error, _SPREAD * 100 * leads.std() * self._size**0.5)
        if CHANCE + lead >= _LEAK_FROM and lead >= bar:
            has_style = any(pair.aspect.startswith("style.") for pair in counted)
            is_expected = has_style and check in _STYLE_SHOWS_IN and self.name != BALANCED
            verdict = "expected" if is_expected else "leak"
        elif abs(lead) + margin <= _PASS_WITHIN and self._size >= _PASS_GROUPS:
            verdict = "pass"
        low, high = np.clip([CHANCE + lead - margin, CHANCE + lead + margin], 0, 100).round(2)
        return Baseline(
            **named,
            verdict=verdict,
            accuracy=round(CHANCE + lead, 2),
            interval=(low, high),
            groups_needed=_groups_needed(self._size, error) if verdict == "unsure" else None,
        )


def _margin(error: float) -> float:
    return 1.96 * _SPREAD * error


def _groups_needed(groups: int, error: float) -> int:
    settling = groups * (_margin(error) / _SETTLING_MARGIN) ** 2
    return 10 * math.ceil(max(_PASS_GROUPS, settling, 1.5 * groups) / 10)
