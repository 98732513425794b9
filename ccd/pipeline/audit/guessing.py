"""A linear guesser, always tested on groups that it was not trained on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ccd.pipeline.audit.clues import Clues
from ccd.pipeline.evaluation.ranking import Indices, Scores

_FOLDS = 5


def as_table(rows: Iterable[Clues]) -> Any:
    """A sparse matrix with a column for each clue, scaled so that none can drown the others."""
    from sklearn.feature_extraction import DictVectorizer  # type: ignore[import-untyped]
    from sklearn.preprocessing import maxabs_scale  # type: ignore[import-untyped]

    # The empty clue keeps the table from having no column at all.
    table = DictVectorizer(dtype=float).fit_transform(row | {"": 0.0} for row in rows)
    table.indices, table.indptr = table.indices.astype(np.int32), table.indptr.astype(np.int32)
    return maxabs_scale(table)


def held_out_margins(table: Any, groups: Indices) -> Scores:
    """Above zero where the guess is right. A row is the right answer's clues less the other's."""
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
