"""What a loop does while no limit is active: its stability margins, noise gain and offset."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oocopula.toolkit.checks import Floats
from oocopula.toolkit.jit import kernel

Complexes = NDArray[np.complex128]

_FREQUENCIES = 600
_OFFSET_SAMPLES, _FOR_EVER = 32, 2**26
# An estimate is made worse by this share, so that a loop which passes it passes the full measure.
_ESTIMATE_SLACK = 0.003
_FEW = 3
_LEAST_POINTS, _MOST_POINTS = 1024, 8192
_CHUNK_NUMBERS = 200_000
_SWEEPS, _SQUARINGS, _SETTLED = 10, 20, 1e-5


class LinearLoops(NamedTuple):
    """A stack of closed loops z+ = F z + `load` w + `noise` n, for loads w on the inputs.

    The controller's input is `to_input` z + `noise_to_input` n, and the outputs are `to_output` z.
    """

    F: Floats
    load: Floats
    noise: Floats
    to_input: Floats
    noise_to_input: Floats
    to_output: Floats


def close_loops(
    plant: tuple[Floats, Floats, Floats],
    sensors: Floats,
    controllers: tuple[Floats, Floats, Floats, Floats],
) -> LinearLoops:
    """One plant (A, B, C), measured by `sensors` @ x, under a stack of controllers (A, B, C, D)."""
    (A, B, C), (own_A, own_B, own_C, D) = plant, controllers
    memory = own_A.shape[1]
    to_input = np.concatenate([D @ sensors, own_C], axis=2)
    plant_rows = np.pad(A, ((0, 0), (0, memory))) + B @ to_input
    F = np.concatenate([plant_rows, np.concatenate([own_B @ sensors, own_A], axis=2)], axis=1)
    load, to_output = np.pad(B, ((0, memory), (0, 0))), np.pad(C, ((0, 0), (0, memory)))
    return LinearLoops(F, load, np.concatenate([B @ D, own_B], axis=1), to_input, D, to_output)


def remaining_offset(
    loops: LinearLoops, steps: int, output_scale: Floats, input_scale: Floats, resting: ArrayLike
) -> Floats:
    """For each loop, the share of its peak error that a constant load leaves after `steps`.

    If it is more, it is how far the inputs that have `resting` values still have to go, as a share
    of the largest change in any input. The load is on whichever input is the worst, and an
    unstable loop gives more than 1.
    """
    count, order, inputs = len(loops.F), *loops.load.shape
    held = np.zeros((count, order + inputs, order + inputs))
    held[:, :order, :order], held[:, :order, order:] = loops.F, loops.load
    held[:, order:, order:] = np.eye(inputs)
    samples = min(steps, _OFFSET_SAMPLES)
    with np.errstate(all="ignore"):
        # A quick loop peaks within the first few samples, which a long stride would step over.
        visited = []
        for move in (held, np.linalg.matrix_power(held, round(steps / samples))):
            state = move[:, :, order:]
            for _ in range(samples):
                visited.append(state[:, :order])
                state = move @ state
        states, ending = np.array(visited), max(1, samples // 8)
        errors = np.abs(loops.to_output / output_scale[:, None] @ states).max(axis=2)
        shares = errors[-ending:].max(axis=0) / (errors[:-ending].max(axis=0) + 1e-300)
        if np.any(resting):
            to_input = loops.to_input / input_scale[:, None]
            rest = np.linalg.matrix_power(held, _FOR_EVER)[:, :order, order:]
            left = np.abs(to_input @ (states[-ending:] - rest))[:, :, resting].max(axis=(0, 2))
            shares = np.maximum(shares, left / np.abs(to_input @ states).max(axis=(0, 2)))
    return np.nan_to_num(np.minimum(shares.max(axis=1), 10.0), nan=10.0)


def margins_and_noise(loops: LinearLoops, steps: int) -> tuple[Floats, Floats]:
    """Each loop's disk margin at the inputs, and its gains from the sensors' noise.

    A loop stays stable when every input is multiplied, independently, by any (2 + d) / (2 - d) for
    which the complex d is smaller than the margin (Seiler, Packard and Gahinet, 2020). A gain is an
    input's standard deviation when one sensor has white noise of unit size, and they have the axes
    (loops, inputs, sensors).

    A few loops, one of which may be certified, are measured in full. More are only being compared,
    so get an estimate that takes a small part of the time, and suits loops that settle in `steps`.
    """
    count, inputs = len(loops.F), loops.load.shape[1]
    if count <= _FEW:
        measured = [_in_full(loops, k) for k in range(count)]
        margins = np.concatenate([_disk_margins(responses) for _, responses, _ in measured])
        return margins, np.concatenate([gains for _, _, gains in measured])
    points = min(_MOST_POINTS, max(_LEAST_POINTS, 2 ** math.ceil(math.log2(3 * steps))))
    size = 1 + _CHUNK_NUMBERS // (loops.F[0].size + points * inputs * loops.noise.shape[2])
    parts = [_estimated(loops, slice(k, k + size), points) for k in range(0, count, size)]
    responses, gains = map(np.concatenate, zip(*parts, strict=True))
    return _disk_margins(responses) * (1 - _ESTIMATE_SLACK), gains * (1 + _ESTIMATE_SLACK)


def sensitivity(loops: LinearLoops) -> tuple[Floats, Floats]:
    """Angles per sample, and the size of one loop's sensitivity at each input; NaN if unstable."""
    angles, responses, _ = _in_full(loops, 0)
    return angles, np.abs(1 + np.diagonal(responses[0], axis1=1, axis2=2))


