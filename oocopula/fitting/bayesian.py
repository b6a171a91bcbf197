"""The posterior of the dependence, and of the p and the sample size that follow from it.

The pseudo-likelihood is smooth in one or two parameters, so it is evaluated once on a Chebyshev
grid and PyMC samples the interpolant. A step then costs the same for any family and any pilot size.
"""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from oocopula.copulas.base import Family
from oocopula.copulas.foreign import FAMILIES
from oocopula.copulas.student import MAX_DF, MIN_DF, StudentT
from oocopula.data.direction import Direction
from oocopula.data.pilot import Missing
from oocopula.data.race import Race
from oocopula.exact import arguments
from oocopula.exact.inversion import least_n
from oocopula.fitting.estimates import Estimate, estimate_race
from oocopula.fitting.extrapolation import (
    family_name,
    fitted_success,
    good_share,
    inverse_df_error,
    tau_range,
)
from oocopula.fitting.goodness import Goodness
from oocopula.fitting.likelihood import Likelihood
from oocopula.fitting.plots import plot_posterior
from oocopula.fitting.ranks import Ranks
from oocopula.fitting.selection import fit
from oocopula.numerics.search import int_from_log
from oocopula.toolkit import checks
from oocopula.toolkit.bayes import Convergence, import_pymc, sample_posterior
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, format_number, paragraphs, text_table

_NODES = (14, 9)  # in tau, and in 1 / df


@dataclass(frozen=True, repr=False, eq=False)
class BayesianFit(Result, Tabular):
    """The posterior of one family's dependence, and of what follows from it.

    Its table is the summary, with a row for each variable.

    Attributes
    ----------
    family : str
        The family and rotation that was sampled.
    summary : dict
        Each variable's 2.5%, 50% and 97.5% points. For `p` they are those of `estimate`.
    convergence : Convergence
        Whether the chains can be trusted.
    goodness : Goodness
        Tests of whether the family describes the pilot.
    estimate : Estimate or None
        The estimate of p at the n given. Its interval assumes no family.
    at_sample_size : Estimate or None
        The same at the posterior median of the n that reaches 1 - delta, as a check on that n.
    notes : tuple of str
        As in `Fit`.
    posterior : InferenceData or DataTree
        ArviZ's draws. `p` assumes no family. `tau`, `df`, `p_if_family` and `log10_n` hold only if
        the family is right, and `log10_n` is infinite where no n reaches 1 - delta. `alpha` is the
        share that meets a threshold.
    """

    family: str
    summary: dict[str, tuple[float, float, float]]
    convergence: Convergence
    goodness: Goodness
    estimate: Estimate | None
    at_sample_size: Estimate | None
    notes: tuple[str, ...]
    posterior: Any = field(metadata=HIDDEN)

    _index = "variable"

    def __str__(self) -> str:
        rows = [
            (name, *(f"{value:.4g}" for value in values))
            for name, values in self.summary.items()
            if name != "p"
        ]
        check = ""
        if self.at_sample_size:
            low, high = self.at_sample_size.interval
            check = (
                f"At the median n, {format_number(self.at_sample_size.n)}, the pilot itself puts "
                f"p between {low:g} and {high:g}, assuming no family."
            )
        return paragraphs(
            str(self.estimate or ""),
            f"Posterior ESTIMATES, only if the copula is {self.family}:",
            text_table(["", "2.5%", "median", "97.5%"], rows),
            check,
            str(self.goodness),
            str(self.convergence),
            *(note for note in self.notes if not (self.estimate and note in self.estimate.notes)),
        )

    def _columns(self) -> dict[str, Any]:
        points = zip(
            ("2.5%", "median", "97.5%"), zip(*self.summary.values(), strict=True), strict=True
        )
        return {"variable": list(self.summary), **dict(points)}

    def plot(self, ax: Any = None) -> Any:
        """Plot a histogram of each variable.

        Parameters
        ----------
        ax : sequence of Axes, optional
            One for each variable. By default a new figure is made.

        Returns
        -------
        ndarray of Axes
        """
        return plot_posterior(ax, self.posterior["posterior"], list(self.summary))


