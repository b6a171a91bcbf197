"""The GPR-LPV model of section 4.2: a Gaussian process for each entry of A and B."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from controltune.identification import transfer_model
from controltune.identification.local_model import LocalModel, check_signal_order
from controltune.lpv import drawing
from controltune.lpv.space import Space, spread_points
from controltune.numerics.arrays import matrix, positive_vector
from oocopula.learning.gaussian_process import Kernel, Regression, blocks, fit_regression
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.results import HIDDEN, Result, paragraphs
from oocopula.toolkit.storage import FilePath, Format, parse_json

Criterion = Literal["variance", "volume"]

MAX_EXPERIMENTS = 2000
_FORMAT = Format("controltune LPV model", version=1)
_HYPERPARAMETERS = ("lengthscales", "amplitude", "level", "level_sd")


@dataclass(frozen=True, repr=False, eq=False)
class LPVModel(Result):
    """A linear parameter-varying model: A(p) and B(p) over a box of operating points p.

    Attributes
    ----------
    bounds : ndarray
        (low, high) for each coordinate of p.
    points : ndarray
        The operating point of each experiment, a row each.
    local_models : tuple of LocalModel
        What each experiment found.
    entries : tuple
        A Gaussian process, over the unit box, for each entry of the matrix [A B], row by row.
    """

    space: Space = field(metadata=HIDDEN)
    points: Floats
    local_models: tuple[LocalModel, ...]
    entries: tuple[Regression, ...]

    @property
    def bounds(self) -> Floats:
        """(low, high) for each coordinate of the operating point."""
        return np.column_stack([self.space.low, self.space.high])

    def predict(self, point: ArrayLike) -> LocalModel:
        """Estimate A and B at an operating point.

        Parameters
        ----------
        point : array_like
            An operating point, or several as rows.

        Returns
        -------
        LocalModel
            The posterior means and standard deviations. For rows of points, each matrix gains a
            first axis.
        """
        rows = self.space.rows("point", point)
        states = len(self.local_models[0].A)
        shape = (states, -1) if len(rows) == 1 and np.ndim(point) < 2 else (len(rows), states, -1)
        means, variances = (part.reshape(shape) for part in self._posterior(rows))
        local = LocalModel.from_joined(means, np.sqrt(variances), self.local_models[0].sample_time)
        return replace(local, caution=_caution(self.local_models))

    def uncertainty(self, point: ArrayLike) -> Any:
        """Sum the variances of all entries of A and B, which is the criterion (4.12).

        Parameters
        ----------
        point : array_like
            An operating point, or several as rows.

        Returns
        -------
        float or ndarray
        """
        local = self.predict(point)
        return np.sum(local.joined()[1] ** 2, axis=(-2, -1))

    def uncertainty_volume(self) -> float:
        """Integrate `uncertainty` over the box, by quasi-Monte Carlo.

        Returns
        -------
        float
        """
        mean = self._total_variance(spread_points(2048, self.space.size)).mean()
        return float(mean * self.space.spans.prod())

    def next_point(
        self, criterion: Criterion = "variance", *, candidates: ArrayLike | None = None
    ) -> Floats:
        """Choose where to experiment next.

        Parameters
        ----------
        criterion : {"variance", "volume"}
            "variance" is the point of greatest uncertainty (4.11). "volume" is the point at which
            an experiment would most reduce `uncertainty_volume`, by Lemma 4.1, if its standard
            errors were like those of the experiments near it.
        candidates : array_like, optional
            The only points to choose among, a row each. By default, the whole box.

        Returns
        -------
        ndarray
        """
        checks.choice("criterion", criterion, get_args(Criterion))
        score = self._total_variance if criterion == "variance" else self._volume_reduction
        return self.space.best(score, candidates)

    def add(self, point: ArrayLike, local_model: Any) -> LPVModel:
        """Add an experiment without changing the hyperparameters, as in Lemma 4.1.

        Parameters
        ----------
        point : array_like
            The operating point of the experiment.
        local_model : LocalModel
            What was identified there.

        Returns
        -------
        LPVModel
            A new model.
        """
        points = np.vstack([self.points, self.space.rows("point", point, inside=True)])
        experiments = _Experiments(self.space, points, [*self.local_models, local_model])
        return experiments.model(
            replace(entry, points=unit, values=values, standard_errors=errors)
            for entry, (unit, values, errors) in zip(self.entries, experiments.data, strict=True)
        )

    def save(self, path: FilePath) -> None:
        """Write the model as versioned JSON, which `lpv.load` reads.

        Parameters
        ----------
        path : str or path
            The file. An existing one is replaced only if it is of the same kind.
        """
        _FORMAT.save(path, self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """Give what `save` writes.

        Returns
        -------
        dict
        """
        entries = [{name: getattr(e, name) for name in _HYPERPARAMETERS} for e in self.entries]
        cautions = [model.caution for model in self.local_models]
        return _FORMAT.document(
            {
                "bounds": self.bounds,
                "points": self.points,
                "local_models": self.local_models,
                "kernel": self.entries[0].kernel,
                "entries": entries,
                **({"cautions": cautions} if any(cautions) else {}),
            }
        )

    def plot(
        self,
        entry: tuple[str, int, int] | None = None,
        ax: Any = None,
        *,
        labels: Sequence[str] | None = None,
    ) -> Any:
        """Draw a surface over the first two coordinates, with any others at their middle.

        Parameters
        ----------
        entry : (str, int, int), optional
            An entry such as ("A", 0, 1), to draw with its 95% band. By default, `uncertainty`.
        ax : matplotlib axes, optional
            Where to draw. For two or more coordinates, they must be three-dimensional.
        labels : sequence of str, optional
            The names of the coordinates.

        Returns
        -------
        matplotlib axes
        """
        return drawing.surface(self, entry, ax, labels)

    def __str__(self) -> str:
        states, inputs = self.local_models[0].B.shape
        box = " x ".join(f"[{low:g}, {high:g}]" for low, high in self.bounds)
        return paragraphs(
            f"An LPV model with {states} state(s) and {inputs} input(s) over {box}, from"
            f" {len(self.points)} experiment(s). Its uncertainty volume is"
            f" {self.uncertainty_volume():.4g}."
        )

    def _posterior(self, points: Floats) -> Floats:
        """Means and variances, as an array (2, points, entries)."""
        unit = self.space.to_unit(points)
        return np.stack([entry.predict(unit) for entry in self.entries], axis=-1)

    def _total_variance(self, unit: Floats) -> Floats:
        return np.sum([entry.predict(unit)[1] for entry in self.entries], axis=0)

    def _volume_reduction(self, unit: Floats) -> Floats:
        nodes = spread_points(256 if self.space.size < 3 else 512, self.space.size)
        reductions = []
        for block in blocks(unit, len(nodes)):
            nearness = 1 / (cdist(block, self.entries[0].points, "sqeuclidean") + 1e-4) ** 2
            nearness /= nearness.sum(axis=1, keepdims=True)
            by_entry = [
                entry.variance_reduction(nodes, block, nearness @ entry.standard_errors).mean(0)
                for entry in self.entries
            ]
            reductions.append(np.sum(by_entry, axis=0))
        return np.concatenate(reductions)


def fit(
    points: ArrayLike,
    local_models: Sequence[Any],
    *,
    bounds: ArrayLike,
    kernel: Kernel = "matern",
    lengthscales: ArrayLike | None = None,
    amplitudes: ArrayLike | None = None,
) -> LPVModel:
    """Fit A(p) and B(p) over a box of operating points p, from local models at some of them.

    Each entry gets a Gaussian process, whose observation noise is the local standard error (4.10)
    and whose hyperparameters are chosen from the data unless you give them.

    Parameters
    ----------
    points : array_like
        The operating point of each local model, a row each.
    local_models : sequence
        Results of `identify`, or anything else with `A`, `B`, `A_se` and `B_se`.
    bounds : array_like
        (low, high) for each coordinate.
    kernel : {"matern", "squared-exponential"}
        The intervals of the Matern 5/2 kernel stay honest on plants with sharp bends. The thesis
        uses the other.
    lengthscales : array_like, optional
        The kernel's lengthscales, in the coordinates' units.
    amplitudes : array_like, optional
        The kernel's amplitudes, as one number or shaped like [A B].

    Returns
    -------
    LPVModel

    Examples
    --------
    >>> models = [LocalModel([[a]], [[1.0]], [[0.001]], [[0.001]]) for a in (0.5, 0.6, 0.7, 0.8)]
    >>> fit([0, 1, 2, 3], models, bounds=[(0, 3)]).predict(1.5).A.round(2)
    array([[0.65]])
    """
    checks.choice("kernel", kernel, get_args(Kernel))
    space = Space.checked(bounds)
    experiments = _Experiments(space, points, local_models)
    count = len(experiments.data)
    lengths = None
    if lengthscales is not None:
        lengths = positive_vector("lengthscales", lengthscales, space.size) / space.spans
    sizes: Any = [None] * count
    if amplitudes is not None:
        given = checks.array("amplitudes", amplitudes)  # one number, or shaped like [A B]
        sizes = positive_vector("amplitudes", given.ravel() if given.ndim else given, count)
    if caution := _caution(experiments.local_models):
        warnings.warn(caution, stacklevel=2)
    entries = []
    with progress_bar("Fitting", count, unit="entry") as bar:
        for data, size in zip(experiments.data, sizes, strict=True):
            entries.append(
                fit_regression(*data, kernel=kernel, lengthscales=lengths, amplitude=size)
            )
            bar.update()
    return experiments.model(entries)


def load(path: FilePath) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    LPVModel or TransferModel
    """
    try:
        kind = parse_json(Path(path).read_bytes())["format"]
    except (ValueError, TypeError, KeyError):
        kind = None  # the last line says what is wrong with the file
    if kind == transfer_model.FORMAT.name:
        return transfer_model.FORMAT.load(path, transfer_model.from_saved)
    return _FORMAT.load(path, _from_saved)


