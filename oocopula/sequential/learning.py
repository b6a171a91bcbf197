"""Algorithm 7.1 as published: sample until the Gaussian bound says that the best will do."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oocopula.data.direction import Direction, is_boolean, signs
from oocopula.data.kendall import RunningKendall
from oocopula.data.pilot import pairs
from oocopula.gaussian.bound import lower_bound
from oocopula.gaussian.confidence import alpha_width, rho_estimate, rho_width
from oocopula.sequential.outcomes import Criterion
from oocopula.sequential.partial import keeping_partial
from oocopula.sequential.plots import plot_bound
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.results import HIDDEN, Result, Tabular, at_least, paragraphs
from oocopula.toolkit.seeds import own_generator

Sampler = Callable[[np.random.Generator, int], Any]


@dataclass(frozen=True, repr=False, eq=False)
class Learning(Result, Tabular):
    """A run of the thesis' Algorithm 7.1. Its claims rest on the thesis' assumptions.

    Its table has the pairs drawn, with the `bound` after each. That is NaN after the stop.

    Attributes
    ----------
    stopped : bool
        Whether the rule was met.
    stopping_time : int
        The number of pairs at which it was, or else the number drawn.
    probability, confidence : float
        The bound (7.36) at the stop, `bound` - nu, and the confidence that the thesis gives it.
    overall : float
        The two combined: 1 - gamma of Theorem 7.3.
    bound, alpha, rho : float
        The Gaussian bound (5.46) at the stop, and the estimates that it used.
    best : int or None
        The index of the best proxy among the first `stopping_time` pairs.
    drawn : int
        The number of pairs drawn, which may run past the stop.
    delta, nu : float
        As given to `learn`.
    good : str
        What a good outcome is, in words.
    proxy, outcome : array
        All the pairs drawn.
    history : array
        The bound after each pair, up to the stop.
    """

    stopped: bool
    stopping_time: int
    probability: float
    confidence: float
    overall: float
    bound: float
    alpha: float
    rho: float
    best: int | None
    drawn: int
    delta: float
    nu: float
    good: str
    proxy: Floats = field(metadata=HIDDEN)
    outcome: Floats = field(metadata=HIDDEN)
    history: Floats = field(metadata=HIDDEN)

    def __str__(self) -> str:
        estimates = f"alpha = {self.alpha:.4f}, rho = {self.rho:.4f}"
        if not self.stopped:
            return paragraphs(
                f"The rule was NOT met in {self.drawn:,} pairs ({estimates}): the bound is "
                f"{self.bound:.4f}, short of {1 - self.delta:g}."
            )
        return paragraphs(
            f"Stopped at n = {self.stopping_time:,} ({estimates}). The thesis' Theorem 7.3 puts "
            f"the chance that the best-scored candidate, at index {self.best}, has an outcome of "
            f"{self.good} at {at_least(self.overall)} or more.",
            "That is not proven. It assumes a copula that falls short of Gaussian by at most nu = "
            f"{self.nu:g}, and uses fixed-n confidence bounds at a stopping time. "
            "sequential.select needs neither.",
        )

    def _columns(self) -> dict[str, Any]:
        bound = np.pad(self.history, (0, self.drawn - self.history.size), constant_values=np.nan)
        return {"proxy": self.proxy, "outcome": self.outcome, "bound": bound}

    def plot(self, ax: Any = None) -> Any:
        """Plot the bound against the number of pairs drawn.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_bound(self.history, self.delta, ax)


