"""A linear plant with dead times, known by its inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc.systems import is_system, stated_continuous
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import Integers, matrix, numbers, vector
from oocopula.toolkit.checks import Floats

# The most states that a plant may have, with or without those of its dead times.
MAX_ORDER = 1000


class Realisation(NamedTuple):
    """A state-space system driven by *taps*: tap k is input `source[k]`, delayed by `delay[k]`.

    `bias` is added to the inputs. In a stack, every array has a first axis over the plants.
    """

    A: Floats
    B: Floats
    C: Floats
    D: Floats
    source: Integers
    delay: Floats
    bias: Floats


class Plant:
    """A linear system with dead times, which need not be whole samples.

    Parameters
    ----------
    system : python-control or SciPy system
        A transfer function or a state space, in continuous or discrete time.
    dead_time : float or array of shape (outputs, inputs)
        How long each input takes to reach each output, in the system's time units.
    bias : float or array of shape (inputs,)
        A constant added to each input, as when an actuator's zero is off.

    Attributes
    ----------
    outputs, inputs : int
        How many of each it has.
    continuous : bool
        Whether it is in continuous time.
    sample_time : float or None
        That of a discrete system that states one.

    Examples
    --------
    >>> import control
    >>> Plant(control.tf([12.8], [16.7, 1]), dead_time=1.5)
    <Plant: 1 input(s), 1 output(s), order 1, dead time up to 1.5>
    """

    def __init__(self, system: Any, dead_time: ArrayLike = 0, *, bias: ArrayLike = 0) -> None:
        if not is_system(system):
            raise TypeError(
                "a plant must be a ct.Plant, or a python-control or SciPy transfer function or"
                f" state space, not {type(system).__name__}"
            )
        # python-control gives a pure gain no time base, and it needs none.
        is_gain = system.dt is None and hasattr(system, "isctime") and not len(system.poles())
        continuous = is_gain or stated_continuous(system)
        if continuous is None:
            raise ValueError(
                "the system has dt=None, which does not say whether it is in continuous time; set"
                " its dt to 0 or to its sample time"
            )
        self.continuous = continuous
        self.sample_time = None if continuous or system.dt is True else float(system.dt)
        self.by_channel = not hasattr(system, "A")
        realise = _realise_channels if self.by_channel else _realise_state_space
        unbiased = realise(system, dead_time)
        self.outputs, self.inputs = len(unbiased.C), len(unbiased.bias)
        self.realisation = unbiased._replace(bias=vector("bias", bias, self.inputs))

    @classmethod
    def from_lags(
        cls,
        gain: ArrayLike,
        time_constant: ArrayLike,
        dead_time: ArrayLike = 0,
        *,
        bias: ArrayLike = 0,
    ) -> Plant:
        """The plant whose every channel is gain exp(-dead_time s) / (time_constant s + 1).

        Parameters
        ----------
        gain, time_constant, dead_time : float or array of shape (outputs, inputs)
            Those of the channel from each input to each output.
        bias : float or array of shape (inputs,)
            A constant that is added to each input.

        Returns
        -------
        Plant

        Examples
        --------
        >>> Plant.from_lags([[2, 1]], [[10, 20]], dead_time=[[3, 0.5]])
        <Plant: 2 input(s), 1 output(s), order 2, dead time up to 3>
        """
        gains = matrix("gain", gain)
        lags = each_channel("time_constant", time_constant, *gains.shape)
        denominators = np.stack([lags, np.ones_like(lags)], axis=-1)
        return cls.from_polynomials(gains[..., None], denominators, dead_time, bias=bias)

    @classmethod
    def from_polynomials(
        cls,
        numerator: Any,
        denominator: Any,
        dead_time: ArrayLike = 0,
        *,
        sample_time: float | None = None,
        bias: ArrayLike = 0,
    ) -> Plant:
        """The plant with these transfer functions, which needs no other library.

        Parameters
        ----------
        numerator, denominator : list
            Coefficients from the highest power down, or nested lists of them by output and input.
        dead_time, bias
            As in `Plant`.
        sample_time : float, optional
            If given, the polynomials are in z, and otherwise in s.

        Returns
        -------
        Plant
        """
        dt = _time_base(sample_time)
        return cls(SimpleNamespace(num=numerator, den=denominator, dt=dt), dead_time, bias=bias)

    @classmethod
    def from_matrices(
        cls,
        A: ArrayLike,
        B: ArrayLike,
        C: ArrayLike,
        D: ArrayLike = 0,
        dead_time: ArrayLike = 0,
        *,
        sample_time: float | None = None,
        bias: ArrayLike = 0,
    ) -> Plant:
        """The plant with this state space, which needs no other library.

        Parameters
        ----------
        A, B, C, D : array
            The matrices of the state equation A x + B u, and of the output C x + D u.
        dead_time, bias
            As in `Plant`.
        sample_time : float, optional
            If given, A and B give the next state, and otherwise dx/dt.

        Returns
        -------
        Plant
        """
        system = SimpleNamespace(A=A, B=B, C=C, D=D, dt=_time_base(sample_time))
        return cls(system, dead_time, bias=bias)

    def __repr__(self) -> str:
        return (
            f"<Plant: {self.inputs} input(s), {self.outputs} output(s), order"
            f" {len(self.realisation.A)}, dead time up to {self.realisation.delay.max():g}>"
        )

    def to_dict(self) -> dict[str, Any]:
        """What identifies the plant in a study.

        :meta private:
        """
        return {**self.realisation._asdict(), "continuous": self.continuous}


def as_plant(plant: Any) -> Plant:
    """A `Plant` as it is, or a system as a plant with no dead time."""
    return plant if isinstance(plant, Plant) else Plant(plant)


def _time_base(sample_time: float | None) -> float:
    return 0 if sample_time is None else checks.positive("sample_time", sample_time)


def each_channel(name: str, value: ArrayLike, outputs: int, inputs: int) -> Floats:
    """A number that is not negative for each output and input, from one or a matrix of them."""
    values = numbers(name, value)
    if np.any(values < 0):
        raise ValueError(f"{name} must not be negative")
    if values.size == 1:
        return np.full((outputs, inputs), values.item())
    return matrix(
        f"{name} (a row for each output, a column for each input)", values, outputs, inputs
    )


def _checked_order(order: int) -> int:
    if order > MAX_ORDER:
        raise ValueError(f"the plant would have {order:,} states, and the limit is {MAX_ORDER:,}")
    return order


def _realise_state_space(system: Any, dead_time: ArrayLike) -> Realisation:
    A = matrix("A", system.A) if np.size(system.A) else np.zeros((0, 0))
    if A.shape[0] != A.shape[1]:
        raise ValueError(f"A must be square, not of shape {A.shape}")
    _checked_order(len(A))
    B = matrix("B", system.B, rows=len(A)) if len(A) else np.asarray(system.B)
    C = matrix("C", system.C, columns=len(A)) if len(A) else np.asarray(system.C)
    outputs, inputs = len(C), B.shape[1]
    D = matrix("D", system.D, outputs, inputs) if np.any(system.D) else np.zeros((outputs, inputs))
    delays, sources = each_channel("dead_time", dead_time, outputs, inputs), np.arange(inputs)
    if np.all(delays == delays[0]):
        return Realisation(A, B, C, D, sources, delays[0], np.zeros(inputs))
    # Each output waits differently, so each has a copy of the system.
    copies = [(A, B, C[i], D[i], i) for i in range(outputs)]
    return _side_by_side(copies, outputs, np.tile(sources, outputs), delays.ravel(), inputs)


def _realise_channels(system: Any, dead_time: ArrayLike) -> Realisation:
    if hasattr(system, "to_tf") and not hasattr(system, "num"):
        system = system.to_tf()
    if not hasattr(system, "num"):
        raise TypeError("the system must be linear: a transfer function or a state space")
    numerators, denominators = _by_channel(system.num), _by_channel(system.den)
    outputs, inputs = len(numerators), len(numerators[0])
    if len(denominators) == len(denominators[0]) == 1:
        denominators = [denominators[0] * inputs] * outputs
    if len(denominators) != outputs or {len(row) for row in numerators + denominators} != {inputs}:
        raise ValueError("numerator and denominator must each have a polynomial for every channel")
    delays = each_channel("dead_time", dead_time, outputs, inputs)
    channels, order = [], 0
    for i, j in np.ndindex(outputs, inputs):
        channels.append((*_companion(numerators[i][j], denominators[i][j]), i))
        order = _checked_order(order + len(channels[-1][0]))
    sources = np.tile(np.arange(inputs), outputs)
    return _side_by_side(channels, outputs, sources, delays.ravel(), inputs)


def _by_channel(polynomials: Any) -> list[list[Any]]:
    """Polynomials by output and input. A list of them, as SciPy has, is for a single input."""
    if not _is_list(polynomials) or not len(polynomials) or not _is_list(polynomials[0]):
        return [[polynomials]]
    if not len(polynomials[0]) or not _is_list(polynomials[0][0]):
        return [[row] for row in polynomials]
    return [list(row) for row in polynomials]


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _coefficients(name: str, polynomial: Any) -> Floats:
    """Without leading zeros. A sampler makes thousands of plants, so the full check comes last."""
    values = np.atleast_1d(checks.floats(name, polynomial))
    if values.ndim != 1 or not np.isfinite(values).all():
        checks.array(name, values, 1)
    leading = values.nonzero()[0]
    return values[leading[0] :] if len(leading) else values[:0]


def _companion(numerator: Any, denominator: Any) -> tuple[Floats, Floats, Floats, Floats]:
    """One channel in controllable canonical form, with its states of like size."""
    top, bottom = _coefficients("numerator", numerator), _coefficients("denominator", denominator)
    if not len(bottom):
        raise ValueError("a denominator must not be zero")
    if len(top) > len(bottom):
        raise ValueError("a transfer function must not have more zeros than poles")
    order = _checked_order(len(bottom) - 1 if len(top) else 0)
    padded = np.zeros(order + 1)
    padded[order + 1 - len(top) :] = top / bottom[0]
    poles = bottom[1 : order + 1] / bottom[0]
    A, B, C = np.eye(order, k=-1), np.eye(order, 1), padded[1:] - padded[0] * poles
    A[:1] = -poles
    if order > 1:
        # State k is the k-th integral of the first, so it is smaller by the k-th power of the
        # poles' size.
        speed = np.max(np.abs(poles) ** (1 / np.arange(1, order + 1))) or 1.0
        scale = speed ** np.arange(order)
        A, C = A * scale[:, None] / scale, C / scale
    return A, B, C, padded[:1]


def _side_by_side(
    parts: Sequence[tuple[Floats, Floats, Floats, Floats, int]],
    outputs: int,
    source: Integers,
    delay: Floats,
    inputs: int,
) -> Realisation:
    """Systems (A, B, C, D, output) that each have taps of their own, and add to one output."""
    order, taps = _checked_order(sum(len(part[0]) for part in parts)), len(source)
    A, B = np.zeros((order, order)), np.zeros((order, taps))
    C, D = np.zeros((outputs, order)), np.zeros((outputs, taps))
    states = columns = slice(0)
    for part_A, part_B, part_C, part_D, output in parts:
        states = slice(states.stop, states.stop + len(part_A))
        columns = slice(columns.stop, columns.stop + len(part_D))
        A[states, states], B[states, columns] = part_A, part_B
        C[output, states], D[output, columns] = part_C, part_D
    return Realisation(A, B, C, D, source, delay, np.zeros(inputs))
