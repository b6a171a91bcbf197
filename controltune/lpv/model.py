"""The GPR-LPV model of section 4.2: a Gaussian process for each entry of A and B."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.identification import transfer_model
from controltune.identification.local_model import LocalModel, check_signal_order
from controltune.lpv import drawing
from oocopula.learning.gaussian_process import Kernel, Regression
from oocopula.learning.space import Space
from oocopula.learning.surfaces import Criterion, Measurements, Surfaces
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, paragraphs
from oocopula.toolkit.storage import FilePath, Format, parse_json

MAX_EXPERIMENTS = 2000
_FORMAT = Format("controltune LPV model", version=1)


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

    points: Floats
    local_models: tuple[LocalModel, ...]
    surfaces: Surfaces = field(metadata=HIDDEN)

    @property
    def bounds(self) -> Floats:
        """(low, high) for each coordinate of the operating point."""
        return self.surfaces.space.bounds

    @property
    def entries(self) -> tuple[Regression, ...]:
        """A Gaussian process, over the unit box, for each entry of [A B], row by row."""
        return self.surfaces.processes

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
        rows = self.surfaces.space.rows("point", point)
        states = len(self.local_models[0].A)
        shape = (states, -1) if len(rows) == 1 and np.ndim(point) < 2 else (len(rows), states, -1)
        means, variances = (part.reshape(shape) for part in self.surfaces.predict(rows))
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
        return self.surfaces.volume()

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
        return self.surfaces.next_point(criterion, candidates)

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
        old = self.surfaces
        points = np.vstack([self.points, old.space.rows("point", point, inside=True)])
        data, local_models = _measurements(old.space, points, [*self.local_models, local_model])
        return LPVModel(points, local_models, old.restored(data, old.kernel, old.hyperparameters))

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
        cautions = [model.caution for model in self.local_models]
        return _FORMAT.document(
            {
                "bounds": self.bounds,
                "points": self.points,
                "local_models": self.local_models,
                "kernel": self.surfaces.kernel,
                "entries": self.surfaces.hyperparameters,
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
    data, checked = _measurements(Space.checked(bounds), points, local_models)
    if caution := _caution(checked):
        warnings.warn(caution, stacklevel=2)
    return LPVModel(data.points, checked, Surfaces.fit(data, kernel, lengthscales, amplitudes))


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
    cautions = saved.get("cautions", [""] * len(saved["local_models"]))
    local_models = [
        LocalModel(**fields, caution=caution)
        for fields, caution in zip(saved["local_models"], cautions, strict=True)
    ]
    space, points = Space.checked(saved["bounds"]), matrix("points", saved["points"])
    data, checked = _measurements(space, points, local_models)
    return LPVModel(points, checked, Surfaces.restored(data, saved["kernel"], saved["entries"]))


def _measurements(
    space: Space, points: ArrayLike, local_models: Sequence[Any]
) -> tuple[Measurements, tuple[LocalModel, ...]]:
    """The entries of each local model's [A B] at its point, and those models, checked."""
    rows = space.rows("points", points, inside=True).copy()
    if len(rows) != len(local_models):
        raise ValueError(f"there are {len(rows)} points but {len(local_models)} local_models")
    checks.whole("the number of local_models", len(local_models), 1, MAX_EXPERIMENTS)
    checked = tuple(
        LocalModel.checked(f"local_models[{i}]", model) for i, model in enumerate(local_models)
    )
    if len(shapes := {model.B.shape for model in checked}) > 1:
        raise ValueError(f"local_models differ in (states, inputs): {sorted(shapes)}")
    check_signal_order(local_models)
    times = [model.sample_time for model in checked if model.sample_time]
    if times and max(times) > 1.05 * min(times):
        raise ValueError(f"local_models differ in sample time: {min(times):g}, {max(times):g}")
    joined = np.reshape([model.joined() for model in checked], (len(rows), 2, -1))
    return Measurements(space, rows, joined[:, 0], joined[:, 1]), checked
