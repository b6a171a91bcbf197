"""Theorem 7.1 of the thesis: the race's lower bound for a copula within nu of Gaussian."""

from typing import NamedTuple

import numpy as np
from scipy import special

from oocopula.copulas.gaussian import Gaussian, rho_from_tau
from oocopula.data.kendall import tau_a
from oocopula.data.path import Path
from oocopula.data.pilot import Pilot
from oocopula.data.race import Race
from oocopula.exact.probability import success_probability
from oocopula.gaussian.bound import lower_bound
from oocopula.gaussian.confidence import Bounds, alpha_lower, tau_lower


class Contradiction(NamedTuple):
    """Only `seen` of the `best` best-scored pairs are good, where `nu` promises more."""

    nu: float
    best: int
    seen: int
    promised: float

    def __str__(self) -> str:
        return (
            f"The pilot contradicts nu = {self.nu:g}: {self.seen:,} of its {self.best:,} "
            f"best-scored pairs are good, where that would give at least about "
            f"{self.promised:,.0f}."
        )


def gaussian_lower(
    pilot: Pilot, path: Path, race: Race, error: float, nu: float, bounds: Bounds
) -> tuple[float, Contradiction | None]:
    """The bound at confidence 1 - error, and any evidence against nu.

    Half of the error bounds rho and half bounds alpha, unless alpha is given.
    """
    _refuse_unsuited(pilot, race, bounds)
    n, m, k = race.n, race.m, race.k
    each = error if race.alpha else error / 2
    alpha = race.alpha or alpha_lower(int(path.good[-1]), pilot.size, each, bounds)
    rho = rho_from_tau(tau_lower(tau_a(pilot.proxy, pilot.outcome), pilot.size, each, bounds))
    if bounds == "thesis":
        bound = float(lower_bound(n, alpha, rho)) - nu if rho > 0 else 0.0
    else:  # the exact p rises with alpha and rho, and each pick used loses at most nu of it
        picks = {*(k * 2**power for power in range((m // k).bit_length())), m}
        bound = max(success_probability(n, j, alpha, Gaussian(rho), k=k) - j * nu for j in picks)
    seen = pilot.path(np.quantile(pilot.outcome, alpha, method="higher")) if race.alpha else path
    return max(0.0, bound), _shortfall(seen, alpha, Gaussian(rho), nu, error)


def _refuse_unsuited(pilot: Pilot, race: Race, bounds: Bounds) -> None:
    if pilot.untested:
        raise ValueError('assume="gaussian" needs every outcome, but only the best-scored have one')
    if bounds == "thesis" and race.k > 1:
        raise ValueError('bounds="thesis" is for k = 1')
    if race.alpha and np.mean(pilot.outcome < np.inf) < race.alpha:
        raise ValueError("fewer than a share alpha of the outcomes are finite")
    # Among tied scores the race picks blindly, which no Gaussian copula does.
    selected = pilot.size * race.m / race.n
    near_top = pilot.ends[:-1] < max(10, 3 * selected)
    if race.m < race.n and (longest := np.diff(pilot.ends)[near_top].max()) > max(1, selected / 2):
        raise ValueError(
            f'assume="gaussian" needs a proxy without ties where the race picks, but {longest:,} '
            "of the pilot's best scores are equal; leave out assume, as the default allows ties"
        )


def _shortfall(
    path: Path, alpha: float, copula: Gaussian, nu: float, error: float
) -> Contradiction | None:
    """Whether the pilot's best pairs are good less often than even the lower bounds promise."""
    for j in (groups := [4**power for power in range(1, 8) if 4**power < path.size]):
        promised = max(0.0, success_probability(path.size, 1, alpha, copula, pool=j) - nu)
        seen = round(np.interp(j, path.passed, path.good))
        if special.bdtr(seen, j, promised) < error / len(groups):
            return Contradiction(nu, j, seen, j * promised)
    return None
