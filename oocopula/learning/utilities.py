"""Utility functions over named features, and their saved form."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from oocopula.learning import drawing
from oocopula.learning.bends import bend
from oocopula.learning.features import Box, by_name, directions, feature_names, orientation
from oocopula.learning.gaussian_process import Expansion
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix, vector
from oocopula.toolkit.bayes import Convergence
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, paragraphs, text_table
from oocopula.toolkit.storage import FilePath, Format

# Version 2 adds `problem_id`.
_FORMAT = Format("controltune utility", version=2)
_DIRECTIONS = {1: "more is better", -1: "less is better", 0: "free"}


@dataclass(frozen=True, repr=False, eq=False)
class Utility(Result):
    """A score of features that is higher for what is preferred.

    Attributes
    ----------
    feature_names : tuple of str
        The features, in order.
    monotone : tuple of int
        For each, +1 if more is better, -1 if less is, and 0 if it may go either way.
    noise : float or None
        The scatter of one judgement, in units of utility: sigma in Assumption 3.3.
    notes : tuple of str
        Where the data gave little or contrary evidence.
    problem_id : str
        What the items that were judged came from, or "" if the utility is for any items.
    """

    kind: ClassVar[str]

    feature_names: tuple[str, ...]
    monotone: tuple[int, ...]
    noise: float | None
    notes: tuple[str, ...]
    problem_id: str = field(default="", kw_only=True, metadata=HIDDEN)

    def utility(self, features: ArrayLike) -> Any:
        """Score each row of features. A feature that is infinitely bad gives -inf.

        Parameters
        ----------
        features : array_like, data frame or mapping
            One row of features, or several. Named columns are matched by name.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> costs = LinearUtility.of_costs({"time": 1, "price": 10})
        >>> costs.utility({"price": 0.5, "time": 2})
        -7.0
        """
        return self._apply(self._evaluate, features)

    def probability(self, first: ArrayLike, second: ArrayLike) -> Any:
        """Give the chance that the rater prefers one item to another.

        Parameters
        ----------
        first, second : array_like, data frame or mapping
            The features of the two, or of several pairs as rows.

        Returns
        -------
        float or ndarray
            The chance that `first` is preferred.
        """
        return special.ndtr(self._score(first, second))

    def log_loss(self, preferred: ArrayLike, other: ArrayLike) -> float:
        """Measure how well the utility predicts some choices.

        Parameters
        ----------
        preferred, other : array_like, data frame or mapping
            The features of the chosen and the other item, a row for each choice.

        Returns
        -------
        float
            The mean negative log probability of the choices. Guessing scores 0.693.
        """
        return -float(np.mean(special.log_ndtr(self._score(preferred, other))))

    def save(self, path: FilePath) -> None:
        """Write the utility as versioned JSON, which `load` reads.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only if it is of the same kind.
        """
        _FORMAT.save(path, self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """The document that `save` writes, as values that JSON can hold.

        Returns
        -------
        dict
        """
        document = _FORMAT.document({"kind": self.kind, **super().to_dict()})
        # A stored study knows its utility by this document, so one without an id must not change.
        return document | ({"problem_id": self.problem_id} if self.problem_id else {"version": 1})

    def _evaluate(self, rows: Floats) -> Floats:
        raise NotImplementedError

    @classmethod
    def _read_fields(cls, saved: dict[str, Any], count: int) -> dict[str, Any]:
        """The fields that a subclass adds, from their saved form."""
        raise NotImplementedError

    def _apply(self, function: Any, features: ArrayLike) -> Any:
        rows = checks.array(
            "features", by_name("features", features, self.feature_names), infinite=True
        )
        count = len(self.feature_names)
        if count == 1 and rows.ndim < 2:
            rows = rows[..., None]
        if rows.shape[-1:] != (count,):
            raise ValueError(
                f"features must have {count} columns ({', '.join(self.feature_names)}),"
                f" not shape {rows.shape}"
            )
        with np.errstate(invalid="ignore"):
            values = function(rows.reshape(-1, count))
        values = np.where(np.isnan(values), -np.inf, values).reshape(rows.shape[:-1])
        return values if values.ndim else float(values)

    def _score(self, first: ArrayLike, second: ArrayLike) -> Any:
        if self.noise is None:
            raise ValueError("this utility has no rating noise, so it gives no probabilities")
        return (self.utility(first) - self.utility(second)) / (np.sqrt(2) * self.noise)

    def _describe(self, heading: str, columns: dict[str, Floats], *more: str) -> str:
        rows = zip(
            self.feature_names,
            (_DIRECTIONS[sign] for sign in self.monotone),
            *([f"{value:.4g}" for value in column] for column in columns.values()),
            strict=True,
        )
        return paragraphs(heading, text_table(["feature", "", *columns], rows), *more, *self.notes)


@dataclass(frozen=True, repr=False, eq=False)
class LinearUtility(Utility):
    """A weighted sum of the features, each negated if less is better (3.26).

    Attributes
    ----------
    weights : ndarray
        The weight of each feature, in its own units.
    """

    kind: ClassVar[str] = "linear"

    weights: Floats

    @classmethod
    def of_costs(cls, weights: dict[str, float], noise: float | None = None) -> Self:
        """Make the utility that is minus a weighted sum of costs.

        Parameters
        ----------
        weights : dict of str to float
            The positive weight of each feature, of which less is better.
        noise : float, optional
            The scatter of one judgement, which probabilities need.

        Returns
        -------
        LinearUtility
        """
        values = np.array([checks.positive(name, weight) for name, weight in weights.items()])
        return cls(tuple(weights), (-1,) * len(weights), noise, (), values)

    def _evaluate(self, rows: Floats) -> Floats:
        return rows @ (orientation(self.monotone) * self.weights)

    @classmethod
    def _read_fields(cls, saved: dict[str, Any], count: int) -> dict[str, Any]:
        return {"weights": vector("weights", saved["weights"], count)}

    def __str__(self) -> str:
        return self._describe("A linear utility.", {"weight": self.weights})


@dataclass(frozen=True, repr=False, eq=False)
class BayesUtility(LinearUtility, Tabular):
    """A linear utility that was learned from comparisons, with its uncertainty.

    `to_frame()` has each feature's `weight`, and the ends `low` and `high` of its interval.

    Attributes
    ----------
    feature_names, monotone, noise, notes, problem_id
        As in `Utility`.
    weights : ndarray
        The weights of the features in their own units: `shares` over `scales`, normalised again.
    intervals : ndarray
        A 95% interval for each weight.
    shares : ndarray
        The posterior mean of the weights of the scaled features, on which the prior lies.
    scales : ndarray
        What each feature was divided by.
    concentration : ndarray
        The parameters of the Dirichlet prior.
    convergence : Convergence
        Whether the sampler's chains can be trusted.
    posterior : ArviZ data or None
        The draws of "weights", "shares" and "noise". They are not saved, so None after loading.
    """

    kind: ClassVar[str] = "bayes"

    intervals: Floats
    shares: Floats
    scales: Floats
    concentration: Floats
    convergence: Convergence
    posterior: Any = field(default=None, metadata=HIDDEN)

    def _columns(self) -> dict[str, Any]:
        low, high = self.intervals.T
        columns = {"weight": self.weights, "low": low, "high": high}
        return {
            key: dict(zip(self.feature_names, column, strict=True))
            for key, column in columns.items()
        }

    @classmethod
    def _read_fields(cls, saved: dict[str, Any], count: int) -> dict[str, Any]:
        vectors = ("weights", "shares", "scales", "concentration")
        return {
            **{name: vector(name, saved[name], count) for name in vectors},
            "intervals": matrix("intervals", saved["intervals"], count, 2),
            "convergence": Convergence(**saved["convergence"]),
        }

    def __str__(self) -> str:
        low, high = self.intervals.T
        columns = {"weight": self.weights, "95% from": low, "to": high, "share": self.shares}
        heading = "A linear utility, at the posterior mean of the shares."
        return self._describe(heading, columns, str(self.convergence))

    def plot(self, ax: Any = None) -> Any:
        """Draw each feature's posterior share against its prior, as in Figure 3.2.

        Parameters
        ----------
        ax : array of matplotlib axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        array of matplotlib axes
        """
        if self.posterior is None:
            raise ValueError("the posterior draws are not saved with a utility; fit it again")
        shares = np.abs(self.posterior["posterior"]["shares"].values)
        draws = shares.reshape(-1, len(self.feature_names))
        return drawing.prior_and_posterior(self.feature_names, draws, self.concentration, ax)


@dataclass(frozen=True, repr=False, eq=False)
class GPUtility(Utility):
    """A smooth utility that is proven to be monotone in the features that should be.

    It is the estimate (3.10), `level + coefficients . z + (1 - a) correction(z)`. Here z is the
    features scaled to the unit box, reversed where less is better, and bent. Beyond the bounds it
    goes on linearly in the monotone features and is flat in the free ones.

    Attributes
    ----------
    feature_names, monotone, noise, notes, problem_id
        As in `Utility`.
    bounds : ndarray
        (low, high) for each feature, which become the unit box.
    bends : ndarray
        How far each feature's scale is bent, in the basis (3.8).
    level, coefficients : float, ndarray
        The linear part.
    correction : callable
        The Gaussian process's departure from the linear part.
    amplitude : float
        The size of its kernel.
    a : float
        The share of the correction that is given up to keep the utility monotone.
    least_slopes : ndarray
        The least gain in utility per unit of each monotone feature, which holds everywhere.
    """

    kind: ClassVar[str] = "gp"

    bounds: Floats
    bends: Floats
    level: float
    coefficients: Floats
    a: float
    least_slopes: Floats
    amplitude: float
    correction: Expansion

    def unconstrained(self, features: ArrayLike) -> Any:
        """Score features by the MAP estimate (3.7) before the blend, which need not be monotone.

        Parameters
        ----------
        features : array_like, data frame or mapping
            One row of features, or several. Named columns are matched by name.

        Returns
        -------
        float or ndarray
        """
        return self._apply(lambda rows: self._blend(rows, 0.0), features)

    def _evaluate(self, rows: Floats) -> Floats:
        return self._blend(rows, self.a)

    def _blend(self, rows: Floats, a: float) -> Floats:
        scaled = Box(self.bounds, self.monotone).scale(rows)
        inside = scaled.clip(0, 1)
        bent = bend(inside, self.bends)
        linear = (bent + np.where(self.monotone, scaled - inside, 0)) @ self.coefficients
        return self.level + linear + (1 - a) * self.correction(bent)

    def _shown(self) -> dict[str, Any]:
        return super()._shown() | {"correction": asdict(self.correction)}

    @classmethod
    def _read_fields(cls, saved: dict[str, Any], count: int) -> dict[str, Any]:
        correction = saved["correction"]
        centres = matrix("centres", correction["centres"], columns=count)
        return {
            **{name: checks.real(name, saved[name]) for name in ("level", "a", "amplitude")},
            "bounds": matrix("bounds", saved["bounds"], count, 2),
            "bends": vector("bends", saved["bends"], count),
            "coefficients": vector("coefficients", saved["coefficients"], count),
            "least_slopes": vector("least_slopes", saved["least_slopes"], count, infinite=True),
            "correction": Expansion(
                centres,
                vector("coefficients", correction["coefficients"], len(centres)),
                vector("lengthscales", correction["lengthscales"], count),
            ),
        }

    def __str__(self) -> str:
        middle = self.bounds.mean(axis=1)
        ends = [np.where(np.eye(len(middle)), end, middle) for end in self.bounds.T]
        columns = {
            "from": self.bounds[:, 0],
            "to": self.bounds[:, 1],
            "change in utility": self.utility(ends[1]) - self.utility(ends[0]),
        }
        heading = f"A Gaussian-process utility, with rating noise {self.noise:.3g}."
        if any(self.monotone):
            heading += (
                " It is proven monotone as listed, and keeps"
                f" {1 - self.a:.0%} of the Gaussian process (a = {self.a:.3f})."
            )
        return self._describe(heading, columns)

    def plot(self, ax: Any = None) -> Any:
        """Draw the utility along each feature, with the others at the middle of their bounds.

        Parameters
        ----------
        ax : array of matplotlib axes, optional
            Where to draw. By default, a new figure.

        Returns
        -------
        array of matplotlib axes
        """
        return drawing.profiles(self, ax)

    def plot_contours(
        self, features: Sequence[int | str] = (0, 1), ax: Any = None, *, unconstrained: bool = False
    ) -> Any:
        """Draw contours over two features, as in Figure 3.1, with any others at their middle.

        Parameters
        ----------
        features : pair of int or str
            The two features.
        ax : matplotlib axes, optional
            Where to draw. By default, a new figure.
        unconstrained : bool
            Whether to draw the estimate before the blend.

        Returns
        -------
        matplotlib axes
        """
        names = self.feature_names
        by_key: dict[int | str, int] = {key: j for j, n in enumerate(names) for key in (j, n)}
        first, second = (by_key[checks.choice("features", f, tuple(by_key))] for f in features)
        function = self.unconstrained if unconstrained else self.utility
        return drawing.contours(self, function, first, second, ax)


def load(path: FilePath) -> Utility:
    """Read a utility that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Utility
    """
    return _FORMAT.load(path, _from_saved)


def _from_saved(saved: dict[str, Any]) -> Utility:
    kinds = {kind.kind: kind for kind in (LinearUtility, BayesUtility, GPUtility)}
    kind = kinds[checks.choice("kind", saved["kind"], tuple(kinds))]
    names = feature_names(None, saved["feature_names"], len(saved["feature_names"]))
    noise = None if saved["noise"] is None else checks.positive("noise", saved["noise"])
    monotone, notes = directions(saved["monotone"], names), tuple(map(str, saved["notes"]))
    fields = kind._read_fields(saved, len(names))
    return kind(
        names, monotone, noise, notes, problem_id=str(saved.get("problem_id", "")), **fields
    )
