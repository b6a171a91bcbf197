"""Draws of one output's channels from their posterior, over forms as well as parameters.

No real plant has one of the forms, so the draws allow for what the forms leave out, in two ways.
Each channel may have a further lag, which is any share of its delay that the record does not rule
out. And the likelihood is tempered: it is raised to a power below 1.

A Metropolis-Hastings chain changes one part at a time. It proposes a step nearby, another further
lag, or a jump to any form, drawn around that form's best fit or from its prior.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from controltune.identification import structure
from controltune.identification.channels import LAG, WITH_ZERO, Channel
from controltune.identification.likelihood import NOISE, Fit, Output, Parts, Solution, changed
from oocopula.learning.jumps import Proposals
from oocopula.learning.laplace import Mode
from oocopula.toolkit.checks import Floats

_WARM_UP = 40
# Past this many samples the posterior is nearly Gaussian, and a sweep serves for several draws.
_LONG, _DRAWS_A_SWEEP = 5000, 4
# A record counts for this many samples, with a power between these two.
_TRUSTED = 150
_LEAST_POWER, _MOST_POWER = 0.25, 0.7
# What the forms miss may weigh this much in the tempered squared error, as long as the record still
# counts for a few samples.
_MISFIT, _FEWEST = 0.25, 30
# The priors of a delay's parameter and of a further lag's share reach this far below 0.
_NO_DELAY, _NO_LAG = -0.4, -0.5
# A zero can hide a pole, which then takes the gain anywhere after the record has ended. So with a
# zero, the prior falls by a factor of e for each such share of the record in the lags' sum.
_TAIL = 1 / 3
# But a true tail passes for drift, and few of the form's parameters give one. So for real poles,
# the log prior rises by this much as the lags' sum grows to this share of the record.
_FOR_TAIL, _SLOW = 1.5, 0.1


def _power(output: Output) -> float:
    """The power to which the likelihood is raised.

    The longer the record, the more of the estimate's error is due to the forms, and the less to
    noise. The floor lets a long record of a weak signal still narrow the uncertainty.
    """
    return min(max(_TRUSTED / output.samples, _LEAST_POWER), _MOST_POWER)


def _lack_of_fit(output: Output, parts: Parts, j: int) -> float:
    """The squared error, in variances of the noise and beyond what chance would give, that input j
    could still explain through lags of every length."""
    delay = parts[j].delay
    bank = [
        Channel(LAG, (math.log1p(dead_time), log_time))
        for dead_time in (delay, max(0.7 * delay - 1, 0))
        for log_time in np.arange(0, math.log(output.longest), 1.0).tolist()
    ]
    stretches = [
        stretch._replace(
            moves=np.vstack([stretch.moves, *[stretch.moves[j]] * len(bank)]),
            unsettled=np.r_[stretch.unsettled, np.zeros(len(bank), bool)],
        )
        for stretch in output.stretches
    ]
    wider = replace(output, stretches=stretches).solve((*parts[:-1], *bank, parts[-1]))
    gain = wider.freedom * math.log(output.solve(parts).variance / wider.variance)
    return max(gain - len(bank) - 3 * math.sqrt(2 * len(bank)), 0.0)


class _Moves:
    """New values for part j, given fits with each of its forms. See `Proposals`."""

    def __init__(self, output: Output, j: int, fits: list[Fit], power: float) -> None:
        modes = [
            (
                fit.parts[j].form,
                Mode(np.array(fit.parts[j].parameters), fit.covariances[j], fit.evidence),
            )
            for fit in fits
        ]
        priors = {form: output.prior(j, form) for form, _ in modes}
        for form, laws in priors.items():
            if form.gains:
                laws[0] = laws[0]._replace(low=_NO_DELAY)
        self._proposals = Proposals(modes, priors, power)

    def jump(self, part: Channel, rng: np.random.Generator) -> tuple[Channel, float]:
        form, parameters, log_ratio = self._proposals.jump(part.form, part.parameters, rng)
        return Channel(form, parameters, part.lag_share), log_ratio

    def step(self, part: Channel, rng: np.random.Generator) -> tuple[Channel, float]:
        if part.form != NOISE and rng.random() < 0.5:
            share = part.lag_share + rng.normal(0, rng.lognormal(-1.6, 1))
            log_ratio = 0.0 if _NO_LAG < share < 1 else -math.inf
            return Channel(part.form, part.parameters, share), log_ratio
        parameters, log_ratio = self._proposals.step(part.form, part.parameters, rng)
        return Channel(part.form, parameters, part.lag_share), log_ratio


def draws(
    output: Output,
    best: Fit,
    chosen: Fit,
    rivals: list[list[Fit]],
    count: int,
    rng: np.random.Generator,
) -> list[tuple[Parts, Floats]]:
    """Parts, each with its channels' gains, in random order.

    Where the held-out samples chose other forms than the evidence did, half have the chosen ones.
    """
    as_chosen = 0 if chosen is best else count // 2
    best, tails = structure.with_slow_tails(output, best, rivals)
    power = _power(output)
    misfit = sum(_lack_of_fit(output, best.parts, j) for j in range(len(rivals)))
    modes = [[*fits, tail] for fits, tail in zip(rivals, tails, strict=True)]
    searches = [(best, modes, count - as_chosen), (chosen, [[chosen]] * len(rivals), as_chosen)]
    drawn: list[tuple[Parts, Floats]] = []
    for start, modes, share in searches[: 1 + bool(as_chosen)]:
        if power * misfit > _MISFIT:
            # The forms miss the plant, so the channels must reach as far as they miss it by. The
            # noise stays as it was fitted, or it would grow to hide what they then leave.
            widest = max(_MISFIT / misfit, _FEWEST / output.samples)
            drawn += _chain(output, start, modes, min(widest, power), share, rng)
        else:
            drawn += _chain(output, start, [*modes, [start]], power, share, rng)
    return [drawn[k] for k in rng.permutation(len(drawn))[:count]]


def _chain(
    output: Output,
    start: Fit,
    modes: list[list[Fit]],
    power: float,
    count: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Parts, Floats]]:
    """At least `count` draws, in which each part that has `modes` moves."""
    moves = [_Moves(output, j, fits, power) for j, fits in enumerate(modes)]
    parts, solution = start.parts, output.solve(start.parts)
    each = _DRAWS_A_SWEEP if output.samples > _LONG else 1
    for sweep in range(-_WARM_UP, math.ceil(count / each)):
        for j, move in enumerate(moves):
            for propose in (move.jump, move.step):
                part, log_ratio = propose(parts[j], rng)
                if log_ratio > -math.inf and part != parts[j]:
                    log_ratio += _tail_prior(output, part) - _tail_prior(output, parts[j])
                    trial = output.solve(changed(parts, j, part))
                    log_ratio += power * (trial.log_likelihood - solution.log_likelihood)
                    if log_ratio > -rng.exponential():
                        parts, solution = changed(parts, j, part), trial
        if sweep >= 0:
            yield from ((parts, _gains(solution, power, rng)) for _ in range(each))


def _tail_prior(output: Output, part: Channel) -> float:
    if part.form != WITH_ZERO:
        return 0.0
    _, log_time, log_damping = part.parameters
    share = 2 * math.exp(log_time + log_damping) / output.longest
    return _FOR_TAIL * (log_damping > 0) * min(share / _SLOW, 1) - share / _TAIL


def _gains(solution: Solution, power: float, rng: np.random.Generator) -> Floats:
    """A draw from their Student law, given the parts."""
    variance = solution.variance * solution.freedom / rng.chisquare(solution.freedom)
    variances, axes = np.linalg.eigh(solution.covariance)
    scores = rng.normal(0, math.sqrt(variance / power), len(variances))
    return solution.gains + axes @ (np.sqrt(np.abs(variances)) * scores)
