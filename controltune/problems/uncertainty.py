"""Where the plants that a controller is tested on come from: a law, a list or a function."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc.nonlinear import NonlinearPlant
from controltune.mpc.plant import Plant
from controltune.mpc.systems import is_system
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix, numbers
from oocopula.toolkit.checks import Floats

# Draws this many plants or signals, as stacks.
Draw = Callable[[int, np.random.Generator], Any]


@dataclass(frozen=True, eq=False)
class GaussianPlants:
    """Plants with independent Gaussian errors in the entries of A and B, as in (7.79) and (7.80).

    Parameters
    ----------
    A_sd, B_sd : float or array
        Standard deviations: a matrix, or one number for every entry.
    relative : float
        A further error, whose deviation is this proportion of each entry.

    Examples
    --------
    >>> GaussianPlants(relative=0.05)
    GaussianPlants(A_sd=0.0, B_sd=0.0, relative=0.05)
    """

    A_sd: ArrayLike = 0.0
    B_sd: ArrayLike = 0.0
    relative: float = 0.0


@dataclass(frozen=True, eq=False)
class VariedParameters:
    """Plants whose physical parameters each vary uniformly, and scale entries of A and B together.

    Parameters
    ----------
    parameters : list of mappings
        Each has the `share` by which it may be larger or smaller, and `A_powers`, `B_powers` or
        both: the power to which it appears in each entry. It may also have a `name`.

    Examples
    --------
    A mass that varies by 20% divides the second row of a spring's A and B:

    >>> mass = {"share": 0.2, "A_powers": [[0, 0], [-1, -1]], "B_powers": [0, -1]}
    >>> len(VariedParameters([mass]).parameters)
    1
    """

    parameters: Sequence[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class VariedPlants:
    """Plants whose gains, time constants and dead times differ from the model's, each uniformly.

    Every channel from an input to an output varies on its own. Each argument is one number, or one
    for each channel. In a state space, each input has one gain and one dead time.

    Parameters
    ----------
    gain, time_constant, dead_time : float or array
        The share by which each may be larger or smaller, such as 0.15. All the time constants of a
        channel vary together, and only in a continuous transfer function.
    extra_dead_time : float or array
        A further dead time, from 0 up to this, in the plant's time units.
    bias : float or array
        A constant on each input, of up to this size either way.

    Examples
    --------
    >>> VariedPlants(gain=0.15, time_constant=0.15, extra_dead_time=1).gain
    0.15
    """

    gain: ArrayLike = 0.0
    time_constant: ArrayLike = 0.0
    dead_time: ArrayLike = 0.0
    extra_dead_time: ArrayLike = 0.0
    bias: ArrayLike = 0.0


Law = GaussianPlants | VariedParameters | VariedPlants
UncertaintyLike = Law | Iterable[Any] | Callable[[np.random.Generator], Any]


class PlantForm(ABC):
    """How a problem holds its plants: as a named tuple of stacks, with an entry for each plant.

    Attributes
    ----------
    nominal
        The model, as a stack of one.
    """

    nominal: Any

    @abstractmethod
    def stack(self, plants: Mapping[str, Any]) -> Any:
        """A user's plants, by what an error should call them."""

    @abstractmethod
    def law(self, law: Law) -> Draw:
        """What draws plants about the model by this law."""

    @abstractmethod
    def identify(self, sampler: Sampler) -> dict[str, Any]:
        """What identifies a sampler of this form in a study."""