def _caution(local_models: Sequence[LocalModel]) -> str:
    cautions = [model.caution for model in local_models if model.caution]
    return f"In {len(cautions)} local model(s): {cautions[0]}" if cautions else ""


def _from_saved(saved: dict[str, Any]) -> LPVModel:
    space = Space.checked(saved["bounds"])
    cautions = saved.get("cautions", [""] * len(saved["local_models"]))
    local_models = [
        LocalModel(**fields, caution=caution)
        for fields, caution in zip(saved["local_models"], cautions, strict=True)
    ]
    experiments = _Experiments(space, matrix("points", saved["points"]), local_models)
    kernel = checks.choice("kernel", saved["kernel"], get_args(Kernel))
    return experiments.model(
        Regression(
            *data,
            kernel,
            positive_vector("lengthscales", entry["lengthscales"], space.size),
            checks.positive("amplitude", entry["amplitude"]),
            checks.real("level", entry["level"]),
            checks.positive("level_sd", entry["level_sd"]),
        )
        for data, entry in zip(experiments.data, saved["entries"], strict=True)
    )


class _Experiments:
    """Checked points and local models, and from them each entry's training `data`."""

    def __init__(self, space: Space, points: ArrayLike, local_models: Sequence[Any]) -> None:
        self.space = space
        self.points = space.rows("points", points, inside=True).copy()
        if len(self.points) != len(local_models):
            raise ValueError(
                f"there are {len(self.points)} points but {len(local_models)} local_models"
            )
        checks.whole("the number of local_models", len(local_models), 1, MAX_EXPERIMENTS)
        self.local_models = tuple(
            LocalModel.checked(f"local_models[{i}]", model) for i, model in enumerate(local_models)
        )
        if len(shapes := {model.B.shape for model in self.local_models}) > 1:
            raise ValueError(f"local_models differ in (states, inputs): {sorted(shapes)}")
        check_signal_order(local_models)
        times = [model.sample_time for model in self.local_models if model.sample_time]
        if times and max(times) > 1.05 * min(times):
            raise ValueError(f"local_models differ in sample time: {min(times):g}, {max(times):g}")
        joined = np.array([model.joined() for model in self.local_models])
        unit = space.to_unit(self.points)
        by_entry = joined.reshape(len(unit), 2, -1).T.copy()
        self.data = [(unit, values, errors) for values, errors in by_entry]

    def model(self, entries: Iterable[Regression]) -> LPVModel:
        return LPVModel(self.space, self.points, self.local_models, tuple(entries))