def _in_full(loops: LinearLoops, k: int) -> tuple[Floats, Complexes, Floats]:
    """A fine grid that holds each pole's frequency, one loop's responses to loads, its gains."""
    from scipy.linalg import matrix_balance, schur

    F, inputs, direct = loops.F[k], loops.load.shape[1], loops.noise_to_input[k : k + 1]
    poles = np.linalg.eigvals(F) if np.isfinite(F).all() else np.array([np.inf])
    # A pole at 1 belongs to a target or a last input, which the loop does not feed back.
    if np.abs(poles).max() > 1 + 1e-6:
        unknown = np.full((1, 1, inputs, inputs), np.nan, complex)
        return np.array([np.pi]), unknown, np.full(direct.shape, np.inf)
    grids = np.geomspace(1e-5, np.pi, _FREQUENCIES), np.linspace(0, np.pi, _FREQUENCIES)
    angles = np.unique(np.concatenate([*grids, np.abs(np.angle(poles))]).clip(1e-5))
    balanced, (scale, _) = matrix_balance(F, permute=False, separate=True)
    T, U = schur(balanced, output="complex")
    # (z - T) states = U' driven, by back substitution at every z at once.
    driven = U.conj().T @ (np.hstack([loops.load, loops.noise[k]]) / scale[:, None])
    states, z = np.repeat(driven[:, :, None], len(angles), axis=2), np.exp(1j * angles)
    for i in reversed(range(len(T))):
        states[i] = (states[i] + np.tensordot(T[i, i + 1 :], states[i + 1 :], 1)) / (z - T[i, i])
    responses = np.moveaxis(np.tensordot(loops.to_input[k] * scale @ U, states, 1), 2, 0)
    power = np.trapezoid(np.abs(responses[:, :, inputs:] + direct) ** 2, angles, axis=0) / np.pi
    return angles, responses[None, :, :, :inputs], np.sqrt(power)[None]