class Sampler:
    """Draws independent plants from any `uncertainty`, in a problem's `form`.

    Attributes
    ----------
    description : str
        It completes "on 90% of ...".
    draw : callable
    listed : stack or None
        A list is drawn from with replacement, so a certificate is about it and nothing wider.
    function : callable or None
    """

    def __init__(self, uncertainty: UncertaintyLike, form: PlantForm) -> None:
        self.form = form
        self.listed: Any = None
        self.function: Any = None
        is_one_plant = isinstance(uncertainty, Plant | NonlinearPlant) or is_system(uncertainty)
        if isinstance(uncertainty, Law):
            self.draw = form.law(uncertainty)
            is_gaussian = isinstance(uncertainty, GaussianPlants)
            source = "Gaussian uncertainty" if is_gaussian else "stated variation"
            self.description = f"plants drawn from the {source}"
        elif isinstance(uncertainty, Iterable) and not (
            is_one_plant or isinstance(uncertainty, str | Mapping)
        ):
            plants = {f"plant {k}": plant for k, plant in enumerate(uncertainty, 1)}
            if not plants:
                raise ValueError("uncertainty is an empty list of plants")
            self.listed, self.draw = form.stack(plants), self._from_list
            self.description = f"the plants in the list of {len(plants):,}"
        elif callable(uncertainty) and not is_one_plant:
            self.function, self.draw = uncertainty, self._from_function
            self.description = "plants drawn by the sampler"
            check_repeatable("the sampler", self)
        else:
            raise TypeError(
                "uncertainty must be a law such as VariedPlants or GaussianPlants, a list of"
                " plants, or a function that draws a plant from a NumPy generator, not"
                f" {type(uncertainty).__name__}"
            )

    def __call__(self, size: int, rng: np.random.Generator) -> Any:
        return self.draw(size, rng)

    def nominal(self, size: int) -> Any:
        """Copies of the model."""
        return _rows(self.form.nominal, np.zeros(size, int))

    def examples(self) -> Any:
        """The whole list, or else some draws that are always the same."""
        return self.listed or self(16, np.random.default_rng(0))

    def to_dict(self) -> dict[str, Any]:
        """What identifies the uncertainty in a study. A function is known by what it draws."""
        return self.form.identify(self)

    def _from_list(self, size: int, rng: np.random.Generator) -> Any:
        return _rows(self.listed, rng.integers(len(self.listed[0]), size=size))

    def _from_function(self, size: int, rng: np.random.Generator) -> Any:
        drawn = {f"the sampled plant {k + 1}": self.function(rng) for k in range(size)}
        return self.form.stack(drawn)


def _rows(stacks: Any, rows: Any) -> Any:
    return stacks._make(stack[rows] for stack in stacks)


def check_repeatable(name: str, draw: Draw) -> None:
    """A function with a generator of its own would hand each worker process the same draws."""
    first, again = (draw(2, np.random.default_rng(0)) for _ in range(2))
    pairs = [(a, b) for a, b in zip(first, again, strict=True) if a.dtype != object]
    if not all(np.array_equal(a, b, equal_nan=True) for a, b in pairs):
        raise ValueError(
            f"{name} must take all its randomness from the generator it is given, but it gave"
            " different draws from the same seed"
        )


def entry_law(law: GaussianPlants | VariedParameters, nominal: tuple[Floats, Floats]) -> Draw:
    """What draws stacks of A and B by a law on the entries of the `nominal` ones."""
    return _Gaussian(law, nominal) if isinstance(law, GaussianPlants) else _Parameters(law, nominal)


class _Gaussian:
    def __init__(self, law: GaussianPlants, nominal: tuple[Floats, Floats]) -> None:
        relative = checks.real("relative (a proportion, such as 0.05)", law.relative, 0, 1)
        self.means, self.deviations = nominal, []
        for name, mean in zip(("A_sd", "B_sd"), self.means, strict=True):
            deviation = numbers(name, getattr(law, name))
            if deviation.ndim:
                deviation = matrix(name, deviation, *mean.shape)
            if np.any(deviation < 0):
                raise ValueError(f"{name} holds standard deviations, so must not be negative")
            self.deviations.append(np.hypot(deviation, relative * mean))
        if not any(deviation.any() for deviation in self.deviations):
            raise ValueError("the uncertainty is zero; give A_sd, B_sd or relative")

    def __call__(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        A, B = (
            mean + deviation * rng.standard_normal((size, *mean.shape))
            for mean, deviation in zip(self.means, self.deviations, strict=True)
        )
        return A, B

    def to_dict(self) -> dict[str, Any]:
        return dict(zip(("A_sd", "B_sd"), self.deviations, strict=True))


class _Parameters:
    def __init__(self, law: VariedParameters, nominal: tuple[Floats, Floats]) -> None:
        keys, given = {"name", "share", "A_powers", "B_powers"}, law.parameters
        if not given or not all(
            isinstance(one, Mapping) and "share" in one and one.keys() <= keys for one in given
        ):
            raise ValueError(
                "each parameter needs a share, and may have A_powers, B_powers and a name"
            )
        self.nominal = nominal
        self.shares = np.array(
            [checks.fraction("a parameter's share", one["share"]) for one in given]
        )
        self.powers = [
            np.array([matrix(name, one.get(name, 0 * mean), *mean.shape) for one in given])
            for name, mean in zip(("A_powers", "B_powers"), nominal, strict=True)
        ]

    def __call__(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        logs = np.log1p(self.shares * rng.uniform(-1, 1, (size, len(self.shares))))
        A, B = (
            mean * np.exp(np.einsum("kp,pij->kij", logs, powers))
            for mean, powers in zip(self.nominal, self.powers, strict=True)
        )
        return A, B

    def to_dict(self) -> dict[str, Any]:
        return {"shares": self.shares, "powers": self.powers}
