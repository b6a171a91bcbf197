"""One step of a regulated plant, as a product of its signals and a matrix of gains.

A run has a row of *signals* for each step: the state, then the last input, then padding.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from controltune.mpc._kernel.matrices import copy, fill_zeros, transpose
from controltune.mpc._kernel.products import add_product, add_rows, add_short_rows
from controltune.mpc._kernel.workspace import aligned
from controltune.numerics.compilation import entry, merged
from oocopula.toolkit.checks import Floats

# Rows up to this long are quicker to sum in registers than in a vectorised loop.
_SHORT = 8


class Transition(NamedTuple):
    """The last axis of each array runs over the next step's signals."""

    open: Floats  # gains from the signals, from the noise, and from an input two or more steps old
    closed: Floats  # the same, when a law gives the move
    effect: Floats  # gains from the move, and last the disturbance
    constant: Floats  # what the disturbance adds, with the move or with the law's constant


def make_transition(states: int, inputs: int) -> Transition:
    """Its memory. Rows of signals are as long as `constant`, which fills whole vector registers."""
    width, rows = 4 * math.ceil((states + inputs) / 4), 2 * (states + inputs)
    shapes = (rows, width), (rows, width), (inputs + 1, width), (width,)
    return Transition(*(aligned(*shape) for shape in shapes))


@entry
def set_plant(
    transition: Transition, A: Floats, B: Floats, disturbance: Floats, measured: int, delay: int
) -> None:
    """The states after the first `measured` are integrators, which sum the noise as well."""
    (n, m), gains, effect = B.shape, transition.open, transition.effect
    fill_zeros(gains)
    fill_zeros(effect)
    transpose(gains, A, n, n)
    for j in range(measured):
        for i in range(measured, n):
            gains[n + m + j, i] = A[i, j]
    arriving = effect if delay == 0 else gains[n:] if delay == 1 else gains[2 * n + m :]
    transpose(arriving, B, n, m)
    for i in range(m):
        effect[i, n + i] = 1.0
    for i in range(n):
        effect[m, i] = disturbance[i]


@merged
def set_move(transition: Transition, move: Floats) -> None:
    effect, inputs = transition.effect, len(move)
    for j in range(effect.shape[1]):
        total = effect[inputs, j]
        for i in range(inputs):
            total += move[i] * effect[i, j]
        transition.constant[j] = total


@entry
def set_law(transition: Transition, move_law: Floats, measured: int) -> None:
    closed, effect, parameters = transition.closed, transition.effect, len(move_law) - 1
    inputs, width = move_law.shape[1], closed.shape[1]
    copy(closed, transition.open, len(closed), width)
    add_product(closed, move_law, effect, parameters, inputs, width)
    add_product(closed[parameters:], move_law, effect, measured, inputs, width)


@entry
def advance(
    gains: Floats,
    constant: Floats,
    signals: Floats,
    noise: Floats,
    states: int,
    inputs: int,
    delay: int,
    first: int,
    count: int,
) -> None:
    """Take `count` steps from step `first`, writing the signals that follow each."""
    parameters, width = states + inputs, len(constant)
    for step in range(first, first + count):
        following = signals[step + 1]
        for j in range(width):
            following[j] = constant[j]
        if len(noise):
            add_short_rows(following, noise[step], gains[parameters:], noise.shape[1], width)
        if delay > 1:
            arriving = signals[max(step + 1 - delay, 0), states:]
            add_short_rows(following, arriving, gains[parameters + states :], inputs, width)
        if width > _SHORT:
            add_rows(following, signals[step], gains, parameters, width)
        else:
            add_short_rows(following, signals[step], gains, parameters, width)