def learn(
    sample: Sampler,
    *,
    threshold: float | None = None,
    delta: float,
    beta1: float,
    beta2: float,
    nu: float,
    budget: int = 1_000_000,
    batch: int | None = None,
    higher_is_better: Direction = False,
    seed: checks.Seed = None,
    progress: bool = True,
) -> Learning:
    """Draw pairs until, under a Gaussian copula, the best-scored one is probably good.

    This is the thesis' Algorithm 7.1: it stops when the bound (5.46), at the confidence bounds
    (7.23) and (7.27), reaches 1 - delta.

    Parameters
    ----------
    sample : callable
        `sample(rng, size)` returns arrays (proxy, outcome). A NaN outcome is a failure.
    threshold : float, optional
        The worst outcome that is good. True and False need none.
    delta : float
        The chance of failure to reach.
    beta1, beta2 : float
        The errors allowed to the bounds on alpha and on rho.
    nu : float
        How far the copula may fall short of Gaussian.
    budget : int
        The most pairs to draw.
    batch : int, optional
        The size of each call, by default a twentieth of the pairs so far. The rule is checked
        after every pair, so batches do not change where it stops.
    higher_is_better, seed, progress
        As in `select`.

    Returns
    -------
    Learning
        On Ctrl-C or an exception, the result so far is the exception's `partial`.

    Examples
    --------
    >>> import oocopula as oo
    >>> risks = {"delta": 0.1, "beta1": 0.05, "beta2": 0.05, "nu": 0}
    >>> draw = lambda rng, size: oo.Gaussian(0.8).sample(size, rng).T
    >>> learn(draw, threshold=0.4, seed=0, **risks).stopped
    True
    """
    criterion, nu = Criterion(threshold, higher_is_better), checks.real("nu", nu, 0, 1)
    delta = checks.fraction("delta", delta)
    beta1, beta2 = checks.fraction("beta1", beta1), checks.fraction("beta2", beta2)
    budget = checks.whole("budget", budget, 2, 10**8)
    batch = None if batch is None else checks.whole("batch", batch)
    proxy_sign, rng = signs(higher_is_better)[0], own_generator(seed, "learn")
    kendall, good_count = RunningKendall(), 0
    drawn: list[Floats] = [np.empty((2, 0))]
    tracks: list[Floats] = [np.empty((3, 0))]  # the bound, alpha and rho after each pair

    def result() -> Learning:
        (proxy, outcome), track = np.hstack(drawn), np.hstack(tracks)
        met = np.flatnonzero(track[0] >= 1 - delta)
        time = int(met[0]) + 1 if met.size else track.shape[1]
        bound, alpha, rho = track[:, time - 1].tolist() if time else (0.0, math.nan, math.nan)
        return Learning(
            stopped=bool(met.size),
            stopping_time=time,
            probability=max(0.0, bound - nu),
            confidence=max(0.0, 1 - beta1 - beta2),
            overall=max(0.0, 1 - delta - beta1 - beta2 - nu) if met.size else 0.0,
            bound=bound,
            alpha=alpha,
            rho=rho,
            best=int(np.argmin(proxy_sign * proxy[:time])) if time else None,
            drawn=proxy.size,
            delta=delta,
            nu=nu,
            good=criterion.words,
            proxy=proxy,
            outcome=outcome,
            history=track[0, :time],
        )

    with progress_bar("learning", unit=" pairs", show=progress) as bar, keeping_partial(result):
        while kendall.size < budget and not np.any(tracks[-1][0] >= 1 - delta):
            size = min(batch or max(32, kendall.size // 20), budget - kendall.size)
            drawn.append(_draw(sample, rng, size, criterion))
            z, x = pairs(drawn[-1][0], drawn[-1][1], (proxy_sign < 0, criterion.sign < 0), "fail")
            sizes = kendall.size + np.arange(1, size + 1)
            goods = good_count + np.cumsum(criterion.passed(drawn[-1][1]))
            alpha, rho, good_count = goods / sizes, rho_estimate(kendall.update(z, x)), goods[-1]
            alpha_lower = alpha - alpha_width(sizes, beta1)
            rho_lower = rho - rho_width(sizes, beta2)
            bound, usable = np.zeros(size), (alpha_lower > 0) & (rho_lower > 0)
            bound[usable] = lower_bound(sizes[usable], alpha_lower[usable], rho_lower[usable])
            tracks.append(np.array([bound, alpha, rho]))
            bar.set_postfix_str(f"bound {bound[-1]:.3f} of {1 - delta:g}", refresh=False)
            bar.update(size)
    return result()


def _draw(sample: Sampler, rng: np.random.Generator, size: int, criterion: Criterion) -> Floats:
    returned = sample(rng, size)
    columns = checks.array("what sample returns", returned, infinite=True, nan=True)
    if columns.shape != (2, size):
        raise ValueError(
            f"sample(rng, {size}) must return two arrays of {size} values, (proxy, outcome), but "
            f"its shape is {columns.shape}"
        )
    if not np.isnan(columns[1]).all():
        criterion.expect(is_boolean(returned[1]))
    return columns.copy()
