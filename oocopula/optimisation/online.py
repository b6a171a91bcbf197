"""Gradient-free tuning of positive definite weights, one experiment at a time (section 7.4.2.1)."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.optimisation.history import History
from oocopula.optimisation.strategies import Strategy, run_experiments
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import numbers, weight
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.storage import FilePath, Format

FORMAT = Format("online tuning", 1)
Weights = dict[str, Floats]

# The running mean of a pair's difference in cost forgets this share of itself an iteration.
_FORGETTING = 0.1
# No step is longer than this many typical ones, however large the difference.
_LONGEST_STEP = 2.0
# Eigenvalues are kept within this factor of the start's, so that rounding never makes one negative.
_RANGE = 1e6


@dataclass(frozen=True, repr=False, eq=False)
class Progress(History[Weights]):
    """Where an online tuning stands. Each set of weights is a dict of arrays.

    Its table has each experiment's `cost`, and the `lowest` so far.

    Attributes
    ----------
    costs : ndarray
        The cost of each experiment.
    best_cost : float
        The lowest of them.
    best : dict
        The weights that gave it.
    current : dict
        The iterate, which is not itself tested. Under noisy costs it is often the better pick.
    next : dict
        The weights to test next.
    """

    current: Weights
    next: Weights

    def __str__(self) -> str:
        lines = [f"Experiment {len(self.costs) + 1:,} is to test:", *_listed(self.next)]
        if self.best_cost < math.inf:
            summary = (
                f"The first cost was {self.costs[0]:.6g}. The lowest is {self.best_cost:.6g},"
                f" in experiment {self.costs.argmin() + 1:,}, with:"
            )
            lines = [summary, *_listed(self.best), *lines]
        return "\n".join(lines)


class Optimiser(Strategy[Weights]):
    """Improves positive weights, such as those of a quadratic cost, one real experiment at a time.

    Call `ask()` for the weights to test, and `tell(cost)` with the result.

    Parameters
    ----------
    start : mapping of str to array_like
        The weights to begin from, by name: positive definite matrices, or positive numbers and
        diagonals, which stay so.
    step, probe : float
        Typical changes in the logarithm of an eigenvalue, for a move and for a trial.
    patience : float
        The step falls as 1 / sqrt(1 + iteration / patience).
    seed : int or numpy.random.Generator, optional
        Fixes the random draws.

    Notes
    -----
    This is Nesterov and Spokoiny's random gradient-free method. The first experiment tests
    `start`. Each later pair is one iteration: with U a random symmetric direction, it tests
    X^(1/2) exp(s U) X^(1/2) at s = `probe` and -`probe`, and moves along that curve towards the
    better, in proportion to the difference. So every trial is positive definite, and the units of
    the weights and the cost do not matter.

    Examples
    --------
    >>> tuner = Optimiser({"R": np.eye(2)}, seed=0)
    >>> for _ in range(200):
    ...     R = tuner.ask()["R"]
    ...     tuner.tell(np.sum((R - [[3, 1], [1, 2]]) ** 2))
    >>> tuner.progress().current["R"].round()
    array([[3., 1.],
           [1., 2.]])
    """

    def __init__(
        self,
        start: Mapping[str, ArrayLike],
        *,
        step: float = 0.2,
        probe: float = 0.2,
        patience: float = 50.0,
        seed: checks.Seed = None,
    ) -> None:
        super().__init__()
        self.start = _checked("start", start)
        self.step = checks.real("step", checks.positive("step", step), 0, 5)
        self.probe = checks.real("probe", checks.positive("probe", probe), 0, 5)
        self.patience = checks.positive("patience", patience)
        # A generator of its own, so that its state can be saved whatever kind it was given.
        self._rng = np.random.default_rng(checks.generator(seed).integers(2**63))
        self._current = self._next = self.start
        self._direction, self._typical_difference = self._draw_direction(), 0.0

    def ask(self) -> Weights:
        """Give the weights to test next. They stay the same until their cost is told.

        Returns
        -------
        dict of str to ndarray
        """
        return _copy(self._next)

    def tell(self, cost: float) -> None:
        """Record the cost of the weights that `ask` gives.

        Parameters
        ----------
        cost : float
            Lower is better, and inf is a failed test.
        """
        cost = checks.real("cost (inf for a failed test)", cost)
        if cost == -math.inf:
            raise ValueError("cost must not be -inf; a failed test costs inf")
        self._record(self._next, cost)
        if len(self.costs) % 2 and len(self.costs) > 1:
            self._iterate(*self.costs[-2:])
        self._next = self._trial()

    def progress(self) -> Progress:
        """Report the costs so far, and the best, current and next weights.

        Returns
        -------
        Progress
        """
        best, current = _copy(self._best or self.start), _copy(self._current)
        return Progress.of(self.costs, self._leaders, best=best, current=current, next=self.ask())

    def _trial(self) -> Weights:
        """One side of the pair about the iterate, and then the other."""
        return self._moved(self.probe if len(self.costs) % 2 else -self.probe)

    def _iterate(self, ahead: float, behind: float) -> None:
        if ahead == behind == math.inf:
            self._current = self._best or self.start
        elif math.inf in (ahead, behind):
            self._current = self._moved(self.probe if ahead < behind else -self.probe)
        elif ahead != behind:
            difference = min(abs(ahead - behind), sys.float_info.max)
            forgetting = _FORGETTING if self._typical_difference else 1.0
            self._typical_difference += forgetting * (difference - self._typical_difference)
            size = min(difference / self._typical_difference, _LONGEST_STEP)
            step = self.step / math.sqrt(1 + len(self.costs) / 2 / self.patience)
            self._current = self._moved(math.copysign(step * size, behind - ahead))
        self._direction = self._draw_direction()

    def _draw_direction(self) -> Weights:
        """Gaussian orthogonal ensembles, and Gaussian diagonals, with eigenvalues of about 1."""
        directions = {}
        for name, value in self.start.items():
            draw = self._rng.standard_normal(value.shape)
            is_matrix = value.ndim == 2
            directions[name] = (draw + draw.T) / math.sqrt(2 * len(draw) + 2) if is_matrix else draw
        return directions

    def _moved(self, distance: float) -> Weights:
        return {
            name: _follow(self.start[name], value, distance * self._direction[name])
            for name, value in self._current.items()
        }

    def save(self, path: FilePath) -> None:
        """Write the whole state as versioned JSON, which `Optimiser.load` reads.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only if it is of the same kind.
        """
        state = {
            "start": self.start,
            "settings": {"step": self.step, "probe": self.probe, "patience": self.patience},
            "costs": self.costs,
            "current": self._current,
            "best": self._best or self.start,
            "direction": self._direction,
            "typical_difference": self._typical_difference,
            "generator": self._rng.bit_generator.state,
        }
        FORMAT.save(path, FORMAT.document(state))

    @classmethod
    def load(cls, path: FilePath) -> Optimiser:
        """Go on exactly where a saved tuning stood.

        Parameters
        ----------
        path : str or path
            A file that `save` wrote, in this release or an earlier one.

        Returns
        -------
        Optimiser
        """
        return FORMAT.load(path, cls._from_fields)

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Optimiser:
        tuner = cls(fields["start"], **fields["settings"])
        tuner._current, best, tuner._direction = (
            {n: numbers(part, fields[part][n]).reshape(v.shape) for n, v in tuner.start.items()}
            for part in ("current", "best", "direction")
        )
        tuner._typical_difference = checks.real(
            "typical_difference", fields["typical_difference"], 0
        )
        tuner._rng.bit_generator.state = fields["generator"]
        if costs := numbers("costs", fields["costs"], infinite=True).tolist():
            tuner._resume(costs, best, min(costs))
            tuner._next = tuner._trial()
        return tuner


def minimise(
    cost: Callable[..., float], start: Mapping[str, ArrayLike], *, experiments: int, **settings: Any
) -> Progress:
    """Run an `Optimiser` on a function that does each experiment.

    Parameters
    ----------
    cost : callable
        Takes the weights as keyword arguments, and returns their cost.
    start : mapping of str to array_like
        The weights to begin from, by name: positive definite matrices, or positive numbers and
        diagonals, which stay so.
    experiments : int
        How many times to call `cost`.
    **settings
        Passed to `Optimiser`.

    Returns
    -------
    Progress
        On Ctrl-C or an exception, the experiments so far are the exception's `partial`.

    Examples
    --------
    >>> progress = minimise(lambda r: float(r - 3) ** 2, {"r": 1.0}, experiments=101, seed=0)
    >>> round(float(progress.best["r"]))
    3
    """
    tuner = Optimiser(start, **settings)
    run_experiments(tuner, lambda asked: cost(**asked), checks.whole("experiments", experiments))
    return tuner.progress()


def _follow(start: Floats, value: Floats, direction: Floats) -> Floats:
    """X^(1/2) exp(direction) X^(1/2) at X = `value`, kept within a fixed factor of `start`."""
    if value.ndim < 2:
        return np.asarray(np.clip(value * np.exp(direction), start / _RANGE, start * _RANGE))
    # In coordinates where the start is the identity, the units of each variable have dropped out.
    frame = np.linalg.cholesky(start)
    inverse = np.linalg.inv(frame)
    root = _of_eigenvalues(np.sqrt, inverse @ value @ inverse.T)
    moved = root @ _of_eigenvalues(np.exp, direction) @ root
    moved = frame @ _of_eigenvalues(lambda e: e.clip(1 / _RANGE, _RANGE), moved) @ frame.T
    return (moved + moved.T) / 2


def _of_eigenvalues(function: Callable[[Floats], Floats], symmetric: Floats) -> Floats:
    eigenvalues, vectors = np.linalg.eigh(symmetric)
    return (vectors * function(eigenvalues)) @ vectors.T


def _checked(name: str, weights: Mapping[str, ArrayLike]) -> Weights:
    if not isinstance(weights, Mapping) or not weights:
        raise TypeError(f'{name} must name one or more weights, as in {{"Q": Q, "R": R}}')
    checked = {}
    for key, given in weights.items():
        value = numbers(key, given)
        if not value.size or (value.ndim < 2 and np.any(value <= 0)):
            raise ValueError(f"{key} must be positive, or a positive definite matrix")
        checked[key] = weight(key, value, len(value), definite=True) if value.ndim > 1 else value
    return checked


def _copy(weights: Weights) -> Weights:
    return {name: value.copy() for name, value in weights.items()}


def _listed(weights: Weights) -> list[str]:
    labels = {f"  {name} = ": value for name, value in weights.items()}
    return [
        label + np.array2string(value, precision=6, separator=", ", prefix=label)
        for label, value in labels.items()
    ]