def fit_bayes(
    proxy: ArrayLike,
    outcome: ArrayLike,
    *,
    family: str | None = None,
    n: int | None = None,
    m: int = 1,
    k: int = 1,
    alpha: float | None = None,
    threshold: float | None = None,
    delta: float | None = None,
    draws: int = 1000,
    tune: int = 500,
    higher_is_better: Direction = False,
    missing: Missing = "error",
    ids: ArrayLike | None = None,
    seed: checks.Seed = None,
) -> BayesianFit:
    """Sample the posterior of one family's dependence, with PyMC.

    Priors are uniform on Kendall's tau and on Student's 1 / df, and Jeffreys' on the share that
    meets a threshold. The success probability is given both assuming no family, as `p`, and
    assuming this one, as `p_if_family`.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample.
    family : str, optional
        One of the families of `fit`; by default, the one that fits best.
    n : int, optional
        The number of candidates scored. It adds `p` and `p_if_family`.
    m, k : int
        The numbers of best-scored candidates tested, and of good ones needed.
    alpha, threshold : float, optional
        With `n` or `delta`: the share of outcomes that is good, or the outcome that is good
        enough. Boolean outcomes need neither.
    delta : float, optional
        A failure probability. It adds `log10_n`, for the least n that fails no more often.
    draws, tune : int
        The draws kept, and those spent on tuning, in each of four chains.
    higher_is_better : bool or pair of bool
        The direction of both columns, or of the proxy and of the outcome.
    missing : {"error", "fail"}
        Whether a missing outcome is refused, or counts as a failure.
    ids : array_like, optional
        A label for each row's candidate. Each counts once, by its first row, as in `certify`.
    seed : int or Generator, optional
        Makes the draws repeatable.

    Returns
    -------
    BayesianFit
        With a `summary`, and the draws in `posterior`.
    """
    families = tuple(FAMILIES) if family is None else (family,)
    fitted = fit(
        proxy,
        outcome,
        families=families,
        higher_is_better=higher_is_better,
        missing=missing,
        ids=ids,
        seed=seed,
    )
    best, ranks, rng = fitted.copula, fitted.ranks, checks.generator(seed)
    race = estimate = at_sample_size = None
    if n is not None or delta is not None:
        race = ranks.race(threshold=threshold, alpha=alpha, n=m if n is None else n, m=m, k=k)
        delta = None if delta is None else arguments.delta(delta)
    options = {"draws": checks.whole("draws", draws, 10), "tune": checks.whole("tune", tune, 10)}
    names = ["tau", "df"] if isinstance(best, StudentT) else ["tau"]
    data, convergence = sample_posterior(
        _model(best, ranks), names, seed=rng, target_accept=0.9, **options
    )

    posterior = data["posterior"]
    values = {name: posterior[name].values.ravel() for name in names}
    copulas = [_member(best, *row) for row in zip(*values.values(), strict=True)]
    if race is not None:
        share, count = good_share(ranks, race)
        shares = np.full(len(copulas), share)
        if count is not None:
            shares = values["alpha"] = rng.beta(count + 0.5, ranks.size - count + 0.5, shares.size)
        cases = list(zip(copulas, shares, strict=True))
        if n is not None:
            estimate = estimate_race(ranks.pilot, race, 0.95, rng)
            values["p"] = rng.choice(estimate.draws.ravel(), len(cases))
            values["p_if_family"] = np.array([fitted_success(c, ranks, race, a) for c, a in cases])
        if delta is not None:
            values["log10_n"] = np.array([_log10_n(c, a, delta, race) for c, a in cases])

    summary = {}
    for name, column in values.items():
        posterior[name] = posterior["tau"].copy(data=column.reshape(posterior["tau"].shape))
        summary[name] = tuple(np.quantile(column, [0.025, 0.5, 0.975], method="nearest").tolist())
    if estimate is not None:
        summary["p"] = estimate.interval[0], estimate.estimate, estimate.interval[1]
    if race is not None and delta is not None and summary["log10_n"][1] < math.inf:
        median = max(race.m, int_from_log(summary["log10_n"][1] * math.log(10) - 1e-12))
        sized = dataclasses.replace(race, n=median)
        at_sample_size = estimate_race(ranks.pilot, sized, 0.95, rng)
    return BayesianFit(
        family_name(best),
        summary,
        convergence,
        fitted.goodness,
        estimate,
        at_sample_size,
        fitted.notes,
        data,
    )


def _member(best: Family, tau: float, df: float | None = None) -> Family:
    return (best if df is None else dataclasses.replace(best, df=df)).with_tau(tau)  # type: ignore[type-var]


def _log10_n(copula: Family, alpha: float, delta: float, race: Race) -> float:
    n, _ = least_n(alpha, copula, delta, race.m, race.k)
    return math.log10(n) if n else math.inf


def _model(best: Family, ranks: Ranks) -> Any:
    pymc, likelihood = import_pymc(), Likelihood.of(best, ranks)
    tau_error = likelihood.tau_error(best)

    def window(centre: float, error: float, limits: tuple[float, float]) -> Floats:
        return np.clip([centre - 6 * error, centre + 6 * error], *limits)

    low, high = tau_range(best)
    strongest = max(0.95, (1 + abs(best.tau)) / 2)  # the likelihood is singular at 1
    windows = [window(best.tau, tau_error, (max(low, -strongest), min(high, strongest)))]
    if isinstance(best, StudentT):
        windows.append(window(1 / best.df, inverse_df_error(best, ranks), (1 / MAX_DF, 1 / MIN_DF)))
    nodes = [chebyshev.chebpts1(count) for count in _NODES[: len(windows)]]
    taus, *inverse_dfs = (np.interp(x, [-1, 1], w) for x, w in zip(nodes, windows, strict=True))
    dfs = 1 / inverse_dfs[0] if inverse_dfs else [None]
    table = np.array([[likelihood(_member(best, t, df)) for df in dfs] for t in taus])
    coefficients = chebyshev.chebfit(nodes[0], table - table.max(), _NODES[0] - 1)
    if inverse_dfs:
        coefficients = chebyshev.chebfit(nodes[1], coefficients.T, _NODES[1] - 1).T

    # The pseudo-likelihood takes ranks for true quantiles, and so is too sure of tau. Flatten it
    # until its spread is at least that of the sample tau.
    coefficients /= max(1.0, likelihood.curvature(best) * tau_error**2)

    with pymc.Model() as model:
        bases = []
        for name, (first, last), count in zip(("tau", "inverse_df"), windows, _NODES, strict=False):
            value = pymc.Uniform(name, first, last)
            angle = pymc.math.arccos((2 * value - first - last) / (last - first) * (1 - 1e-12))
            bases.append(pymc.math.cos(np.arange(count) * angle))
        along_df = bases[1] if inverse_dfs else np.ones(1)
        pymc.Potential("likelihood", (bases[0][:, None] * coefficients * along_df).sum())
        if inverse_dfs:
            pymc.Deterministic("df", 1 / model["inverse_df"])
    return model
