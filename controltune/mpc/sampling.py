"""Plants with dead times as a controller sees them: sampled exactly, through a zero-order hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from controltune.mpc.plant import MAX_ORDER, Plant, Realisation
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# A dead time this close to a whole number of samples is taken to be one.
_WHOLE = 1e-9
# A dead time of this many samples outlasts any run, and a far longer one would overflow.
_LONGEST = 1e9
# A direction this small, beside the others, is one that no input reaches or no output sees.
_HIDDEN = 1e-8
# This share of A is all that it leaves of the end of a delay line, once the basis has been turned.
_ROUNDING = 1e-13

Stack = TypeVar("Stack", "SampledPlants", Realisation)


class SampledPlants(NamedTuple):
    """A stack of plants x+ = A x + the sum over taps k of B[:, k] u[source[k]], and y = C x.

    Tap k reads the input of `lag[k]` samples ago, plus its `bias`. Plants of lower order are
    padded with zeros.
    """

    A: Floats
    B: Floats
    C: Floats
    source: Integers
    lag: Integers
    bias: Floats

    @property
    def live_taps(self) -> Any:
        """Which taps are more than padding."""
        return self.B.any(axis=1)


def sample(plants: Sequence[Plant], sample_time: float) -> SampledPlants:
    """Sample plants of any orders, in either time domain, into one stack."""
    for plant in plants:
        if plant.sample_time and not np.isclose(plant.sample_time, sample_time, atol=0):
            raise ValueError(
                f"sample_time is {sample_time:g}, but a plant's is {plant.sample_time:g}"
            )
    continuous = np.array([plant.continuous for plant in plants])
    return sample_stack(_padded([plant.realisation for plant in plants]), continuous, sample_time)


def sample_stack(plants: Realisation, continuous: Any, sample_time: float) -> SampledPlants:
    """Sample a stack, given a flag for each plant that says whether it is in continuous time."""
    samples = np.minimum(plants.delay / sample_time, _LONGEST)
    lag = np.floor(samples + _WHOLE).astype(np.int64)
    late = np.where(samples - lag > _WHOLE, samples - lag, 0.0)
    if np.any(late[~continuous]):
        raise ValueError(
            "the dead time of a discrete system must be a whole number of samples; for any other,"
            " give the system in continuous time"
        )
    # Within a sample, a tap holds the older input for the share `late`, and then the newer.
    A, newer, older = plants.A.copy(), plants.B.copy(), np.zeros_like(plants.B)
    if continuous.any():
        held = _hold(A[continuous] * sample_time, newer[continuous] * sample_time, late[continuous])
        A[continuous], newer[continuous], older[continuous] = held
    B, C, sources, lags = [newer], plants.C, [plants.source], [lag]
    if late.any():
        B, sources, lags = [newer, older], sources * 2, [lag, lag + 1]
    sampled = SampledPlants(
        A, np.concatenate(B, axis=2), C, np.hstack(sources), np.hstack(lags), plants.bias
    )
    if plants.D.any():
        waits = lag + (late > 0)
        if np.any(plants.D.any(axis=1) & (waits == 0) & ~continuous[:, None]):
            raise ValueError(
                "a discrete system with direct feedthrough needs a dead time, because the outputs"
                " are measured before the input is chosen"
            )
        sampled = _with_feedthrough(sampled, plants.D, plants.source, np.maximum(waits, 1))
    return _without_hidden_instability(SampledPlants._make(map(np.ascontiguousarray, sampled)))


def _hold(A: Floats, B: Floats, late: Floats) -> tuple[Floats, Floats, Floats]:
    """exp(A), and the integrals of exp(A s) B for s up to 1 - `late` and from there to 1."""
    from scipy.linalg import expm

    count, order, taps = B.shape
    rates = np.zeros((count, order + taps, order + taps))
    rates[:, :order, :order], rates[:, :order, order:] = A, B
    whole = expm(rates)[:, :order]
    newer = whole[:, :, order:].copy()
    plant, tap = np.nonzero(late)
    if len(plant):
        rates = np.zeros((len(plant), order + 1, order + 1))
        rates[:, :order, :order], rates[:, :order, order] = A[plant], B[plant, :, tap]
        newer[plant, :, tap] = expm(rates * (1 - late[plant, tap, None, None]))[:, :order, order]
    return whole[:, :, :order], newer, whole[:, :, order:] - newer


def _with_feedthrough(
    plants: SampledPlants, D: Floats, source: Integers, waits: Integers
) -> SampledPlants:
    """A further state for each output holds what passes straight to it, `waits` samples later."""
    (count, outputs, taps), order = D.shape, plants.A.shape[1]
    B = np.pad(plants.B, ((0, 0), (0, outputs), (0, taps)))
    B[:, order:, -taps:] = D
    return SampledPlants(
        np.pad(plants.A, ((0, 0), (0, outputs), (0, outputs))),
        B,
        np.concatenate([plants.C, np.tile(np.eye(outputs), (count, 1, 1))], axis=2),
        np.hstack([plants.source, source]),
        np.hstack([plants.lag, waits - 1]),
        plants.bias,
    )


def _without_hidden_instability(plants: SampledPlants) -> SampledPlants:
    """Channels that share an unstable pole each have a copy of it, and only their sum is real.

    The copies would grow without bound even under control, so they are merged.
    """
    outputs, inputs = plants.C.shape[1], plants.bias.shape[1]
    if outputs == inputs == 1:
        return plants
    poles = np.linalg.eigvals(plants.A)
    repeated = np.abs(poles[:, :, None] - poles[:, None, :]) < 1e-6
    shared = np.any((np.abs(poles) > 1 + 1e-6) & (repeated.sum(axis=2) > 1), axis=1)
    if not shared.any():
        return plants
    each = [SampledPlants(*fields) for fields in zip(*plants, strict=True)]
    for k in np.flatnonzero(shared):
        merged = _minimal(*_with_delay_lines(each[k]))
        each[k] = SampledPlants(
            *merged, np.arange(inputs), np.zeros(inputs, np.int64), each[k].bias
        )
    return _padded(each)


def state_space(plant: Plant, sample_time: float) -> tuple[Floats, Floats, Floats]:
    """A, B and C of a sampled plant, with the inputs still on their way as states."""
    A, B, C = _with_delay_lines(
        SampledPlants(*(field[0] for field in sample([plant], sample_time)))
    )
    # Copies of an integrator could be neither controlled nor observed apart.
    marginal = np.count_nonzero(np.abs(np.linalg.eigvals(A)) > 1 - 1e-6)
    return _minimal(A, B, C) if marginal else (A, B, C)


def _with_delay_lines(plant: SampledPlants) -> tuple[Floats, Floats, Floats]:
    order, inputs, used = len(plant.A), len(plant.bias), np.flatnonzero(plant.B.any(axis=0))
    lengths = np.zeros(inputs, np.int64)
    np.maximum.at(lengths, plant.source[used], plant.lag[used])
    starts, size = order + np.cumsum(lengths) - lengths, order + int(lengths.sum())
    if size > MAX_ORDER:
        raise ValueError(f"the dead times span {size - order:,} samples; sample more slowly")
    A, B = np.zeros((size, size)), np.zeros((size, inputs))
    A[:order, :order] = plant.A
    for j in np.flatnonzero(lengths):
        line = slice(starts[j], starts[j] + lengths[j])
        A[line, line], B[starts[j], j] = np.eye(lengths[j], k=-1), 1.0
    for source, lag, column in zip(
        plant.source[used], plant.lag[used], plant.B.T[used], strict=True
    ):
        if lag:
            A[:order, starts[source] + lag - 1] += column
        else:
            B[:order, source] += column
    return A, B, np.pad(plant.C, ((0, 0), (0, size - order)))


def _minimal(A: Floats, B: Floats, C: Floats) -> tuple[Floats, Floats, Floats]:
    """The part of a system that the inputs reach and the outputs see."""
    reached = _krylov_basis(A, B)
    if reached.shape[1] < len(A):
        A, B, C = reached.T @ A @ reached, reached.T @ B, C @ reached
    seen = _krylov_basis(A.T, C.T)
    if seen.shape[1] < len(A):
        A, B, C = seen.T @ A @ seen, seen.T @ B, C @ seen
    return A, B, C


def _krylov_basis(A: Floats, B: Floats) -> Floats:
    """An orthonormal basis for the columns of B, A B, A A B, ..."""
    basis, waiting = np.empty((len(A), 0)), list(B.T)
    rounding = _ROUNDING * np.linalg.norm(A)
    while waiting and basis.shape[1] < len(A):
        column = fresh = waiting.pop(0)
        for _ in range(2):  # one pass leaves rounding in the directions already found
            fresh = fresh - basis @ (basis.T @ fresh)
        if (length := np.linalg.norm(fresh)) > _HIDDEN * np.linalg.norm(column):
            basis = np.column_stack([basis, fresh / length])
            if np.linalg.norm(following := A @ basis[:, -1]) > rounding:
                waiting.append(following)
    return basis


def _padded(plants: Sequence[Stack]) -> Stack:
    """One stack of plants whose arrays may differ in size."""
    fields: list[Any] = []
    for arrays in zip(*plants, strict=True):
        largest: Any = np.max([array.shape for array in arrays], axis=0)
        fields.append(np.zeros((len(arrays), *largest), arrays[0].dtype))
        for padded, array in zip(fields[-1], arrays, strict=True):
            padded[tuple(map(slice, array.shape))] = array
    return type(plants[0])(*fields)
