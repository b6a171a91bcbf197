"""A funnel's probability against three other routes, and plans from data against the truth."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats

import oocopula as oo
from oocopula.toolkit.tables import read_table
from validation import funnel_reference as reference
from validation.harness import Check, Settings, holds, note, rate, skipped

# A file's scores in the order of their stages and last its outcome, and whether higher is better.
TABLES = [
    ("nb201_funnel.csv", ["synflow", "cifar10", "imagenet16"], True),
    ("nb201_zero_cost.csv", ["nwot", "val_accs"], True),
    ("nb201_zero_cost.csv", ["params", "jacov", "synflow", "val_accs"], True),
    ("blat_five_scores.csv", ["site_independent", "esm1v_mean", "fitness"], True),
    ("blat_esm.csv", ["predicted", "measured"], True),
    ("enamine_docking.csv", ["surrogate", "score"], False),
    ("xgboost_a6a.csv", ["heart", "w6a", "error"], False),
]
_COSTS = {2: (1, 1000), 3: (1, 100, 1000), 4: (1, 10, 100, 1000)}


def run(settings: Settings) -> Iterator[Check]:
    yield from against_quadrature(settings)
    yield from against_simulation(settings)
    yield against_tallis()
    yield from plans_from_data(settings)


def random_correlations(rng: np.random.Generator, size: int) -> np.ndarray:
    """From one shared factor, strong or weak, and a second of either sign."""
    loadings = np.column_stack([rng.uniform(0.2, 1, size), rng.normal(0, 0.3, size)])
    covariance = loadings @ loadings.T + np.diag(rng.uniform(0.15, 1, size) ** 2)
    deviations = np.sqrt(covariance.diagonal())
    return covariance / np.outer(deviations, deviations)


def random_pair(rng: np.random.Generator, strongest: float) -> Any:
    import pyvinecopulib as pv

    name = rng.choice(["gaussian", "student", "clayton", "gumbel", "frank", "joe"])
    tau = rng.uniform(0.05, strongest)
    if name == "student":
        parameters = [oo.Gaussian.from_tau(tau).rho, rng.uniform(3, 10)]
    else:
        parameters = [getattr(oo, name.title()).from_tau(tau).parameters[0]]
    rotation = int(rng.choice([0, 180])) if name in ("clayton", "gumbel", "joe") else 0
    family = getattr(pv.BicopFamily, name)
    return pv.Bicop(family=family, rotation=rotation, parameters=np.reshape(parameters, (-1, 1)))


def random_vine(rng: np.random.Generator, size: int) -> Any:
    import pyvinecopulib as pv

    order = (rng.permutation(size) + 1).tolist()
    structure = pv.DVineStructure(order) if rng.integers(2) else pv.CVineStructure(order)
    trees = [
        [random_pair(rng, 0.7 / (tree + 1)) for _ in range(size - 1 - tree)]
        for tree in range(size - 1)
    ]
    return pv.Vinecop.from_structure(structure=structure, pair_copulas=trees)


def vine_draws(vine: Any, size: int) -> np.ndarray:
    """Quasi-random rows, by pyvinecopulib's own transform. `size` is a power of 2."""
    return vine.inverse_rosenblatt(stats.qmc.Sobol(vine.dim, seed=0).random(size))


def against_quadrature(settings: Settings) -> Iterator[Check]:
    import pyvinecopulib as pv

    rng, errors = settings.rng(), []
    for case in range(settings.size(1, 120)):
        m = int(rng.integers(1, 30))
        second = int(m * np.exp(rng.uniform(0.7, 5)))
        sizes = int(second * np.exp(rng.uniform(0.5, 5))), second, m
        k = int(rng.integers(1, min(m, 4) + 1))
        alpha = float(np.clip((m / sizes[0]) ** 0.5 * k / m * np.exp(rng.normal()), 1e-5, 0.5))
        if case % 4 < 3:
            matrix = random_correlations(rng, 3)
            funnel = oo.Funnel.gaussian(matrix)
            expected = reference.gaussian_two_stages(matrix, sizes, alpha, k)
        else:
            pairs = [random_pair(rng, strongest) for strongest in (0.7, 0.7, 0.5)]
            structure, trees = pv.DVineStructure([2, 1, 3]), [pairs[:2], pairs[2:]]
            vine = pv.Vinecop.from_structure(structure=structure, pair_copulas=trees)
            funnel, expected = oo.Funnel(vine), reference.vine_two_stages(pairs, sizes, alpha, k)
        errors.append(abs(funnel.success_probability(sizes, alpha, k) - expected))
    evidence = f"worst error {max(errors):.1e} and median {np.median(errors):.1e} in {len(errors)}"
    yield holds("two scoring stages agree with quadrature to 1e-4", evidence, max(errors) < 1e-4)


