"""Algorithm 4.1 as a loop of asking where to experiment and telling what was found."""

from __future__ import annotations

from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from controltune.identification.local_model import check_signal_order
from controltune.lpv.model import MAX_EXPERIMENTS, LPVModel, fit, load
from oocopula.learning.space import Space, latin_hypercube
from oocopula.learning.surfaces import Criterion
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.storage import FilePath, locked

_LONGEST_FIT = 600.0  # seconds to wait for another learner that is refitting the same file


class ActiveLearner:
    """Chooses the operating point of each next experiment from those so far (Algorithm 4.1).

    Call `ask()` for a point, run an experiment there or anywhere else, and `tell` what was found.

    Parameters
    ----------
    bounds : array_like
        (low, high) for each coordinate of the operating point.
    criterion : {"volume", "variance"}
        What makes a point the best; see `LPVModel.next_point`.
    candidates : array_like, optional
        The only points to choose among, a row each.
    initial : int, optional
        How many points are spread by a Latin hypercube first, because a few say little about how
        the plant varies. By default, four for each coordinate.
    path : str or path, optional
        A file in which each experiment is saved. A new learner carries on from it, and several
        may add to it at once.
    **options
        Passed to `fit`.

    Examples
    --------
    >>> from controltune.lpv import LocalModel
    >>> learner = ActiveLearner([(0, 1)])
    >>> for _ in range(6):
    ...     p = learner.ask()
    ...     learner.tell(p, LocalModel([[0.9 - 0.4 * p[0] ** 2]], [[1]], [[0.001]], [[0.001]]))
    >>> learner.model.predict(0.5).A.round(2)
    array([[0.8]])
    """

    def __init__(
        self,
        bounds: ArrayLike,
        *,
        criterion: Criterion = "volume",
        candidates: ArrayLike | None = None,
        initial: int | None = None,
        path: FilePath | None = None,
        **options: Any,
    ) -> None:
        self._space = Space.checked(bounds)
        self._criterion = checks.choice("criterion", criterion, get_args(Criterion))
        self._candidates, self._path, self._options = candidates, path, options
        size = self._space.size
        count = (
            4 * size if initial is None else checks.whole("initial", initial, 1, MAX_EXPERIMENTS)
        )
        self._opening = latin_hypercube(count, size)
        self._named: list[Any] = []  # the last local model that had names for its signals
        self._model: LPVModel | None = None
        if path is not None:
            if not Path(path).parent.is_dir():
                raise FileNotFoundError(f"there is no folder {Path(path).parent}")
            self._resume(Path(path))

    def __len__(self) -> int:
        """The number of experiments so far."""
        return 0 if self._model is None else len(self._model.points)

    @property
    def model(self) -> LPVModel:
        """The `LPVModel` that is fitted to the experiments so far."""
        if self._model is None:
            raise ValueError("there is no model before the first tell()")
        return self._model

    def ask(self) -> Floats:
        """Choose the operating point of the next experiment. It changes only after `tell`.

        Returns
        -------
        ndarray
        """
        if len(self) >= len(self._opening):
            return self.model.next_point(self._criterion, candidates=self._candidates)
        return self._space.nearest(self._opening[len(self)], self._candidates)

    def tell(self, point: ArrayLike, local_model: Any) -> None:
        """Add an experiment, and refit. If it is refused, nothing changes.

        Parameters
        ----------
        point : array_like
            The operating point of the experiment.
        local_model : LocalModel
            What was identified there.
        """
        if self._path is None:
            self._model = self._refitted(point, local_model)
            return
        with locked(self._path, wait=_LONGEST_FIT):
            self._resume(Path(self._path))  # another learner may have added to the file
            model = self._refitted(point, local_model)
            model.save(self._path)
        self._model = model

    def _resume(self, path: Path) -> None:
        if path.exists() and path.stat().st_size:
            model = load(path)
            if not np.array_equal(model.bounds, self._space.bounds):
                raise ValueError(f"{path} has other bounds: {model.bounds.tolist()}")
            self._model = model

    def _refitted(self, point: ArrayLike, local_model: Any) -> LPVModel:
        points, local_models = self._space.rows("point", point, inside=True), [local_model]
        if self._model is not None:
            points = np.vstack([self._model.points, points])
            local_models = [*self._model.local_models, local_model]
        named = [*self._named, local_model]
        check_signal_order(named)
        model = fit(points, local_models, bounds=self._space.bounds, **self._options)
        self._named = [m for m in named if hasattr(m, "state_names")][-1:]
        return model
