"""Draws of one output's channels from their posterior, over forms as well as parameters.

No real plant has one of the forms, so the draws allow for what the forms leave out, in two ways.
Each channel has a further lag, which is any share of its delay that the record does not rule out.
And a long record's likelihood is tempered: it is raised to a power below 1.

A Metropolis-Hastings chain changes one part at a time. It proposes a step nearby, another further
lag, or a jump to any form, drawn around that form's best fit or from its prior.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from controltune.identification.channels import Channel
from controltune.identification.likelihood import Fit, Output, Parts
from controltune.identification.structure import changed
from oocopula.toolkit.checks import Floats

_FROM_PRIOR = 0.15
_FREEDOM = 4  # of the Student law around a fit
_WARM_UP = 40
# Past this many samples the posterior is nearly Gaussian, and one jump a draw is enough.
_LONG = 5000
# A record counts for no more than this many samples, until its power falls to the least.
_TRUSTED = 150
_LEAST_POWER = 0.25


def _power(samples: int) -> float:
    """The power to which the likelihood of this many samples is raised.

    The longer the record, the more of the estimate's error is due to the forms, and the less to
    noise. The floor lets a long record of a weak signal still narrow the uncertainty.
    """
    return min(max(_TRUSTED / samples, _LEAST_POWER), 1.0)


class _Proposals:
    """New values for part j, given a fit with each of its forms."""

    def __init__(self, output: Output, j: int, fits: list[Fit]) -> None:
        self.output, self.forms = output, [fit.parts[j].form for fit in fits]
        self.centres = [np.array(fit.parts[j].parameters) for fit in fits]
        power = _power(len(output.y))
        self.roots = [np.linalg.cholesky(fit.covariances[j] / power) for fit in fits]
        self.inverses = [np.linalg.inv(root) for root in self.roots]
        self.shares = softmax([fit.evidence * power / 2 for fit in fits])

    def step(self, part: Channel, rng: np.random.Generator) -> tuple[Channel, float]:
        """A part nearby, and the log of Hastings' ratio."""
        root = self.roots[self.forms.index(part.form)]
        move = root @ rng.standard_normal(len(root)) * math.exp(rng.normal(0, 0.7))
        return part._replace(parameters=tuple((part.parameters + move).tolist())), 0.0

    def jump(self, part: Channel, rng: np.random.Generator) -> tuple[Channel, float]:
        """A part of any form, and the log of Hastings' ratio."""
        k = int(rng.multinomial(1, self.shares).argmax())
        prior, scores = self.output.prior(self.forms[k]), rng.standard_normal(len(self.roots[k]))
        if rng.random() < _FROM_PRIOR:
            values = prior.mean + prior.sd * scores
        else:
            widening = math.sqrt(_FREEDOM / rng.chisquare(_FREEDOM))
            values = self.centres[k] + self.roots[k] @ scores * widening
        new = Channel(self.forms[k], tuple(values.tolist()), part.lag_share)
        return new, self._log_density(part) - self._log_density(new)

    def _log_density(self, part: Channel) -> float:
        k, size = self.forms.index(part.form), len(part.parameters)
        scores = self.inverses[k] @ (part.parameters - self.centres[k])
        student = (
            math.lgamma((_FREEDOM + size) / 2)
            - math.lgamma(_FREEDOM / 2)
            - size / 2 * math.log(_FREEDOM * math.pi)
            + math.log(self.inverses[k].diagonal().prod())
            - (_FREEDOM + size) / 2 * math.log1p(scores @ scores / _FREEDOM)
        )
        prior = self.output.prior(part.form).log_density(part.parameters)
        mixed = (1 - _FROM_PRIOR) * math.exp(student) + _FROM_PRIOR * math.exp(prior)
        return math.log(self.shares[k] * mixed + 1e-300)


def _another_lag(part: Channel, rng: np.random.Generator) -> tuple[Channel, float]:
    """A step in the further lag's share, reflected at 0 and 1, between which its prior is flat."""
    share = abs(math.remainder(part.lag_share + rng.normal(0, 0.3), 2))
    return part._replace(lag_share=share), 0.0


def draws(
    output: Output,
    best: Fit,
    chosen: Fit,
    rivals: list[list[Fit]],
    count: int,
    rng: np.random.Generator,
) -> list[tuple[Parts, list[Floats]]]:
    """Parts, each with its channels' gains.

    Where the held-out samples chose other forms than the evidence did, half have the chosen ones.
    """
    if chosen is best:
        return list(_chain(output, best, rivals, count, rng))
    return [
        *_chain(output, best, rivals, count // 2, rng),
        *_chain(output, chosen, [[chosen]] * len(rivals), count - count // 2, rng),
    ]


def _chain(
    output: Output, best: Fit, rivals: list[list[Fit]], count: int, rng: np.random.Generator
) -> Iterator[tuple[Parts, list[Floats]]]:
    proposals = [_Proposals(output, j, fits) for j, fits in enumerate([*rivals, [best]])]
    moves = [(j, one.jump) for j, one in enumerate(proposals)]
    if len(output.y) < _LONG:
        moves += [(j, one.step) for j, one in enumerate(proposals)]
    moves += [(j, _another_lag) for j in range(len(rivals))]
    parts, solution, power = best.parts, output.solve(best.parts), _power(len(output.y))
    for sweep in range(_WARM_UP + count):
        for j, propose in moves:
            part, log_ratio = propose(parts[j], rng)
            prior = output.prior(part.form)
            inside = ((prior.low <= part.parameters) & (part.parameters <= prior.high)).all()
            if inside and part != parts[j]:
                trial = output.solve(changed(parts, j, part))
                log_ratio += trial.log_prior - solution.log_prior
                log_ratio += power * (trial.log_likelihood - solution.log_likelihood)
                if log_ratio > -rng.exponential():
                    parts, solution = changed(parts, j, part), trial
        if sweep >= _WARM_UP:
            size = len(solution.terms)
            variance = solution.variance * len(output.y) / rng.chisquare(len(output.y) - size)
            scores = math.sqrt(variance / power) * rng.standard_normal(size)
            errors = solve_triangular(solution.root.T, scores, check_finite=False)
            yield parts, output.gains(parts, solution.terms + errors)