def against_simulation(settings: Settings) -> Iterator[Check]:
    """Each race draws from a million of the vine's own draws, which are far dearer than races."""
    rng, races = settings.rng(), settings.size(2000, 100_000)
    for sizes in [(30, 8, 2), (60, 20, 6, 2), (60, 24, 10, 4, 1)][: settings.size(1, 3)]:
        for _ in range(settings.size(1, 3)):
            vine = random_vine(rng, len(sizes))
            pool = vine_draws(vine, settings.size(2**14, 2**20))
            draw: Any = partial(rng.choice, pool)
            wins = reference.simulate(draw, sizes, 0.1, races)
            p = oo.Funnel(vine).success_probability(sizes, 0.1)
            yield rate(f"a random vine, sizes {sizes}", wins, races, low=p, high=p)


def against_tallis() -> Check:
    """One pick's chance of meeting each threshold is its distribution function, so gives its mean.

    A last stage that keeps one at random turns the two stages before it into an infinite funnel.
    """
    matrix = np.array([[1, 0.4, 0, 0.5], [0.4, 1, 0, 0.7], [0, 0, 1, 0], [0.5, 0.7, 0, 1]])
    funnel, sizes = oo.Funnel.gaussian(matrix), (10**8, 10**7, 5 * 10**5, 1)
    thresholds = np.arange(-6, 3.1, 0.5)
    below = [funnel.success_probability(sizes, special.ndtr(z)) for z in thresholds]
    mean = thresholds[-1] - np.trapezoid(below, thresholds)
    expected = reference.tallis_mean(matrix[np.ix_([0, 1, 3], [0, 1, 3])], (0.1, 0.05))
    evidence = f"{mean:.4f} against {expected:.4f}"
    return holds("the gain for large n is Tallis'", evidence, abs(mean - expected) < 2e-3)


def plans_from_data(settings: Settings) -> Iterator[Check]:
    rng = settings.rng()
    # The best first scores are artefacts, and both scores are in grades.
    rows = rng.multivariate_normal(np.zeros(3), 0.6 + 0.4 * np.eye(3), 20_000)
    rows[rows[:, 0] < -2.5, 2] = 3
    yield from _coverage(settings, "artefacts and ties", (4 * rows).round())
    yield from _coverage(settings, "useless scores", rng.random((20_000, 3)))
    for name, columns, higher in TABLES:
        if (path := settings.data(name)) is None:
            yield skipped(name)
            continue
        table = read_table(path, columns)
        rows = np.column_stack([table.numbers(column) for column in columns])
        yield from _coverage(settings, " -> ".join(columns), -rows if higher else rows)


def _coverage(settings: Settings, name: str, rows: np.ndarray) -> Iterator[Check]:
    rng, truth, trials = settings.rng(), oo.Funnel.from_table(rows), settings.size(2, 100)
    question: dict[str, Any] = {"costs": _COSTS[rows.shape[1]], "budget": 8000}
    for size, alpha in [(300, 0.05), (300, 0.01), (2000, 0.01)][: settings.size(1, 3)]:
        samples = (oo.Funnel.from_table(rng.choice(rows, size)) for _ in range(trials))
        plans = [sample.plan(alpha, **question) for sample in samples]
        true = np.array([truth.success_probability(plan.sizes, alpha) for plan in plans])
        low, high = np.transpose([plan.interval for plan in plans])  # type: ignore[arg-type]
        claim = f"{name}, {size:,} rows, alpha {alpha}"
        yield rate(claim, np.sum((low <= true) & (true <= high)), trials, low=0.9)
        own = np.mean([plan.probability for plan in plans])
        means = f"{low.mean():.2f} to {high.mean():.2f}; true {true.mean():.2f}, own rows {own:.2f}"
        yield note("  its mean interval", means)
