"""The steady states that a tracking MPC can reach, and the best of them.

From a state s, moves can bring the plant to rest at `drift @ s + directions @ w`, for any w with
an entry for each input. The best w is chosen in *tiers*, each within what those before leave free:

1. the least e'Qe over the outputs that have a set point;
2. the inputs that have resting values nearest to those;
3. the least change.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oocopula.toolkit.checks import Floats

# In balanced units, a gain this small is rounding.
_NEGLIGIBLE = 1e-10
# Where limits set the tiers against each other, the later ones count this much beside the first.
# It is small enough to leave no offset, and large enough to solve in single precision.
_LATER_TIERS = 1e-4
# Spare inputs are led to a new aim this many times as firmly as the first tier is held.
_FIRMNESS = 100.0


class Tier(NamedTuple):
    """It brings `rows @ (the state at rest) - reference @ s` nearest to 0 along `directions`."""

    rows: Floats
    reference: Floats
    directions: Floats


class Aim(NamedTuple):
    """For a stack of weights: the best rest is `best @ s`, and `+ others @ v` costs |v|^2 more."""

    best: Floats
    others: Floats


class SteadyStates:
    """Those of s+ = A s + B du, where s ends with the last input.

    Its first `passing` entries are 0 at rest, and the others only sum them and the moves.
    `outputs @ s` are the plant's. The first two tiers bring `errors[0] @ s` and `errors[1] @ s`
    to 0, and the third keeps `others @ s` as it is.
    """

    def __init__(
        self,
        A: Floats,
        B: Floats,
        passing: int,
        outputs: Floats,
        errors: Sequence[Floats],
        others: Floats,
    ) -> None:
        states, inputs = B.shape
        # With z the sums over all time of the passing entries and of the moves, the state changes
        # by `change @ z` in all. That must cancel the passing entries.
        change = np.hstack([(A - np.eye(states))[:, :passing], B])
        rows, columns = _balance(np.vstack([change[:passing], outputs @ change]))
        left, values, right = np.linalg.svd(change[:passing] * rows[:passing, None] * columns)
        inverse = np.divide(1, values, out=0 * values, where=values > _NEGLIGIBLE)
        cancel = -columns[:, None] * (right[:passing].T * inverse) @ left.T * rows[:passing]
        self.drift = np.eye(states)
        self.drift[:, :passing] += change @ cancel
        self.drift[:passing] = 0.0

        # Each entry's size, so that units and the sample time do not decide a rank.
        sizes = np.abs(outputs).T @ (1 / rows[passing:])
        sizes[-inputs:] = columns[-inputs:]
        directions = change @ (columns[:, None] * right[passing:].T)
        directions[np.abs(directions) < _NEGLIGIBLE * sizes[:, None]] = 0.0
        directions[:passing] = 0.0

        self.tiers, self._sizes = [], sizes
        for error in errors:
            scaled = error @ directions / (np.abs(error) @ sizes)[:, None]
            _, values, right = np.linalg.svd(scaled)
            used, free = np.split(right, [np.count_nonzero(values > _NEGLIGIBLE)])
            self.tiers.append(Tier(error, 0 * error, directions @ used.T))
            directions = directions @ free.T
        self.tiers.append(Tier(others, others, directions))

    @property
    def spare(self) -> Floats:
        """Rows over the inputs that measure how far they have gone in the later tiers."""
        later = np.hstack([tier.directions for tier in self.tiers[1:]])
        inputs = sum(tier.directions.shape[1] for tier in self.tiers)
        sizes = self._sizes[-inputs:]
        left, values, _ = np.linalg.svd(later[-inputs:] / sizes[:, None], full_matrices=False)
        return left.T[values > np.sqrt(_NEGLIGIBLE)] / sizes

    def spare_softness(self, aim: Aim, rows: Floats) -> Floats:
        """1 / the penalty of the soft limit that leads each of these `spare` rows to an aim."""
        later = aim.others[:, :, self.tiers[0].directions.shape[1] :]
        return _LATER_TIERS / _FIRMNESS * ((rows @ later) ** 2).sum(axis=2)

    def aim(self, weights: Sequence[Floats]) -> Aim:
        """Given a stack of weights for each tier. It holds NaN where one is not definite."""
        count, states = len(weights[0]), len(self.drift)
        best, others = np.tile(self.drift, (count, 1, 1)), np.empty((count, states, 0))
        scale = np.ones((count, 1, 1)) / np.sqrt(_LATER_TIERS)
        for tier, weight in zip(self.tiers, weights, strict=True):
            if not tier.directions.size:
                continue
            moved = tier.rows @ tier.directions
            unit = tier.directions @ _inverse_root(moved.T @ weight @ moved)
            correction = unit @ (tier.rows @ unit).mT @ weight
            best -= correction @ (tier.rows @ best - tier.reference)
            others -= correction @ (tier.rows @ others)
            if tier is self.tiers[0]:
                # What the last tier would charge for a step that costs the first 1.
                change = self.tiers[-1].rows @ unit
                charge = (change * (weights[-1] @ change)).sum(axis=1).max(axis=1)
                scale *= np.sqrt(np.where(charge > _LATER_TIERS**2, charge, 1.0))[:, None, None]
            else:
                unit *= scale
            others = np.concatenate([others, unit], axis=2)
        return Aim(best, others)

    def residuals(self, aim: Aim) -> Floats:
        """The rows that give the first two tiers' errors at the best rest."""
        parts = []
        for rows, _, directions in self.tiers[:2]:
            can_be_met = directions.shape[1] == len(rows)
            parts.append((0 * rows if can_be_met else rows) @ aim.best)
        return np.concatenate(parts, axis=1)


def reveal_restless_modes(A: Floats, rows: Floats, usual: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Which of the `rows` see a mode that does not decay, and that the `usual` rows do not see.

    For outputs, those drift even while the usual ones are held. For the transposes of A and of the
    inputs, those excite a mode that the usual ones cannot move.
    """
    lengths, found = np.linalg.norm(rows, axis=1, keepdims=True), np.zeros(len(rows), bool)
    unit_rows = rows / np.where(lengths > 0, lengths, 1.0)
    poles = np.empty(0) if usual.all() else np.linalg.eigvals(A)
    for pole in poles[np.abs(poles) > 1 - 1e-6]:
        _, values, right = np.linalg.svd(np.vstack([A - pole * np.eye(len(A)), unit_rows[usual]]))
        hidden = right[values < 1e-7].conj().T
        found |= np.linalg.norm(unit_rows @ hidden, axis=1) > 1e-7
    return found & ~usual


def _balance(matrix: Floats) -> tuple[Floats, Floats]:
    """Factors for the rows and the columns, after which the largest entry of each is near 1."""
    rows, columns = np.ones(len(matrix)), np.ones(matrix.shape[1])
    for _ in range(8):
        largest = np.abs(matrix * rows[:, None] * columns).max(axis=1)
        rows /= np.sqrt(np.where(largest > 0, largest, 1.0))
        largest = np.abs(matrix * rows[:, None] * columns).max(axis=0)
        columns /= np.sqrt(np.where(largest > 0, largest, 1.0))
    return rows, columns


def _inverse_root(matrices: Floats) -> Floats:
    """T with T T' = inverse(matrix) for each of a stack, or NaN if it is not definite."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors / np.sqrt(np.where(values > 0, values, np.nan))[:, None, :]
