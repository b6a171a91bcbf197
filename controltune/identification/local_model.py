"""A linear model at one operating point, with the uncertainty of each entry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from controltune.identification.findings import with_caution
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, text_table

if TYPE_CHECKING:
    from controltune.problems.regulation import TuningProblem


@dataclass(frozen=True, repr=False, eq=False)
class LocalModel(Result):
    """A linear model x[t+1] = A x[t] + B u[t] at one operating point, with its uncertainty.

    Attributes
    ----------
    A, B : ndarray
        The matrices, of shapes (states, states) and (states, inputs).
    A_se, B_se : ndarray
        The standard error of each of their entries.
    sample_time : float or None
        The time between samples, if it is known.
    caution : str
        Any doubt about the model, which goes into a certificate for it.
    """

    A: Floats
    B: Floats
    A_se: Floats
    B_se: Floats
    sample_time: float | None = field(default=None, kw_only=True)
    caution: str = field(default="", kw_only=True, metadata=HIDDEN)

    @classmethod
    def checked(cls, name: str, model: Any) -> LocalModel:
        """From anything that has the four matrices as attributes, or from a tuple of them.

        :meta private:
        """
        parts, sample_time = ("A", "B", "A_se", "B_se"), getattr(model, "sample_time", None)
        caution = " ".join(getattr(model, doubt, "") for doubt in ("caution", "refusal")).strip()
        if all(hasattr(model, part) for part in parts):
            model = [getattr(model, part) for part in parts]
        if not isinstance(model, tuple | list) or len(model) != len(parts):
            raise TypeError(f"{name} must have A, B, A_se and B_se, as the result of identify has")
        states = len(matrix(f"{name}.A", model[0]))
        inputs = matrix(f"{name}.B", model[1], states).shape[1]
        A, B, A_se, B_se = (
            matrix(f"{name}.{part}", value, states, columns)
            for part, value, columns in zip(parts, model, [states, inputs] * 2, strict=True)
        )
        if (A_se < 0).any() or (B_se < 0).any():
            raise ValueError(f"{name} has a negative standard error")
        if sample_time is not None:
            sample_time = checks.positive(f"{name}.sample_time", sample_time)
        return cls(A, B, A_se, B_se, sample_time=sample_time, caution=caution)

    @classmethod
    def from_joined(
        cls, values: Floats, errors: Floats, sample_time: float | None = None
    ) -> LocalModel:
        """From the matrix [A B] and its standard errors, or from stacks of them.

        :meta private:
        """
        states = [values.shape[-2]]
        parts = *np.split(values, states, axis=-1), *np.split(errors, states, axis=-1)
        return cls(*parts, sample_time=sample_time)

    def joined(self) -> tuple[Floats, Floats]:
        """The matrix [A B], and its standard errors.

        :meta private:
        """
        return np.concatenate([self.A, self.B], -1), np.concatenate([self.A_se, self.B_se], -1)

    def tuning_problem(self, **options: Any) -> TuningProblem:
        """Make a problem with A and B as its nominal plant, and their errors as its uncertainty.

        Parameters
        ----------
        **options
            The other arguments of `TuningProblem`, such as `x0`, `steps`, constraints and `index`.

        Returns
        -------
        TuningProblem
        """
        from controltune.problems.regulation import TuningProblem

        options = with_caution(self.caution, self._problem_defaults() | options)
        return TuningProblem(self.A, self.B, **options)

    def _problem_defaults(self) -> dict[str, Any]:
        from controltune.problems.uncertainty import GaussianPlants

        known = {"sample_time": self.sample_time} if self.sample_time else {}
        return {"uncertainty": GaussianPlants(self.A_se, self.B_se), **known}

    def _names(self) -> tuple[list[str], list[str]]:
        states, inputs = np.shape(self.B)
        return [f"x{i + 1}" for i in range(states)], [f"u{i + 1}" for i in range(inputs)]

    def __str__(self) -> str:
        if np.ndim(self.A) != 2:
            return super().__str__()
        states, inputs = self._names()
        values, errors = self.joined()
        rows = [
            [name, *(f"{value:.5g} ({error:.2g})" for value, error in zip(*row, strict=True))]
            for name, *row in zip(states, values, errors, strict=True)
        ]
        return "A and B (standard errors)\n" + text_table(["next", *states, *inputs], rows)


def check_signal_order(local_models: Sequence[Any]) -> None:
    """Entries are matched by position, so named signals must stand in one order."""
    for kind in ("state_names", "input_names"):
        orders = sorted(
            {tuple(getattr(model, kind)) for model in local_models if hasattr(model, kind)}
        )
        if len({frozenset(order) for order in orders}) < len(orders):
            raise ValueError(f"local_models have their {kind} in different orders: {orders}")
