"""Several quantities over a box, each a Gaussian process, and where to measure them next."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from oocopula.learning.gaussian_process import Kernel, Regression, blocks, fit_regression
from oocopula.learning.space import Space, spread_points
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import positive_vector
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.threads import one_blas_thread

Criterion = Literal["variance", "volume"]


class Measurements(NamedTuple):
    """A row for each point, with each quantity's value and standard error there."""

    space: Space
    points: Floats
    values: Floats
    errors: Floats

    def by_quantity(self) -> list[tuple[Floats, Floats, Floats]]:
        """The points in the unit box, the values and the errors of each quantity."""
        unit, columns = (
            self.space.to_unit(self.points),
            (self.values.T.copy(), self.errors.T.copy()),
        )
        return [(unit, values, errors) for values, errors in zip(*columns, strict=True)]


@dataclass(frozen=True, eq=False)
class Surfaces:
    """A Gaussian process for each quantity, over the unit box that is the image of `space`.

    :meta private:
    """

    space: Space
    processes: tuple[Regression, ...]

    @classmethod
    @one_blas_thread
    def fit(
        cls,
        data: Measurements,
        kernel: Kernel,
        lengthscales: ArrayLike | None,
        amplitudes: ArrayLike | None,
    ) -> Surfaces:
        """Choose the hyperparameters that are not given. Lengthscales are in the space's units."""
        checks.choice("kernel", kernel, get_args(Kernel))
        space, count = data.space, data.values.shape[1]
        lengths = None
        if lengthscales is not None:
            lengths = positive_vector("lengthscales", lengthscales, space.size) / space.spans
        sizes: Any = [None] * count
        if amplitudes is not None:
            given = checks.array("amplitudes", amplitudes)
            sizes = positive_vector("amplitudes", given.ravel() if given.ndim else given, count)
        processes = []
        with progress_bar("Fitting", count, unit="entry") as bar:
            for one, size in zip(data.by_quantity(), sizes, strict=True):
                processes.append(
                    fit_regression(*one, kernel=kernel, lengthscales=lengths, amplitude=size)
                )
                bar.update()
        return cls(space, tuple(processes))

    @classmethod
    def restored(
        cls, data: Measurements, kernel: Kernel, hyperparameters: Sequence[Mapping[str, Any]]
    ) -> Surfaces:
        """From the `hyperparameters` of an earlier fit."""
        processes = (
            Regression(
                *one,
                checks.choice("kernel", kernel, get_args(Kernel)),
                positive_vector("lengthscales", saved["lengthscales"], data.space.size),
                checks.positive("amplitude", saved["amplitude"]),
                checks.real("level", saved["level"]),
                checks.positive("level_sd", saved["level_sd"]),
            )
            for one, saved in zip(data.by_quantity(), hyperparameters, strict=True)
        )
        return cls(data.space, tuple(processes))

    @property
    def kernel(self) -> Kernel:
        return self.processes[0].kernel

    @property
    def hyperparameters(self) -> list[dict[str, Any]]:
        names = ("lengthscales", "amplitude", "level", "level_sd")
        return [{name: getattr(process, name) for name in names} for process in self.processes]

    def predict(self, points: Floats) -> Floats:
        """Means and variances, as an array (2, points, quantities)."""
        unit = self.space.to_unit(points)
        return np.stack([process.predict(unit) for process in self.processes], axis=-1)

    def volume(self) -> float:
        """The sum of the variances, integrated over the box by quasi-Monte Carlo."""
        mean = self._total_variance(spread_points(2048, self.space.size)).mean()
        return float(mean * self.space.spans.prod())

    def next_point(self, criterion: Criterion, candidates: ArrayLike | None) -> Floats:
        """Where the sum of the variances is greatest, or a measurement would most cut `volume`."""
        checks.choice("criterion", criterion, get_args(Criterion))
        score = self._total_variance if criterion == "variance" else self._volume_reduction
        return self.space.best(score, candidates)

    def _total_variance(self, unit: Floats) -> Floats:
        return np.sum([process.predict(unit)[1] for process in self.processes], axis=0)

    def _volume_reduction(self, unit: Floats) -> Floats:
        """If the new standard errors were like those of the measurements nearby."""
        nodes = spread_points(256 if self.space.size < 3 else 512, self.space.size)
        reductions = []
        for block in blocks(unit, len(nodes)):
            nearness = 1 / (cdist(block, self.processes[0].points, "sqeuclidean") + 1e-4) ** 2
            nearness /= nearness.sum(axis=1, keepdims=True)
            each = [
                one.variance_reduction(nodes, block, nearness @ one.standard_errors).mean(0)
                for one in self.processes
            ]
            reductions.append(np.sum(each, axis=0))
        return np.concatenate(reductions)
