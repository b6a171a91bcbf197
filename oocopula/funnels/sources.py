"""What a funnel is made from, checked: a known copula, or a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.copulas.base import Copula
from oocopula.copulas.foreign import from_bicop
from oocopula.data.direction import is_zero_or_one, signs
from oocopula.data.pilot import label_numbers
from oocopula.data.race import Race, describe_race
from oocopula.data.repeats import Repeats, by_id, by_pattern
from oocopula.funnels.laws import Law, VineLaw
from oocopula.funnels.questions import LawQuestion, PairQuestion, Question
from oocopula.funnels.tables import Rows, TableQuestion
from oocopula.toolkit import checks, frames
from oocopula.toolkit.censoring import censored
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.conversion import as_array

MAX_STAGES = 6
MAX_ROWS = 10**6


class Known:
    """A copula that is taken as true."""

    def __init__(self, law: Law | Copula, description: str) -> None:
        self._law = law
        self.names = _numbered(1 if isinstance(law, Copula) else law.stages)
        self.basis = f"Assumes that the copula is {description}."

    def race(self, alpha: Any, threshold: Any, k: int) -> Race:
        """What is good, and how many must be."""
        if alpha is None or threshold is not None:
            raise TypeError("give alpha, the share that is good; only a table takes a threshold")
        return describe_race(0.0, threshold=None, alpha=alpha, n=k, m=k, k=k)

    def question(self, race: Race, confidence: float = 0.95) -> Question:
        alpha = checks.real("alpha", race.alpha)
        if isinstance(self._law, Copula):
            return PairQuestion(self._law, alpha, race.k)
        return LawQuestion(self._law, alpha, race.k)


class Table:
    """Rows of scores and an outcome."""

    def __init__(self, rows: Any, higher_is_better: bool | Sequence[bool], ids: Any) -> None:
        if (labels := frames.column_labels(rows)) is not None:
            columns = [rows[label] for label in labels]
        elif (table := as_array(rows)).ndim == 2:
            columns = list(table.T)
        else:
            raise ValueError(f"rows must be a table, but has shape {table.shape}")
        _check_variables("the columns of rows", len(columns))
        *scores, self._given = columns
        *names, outcome = frames.column_names(rows) or [*_numbered(len(scores)), "outcome"]
        self.names, self._outcome_name = tuple(names), outcome
        frames.same_rows(**dict(zip([*names, outcome], columns, strict=True)), ids=ids)
        if len({len(column) for column in columns}) > 1:
            raise ValueError("the columns of rows differ in length")
        size = checks.whole("the number of rows", len(self._given), 2, MAX_ROWS)
        if np.shape(higher_is_better) not in ((), (len(columns),)):
            raise ValueError(f"higher_is_better must be one bool, or {len(columns)} of them")
        *higher, self._outcome_is_higher = np.broadcast_to(higher_is_better, len(columns)).tolist()
        self._scores = np.array(
            [
                signs(flag)[0] * checks.array(name, column, 1, infinite=True)
                for name, column, flag in zip(names, scores, higher, strict=True)
            ]
        )
        self._outcomes = censored(outcome, self._given)
        repeats = _repeats(self._scores, self._outcomes.values, ids)
        self._kept = repeats.kept if repeats else np.ones(size, bool)
        self.basis = (
            f"Assumes that new candidates are like the {self._kept.sum():,} rows, and no family of "
            f"copulas. {repeats or ''}"
        ).strip()

    def race(self, alpha: Any, threshold: Any, k: int) -> Race:
        """What is good, and how many must be."""
        direction = False, self._outcome_is_higher
        if threshold is None and alpha is None and is_zero_or_one(self._outcomes.values):
            threshold, direction = 1, (False, True)
        return describe_race(
            self._given, threshold=threshold, alpha=alpha, n=k, m=k, k=k, higher_is_better=direction
        )

    def question(self, race: Race, confidence: float = 0.95) -> Question:
        settled = self._outcomes.settled(race.threshold, race.signs[1])
        outcomes = race.signs[1] * checks.array(self._outcome_name, settled, 1, infinite=True)
        return TableQuestion(
            Rows(self._scores[:, self._kept], outcomes[self._kept]), race, confidence
        )


def _repeats(scores: Floats, outcomes: Floats, ids: Any) -> Repeats | None:
    """Which rows to keep, if candidates fill several: by their ids, or else by all their scores."""
    if ids is not None:
        return by_id(label_numbers("ids", ids, outcomes.size), outcomes)
    order = np.lexsort(scores)
    ranks = np.zeros(order.size)
    ranks[order[1:]] = np.any(scores[:, order[1:]] != scores[:, order[:-1]], axis=0).cumsum()
    return by_pattern(ranks, outcomes, order, np.random.default_rng(0))


def vine_law(vine: Any) -> Law | Copula:
    _check_variables("the variables of vine", vine.dim)
    if "d" in vine.var_types:
        raise ValueError("vine must have continuous variables; for ties, use Funnel.from_table")
    if vine.dim > 2 or vine.trunc_lvl == 0:
        return VineLaw(vine)
    pair = vine.get_pair_copula(0, 0)
    if vine.matrix[1, 0] == 1:
        return from_bicop(pair)
    if pair.family.name in ("tawn", "tll"):
        return VineLaw(vine)
    # The outcome is the pair's first variable. In the other families that only swaps two rotations.
    rotation = -pair.rotation % 360
    return from_bicop(type(pair)(family=pair.family, rotation=rotation, parameters=pair.parameters))


def correlation_matrix(correlations: ArrayLike) -> Floats:
    matrix = checks.array("correlations", correlations, 2)
    _check_variables("the rows of correlations", len(matrix))
    if matrix.shape != matrix.T.shape or not np.allclose(matrix, matrix.T):
        raise ValueError("correlations must be a square, symmetric matrix")
    if not np.allclose(matrix.diagonal(), 1):
        raise ValueError(
            "correlations must have ones on its diagonal; divide a covariance by the two standard "
            "deviations"
        )
    if np.linalg.eigvalsh(matrix)[0] < -1e-13:
        raise ValueError("correlations must be positive semidefinite: no variables have these")
    return matrix


def _check_variables(name: str, count: int) -> None:
    if not 2 <= count <= MAX_STAGES + 1:
        raise ValueError(
            f"{name} must be 1 to {MAX_STAGES} scores and last the outcome, but there are {count:,}"
        )


def _numbered(stages: int) -> tuple[str, ...]:
    return tuple(f"stage {stage + 1}" for stage in range(stages))