def _estimated(loops: LinearLoops, rows: slice, points: int) -> tuple[Complexes, Floats]:
    """The same for some loops, at frequencies where z^N = -1, for N `points`, a power of 2.

    There, (z - F)^-1 is the sum over k < N of F^k z^(-k - 1), times (1 + F^N)^-1. Powers of F come
    by squaring, and the sum by an FFT.
    """
    power, early = loops.F[rows], loops.to_input[rows]
    (count, inputs, order), doublings = early.shape, int(math.log2(points))
    late = np.concatenate([np.tile(loops.load, (count, 1, 1)), loops.noise[rows]], axis=2)
    with np.errstate(all="ignore"):
        for doubling in range(doublings):
            if doubling < doublings // 2:
                early = np.concatenate([early, early @ power], axis=1)
            else:
                late = np.concatenate([late, power @ late], axis=2)
            power = power @ power
        # The trace sums the poles' powers, so one above the order shows a pole outside the circle.
        stable = np.abs(np.trace(power, axis1=1, axis2=2)) <= order + 1
        stable &= np.abs(power).max(axis=(1, 2)) < 1e50
    power[~stable], late[~stable], early[~stable] = 0.0, 0.0, 0.0
    pulses = np.linalg.solve(np.eye(order) + power.mT, early.mT).mT @ late
    stride = 2 ** (doublings // 2)
    pulses = pulses.reshape(count, stride, inputs, points // stride, -1).transpose(0, 2, 4, 3, 1)
    to_loads, to_noise = np.split(pulses.reshape(count, inputs, -1, points), [inputs], axis=2)
    gains = np.sqrt(np.sum(to_noise**2, axis=3) + loops.noise_to_input[rows] ** 2)

    shift = np.exp(-1j * np.pi * np.arange(points) / points)
    kept = np.unique(np.geomspace(1, points // 2, _FREQUENCIES // 2).astype(int) - 1)
    responses = np.fft.fft(to_loads * shift)[..., kept] * shift[2 * kept + 1]
    responses[~stable], gains[~stable] = np.nan, np.inf
    return np.moveaxis(responses, 3, 1), gains


def _disk_margins(responses: Complexes) -> Floats:
    """From the inputs' responses to loads, as (loops, frequencies, inputs, loads), or NaN."""
    stable, margins = np.isfinite(responses).all(axis=(1, 2, 3)), np.zeros(len(responses))
    centred = np.ascontiguousarray(responses + np.eye(responses.shape[2]) / 2)
    margins[stable] = [1 / _structured_peak(loop) for loop in centred[stable]]
    return margins


@kernel
def _structured_peak(matrices: Complexes) -> float:
    """An upper bound on the structured singular value of any of these, which are overwritten."""
    peak, gram = 0.0, np.empty_like(matrices[0])
    for matrix in matrices:
        _balance(matrix)
        # The Frobenius norms of M, M'M, (M'M)^2, ... give bounds that fall to the norm of M.
        bound, root = 1.0, 1.0
        for squarings in range(_SQUARINGS):
            size = _frobenius(matrix) + 1e-300
            factor, root = size**root, root / 2
            bound *= factor
            if bound <= peak or (squarings and factor > 1 - _SETTLED):
                break
            for i, j in np.ndindex(gram.shape):
                gram[i, j] = 0.0
                for k in range(len(gram)):
                    gram[i, j] += matrix[k, i].conjugate() * matrix[k, j]
            for i, j in np.ndindex(gram.shape):
                matrix[i, j] = gram[i, j] * (1 / size / size)
        peak = max(peak, bound)
    return peak


@kernel
def _balance(matrix: Complexes) -> None:
    """Osborne's diagonal scaling, which keeps the structured singular value and lowers the norm."""
    for _ in range(_SWEEPS):
        change = 0.0
        for i in range(len(matrix)):
            row = column = 1e-24
            for j in range(len(matrix)):
                if j != i:
                    row += matrix[i, j].real ** 2 + matrix[i, j].imag ** 2
                    column += matrix[j, i].real ** 2 + matrix[j, i].imag ** 2
            scale = math.sqrt(math.sqrt(column / row))
            change = max(change, abs(scale - 1))
            for j in range(len(matrix)):
                matrix[i, j] *= scale
                matrix[j, i] *= 1 / scale
        if change < 1e-3:
            return


@kernel
def _frobenius(matrix: Complexes) -> float:
    total = 0.0
    for entry in matrix.flat:
        total += entry.real**2 + entry.imag**2
    return math.sqrt(total)
