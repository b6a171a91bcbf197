"""Finding the linear law of a controller that is known only by its `step`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from controltune.problems.base import Problem
from controltune.problems.stepped import Law, Stepped, side_by_side
from oocopula.toolkit.checks import Floats

# As shares of each output's size: the pulses that find the law, and the noise that checks it.
_PULSE, _NOISE = 1e-4, 1e-3
_LEAST_LAGS, _NEGLIGIBLE, _AGREEMENT = 50, 1e-7, 1e-4


def probed(problem: Problem, make: Callable[[], Any]) -> Stepped:
    """A user's controller, with its law where the task leaves it on the model, if it is linear.

    Copies of it are taken through the task, and then held at the set point. Two are left alone,
    one reads noise, and each of the rest reads a pulse on one output.
    """
    if not callable(make):
        raise TypeError("controller must make a new controller, as in controller=lambda: MyPID()")
    sizes, outputs, rng = problem.output_scale, len(problem.tracked), np.random.default_rng(0)
    controller = Stepped([make], [], [{}])
    run = problem.run(controller, problem.draw(1, rng, nominal=True), calm=True)[0]
    if np.isnan(run.u[0]).any():
        error = controller.mishaps[0].get("raised")
        fault = f"raised {error!r}" if error else "gave NaN or inf"
        raise ValueError(f"the controller's very first step {fault}") from error
    lags = _LEAST_LAGS + 2 * int(run.dead_samples)
    changes = np.zeros((max(problem.steps, 2 * lags + 1), 3 + outputs, outputs))
    changes[:, 2] = _NOISE * rng.standard_normal(changes[:, 2].shape)
    changes[0, 3:] = _PULSE * np.eye(outputs)

    taken = int(np.isfinite(run.u).all(axis=1).sum())
    wanted = np.zeros_like(run.y) if run.reference is None else run.reference
    rest = np.where(problem.tracked, wanted[taken - 1], run.y[taken - 1])
    loads = run.details.get("measured_load", np.empty((len(wanted), 0)))
    step, u = side_by_side(problem, controller._replace(mishaps=[{}]), 3 + outputs), []
    for k in range(taken + len(changes)):
        now = min(k, taken - 1)
        y = run.y[k] if k < taken else rest + sizes * changes[k - taken]
        given = np.zeros_like(changes[0]) + y, wanted[None, [now]], loads[None, now]
        u.append(step(given[0], *(one.repeat(3 + outputs, axis=0) for one in given[1:])))
    moves = np.where(np.isfinite(u), u, np.nan) / problem.input_scale
    if not np.allclose(moves[:, 0], moves[:, 1], rtol=1e-9, atol=1e-9, equal_nan=True):
        raise ValueError(
            "two controllers from controller() gave different inputs for the same outputs. Each"
            " must be new, share no state, and have a fixed seed for any random numbers"
        )
    answers = moves[taken:] - moves[taken:, :1]
    A, B, C, D = _realised(np.nan_to_num(answers[:, 3:].mT) / _PULSE, lags)
    # An input that rests on a limit hides its loop.
    held = np.isclose(np.array(u)[taken:, 0, :, None], problem.input_limits, atol=0).any()
    if held or not _explains((A, B, C, D), changes[:, 2], answers[:, 2]):
        D = np.full_like(D, np.nan)
    scale = problem.input_scale[:, None]
    law = A[None], B[None] / sizes, scale * C[None], scale * D[None] / sizes
    return controller._replace(laws=[law])


def _realised(pulses: Floats, lags: int) -> Law:
    """A, B, C and D from a pulse response, as (samples, inputs, outputs), by Ho and Kalman."""
    _, inputs, outputs = pulses.shape
    places = np.add.outer(np.arange(lags), np.arange(lags))
    now, later = (pulses[places + k].swapaxes(1, 2).reshape(lags * inputs, -1) for k in (1, 2))
    left, values, right = np.linalg.svd(now, full_matrices=False)
    kept = values > _NEGLIGIBLE * max(values[0], np.abs(pulses[0]).max())
    left, roots, right = left[:, kept], np.sqrt(values[kept]), right[kept]
    A = left.T @ later @ right.T / np.outer(roots, roots)
    return A, roots[:, None] * right[:, :outputs], left[:inputs] * roots, pulses[0]


def _explains(law: Law, noise: Floats, answers: Floats) -> bool:
    """Whether the law gives these answers. No answer at all, as from a dead band, shows nothing."""
    A, B, C, D = law
    state, misses = np.zeros(len(A)), []
    with np.errstate(all="ignore"):
        for change, answer in zip(noise, answers, strict=True):
            misses.append(C @ state + D @ change - answer)
            state = A @ state + B @ change
    return bool(np.abs(misses).max() < _AGREEMENT * np.abs(answers).max())
