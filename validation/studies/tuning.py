"""Section 7.4 of the thesis on the air path, and the coverage of `tune`'s certificate."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import stats

import controltune as ct
from oocopula import sequential
from validation.harness import FALSE_ALARM, Check, Settings, holds, note, rate, target

THRESHOLD = ct.airpath.THRESHOLD
RISKS = {"delta": 0.1, "beta1": 0.05, "beta2": 0.05}
# The thesis' single run of Algorithm 7.2.
THESIS_PAIRS, THESIS_ALPHA, THESIS_RHO = 1544, 0.5654, 0.4907


def run(settings: Settings) -> Iterator[Check]:
    yield from _section_7_4(settings)
    yield from _defaults(settings)
    yield from _coverage(settings)


def _estimates(nominal: np.ndarray, perturbed: np.ndarray) -> tuple[float, float]:
    tau = stats.kendalltau(nominal, perturbed).statistic
    return float(np.mean(perturbed <= THRESHOLD)), float(np.sin(np.pi / 2 * tau))


def _spread(values: np.ndarray) -> str:
    return f"least {values.min():.2f}, mean {values.mean():.2f}, greatest {values.max():.2f} s"


def _section_7_4(settings: Settings) -> Iterator[Check]:
    problem, rng, samples = ct.airpath.problem(), settings.rng(), settings.size(6, 100)
    pairs = np.array(problem.sample_pairs(samples * THESIS_PAIRS, rng))
    alpha, rho = _estimates(*pairs)
    errors = np.std([_estimates(*part) for part in np.split(pairs, samples, 1)], axis=0, ddof=1)
    reach = stats.t.isf(FALSE_ALARM / 2, samples - 1) * np.sqrt(1 + 1 / samples)
    for name, ours, theirs, error in zip(
        ("alpha", "rho"), (alpha, rho), (THESIS_ALPHA, THESIS_RHO), errors, strict=True
    ):
        yield holds(
            f"the thesis' {name} of {theirs} could be a sample of 1,544 from our air path",
            f"ours is {ours:.4f}; such samples have a standard deviation of {error:.4f}",
            abs(ours - theirs) <= reach * error,
        )

    runs = settings.size(8, 1000)
    stops, tests = np.empty(runs), np.empty(runs)
    for k in range(runs):
        tuned = ct.tune(problem, threshold=THRESHOLD, method="copula", seed=rng, progress=False)
        stops[k] = len(tuned.plotted["proxy"])
        tests[k] = problem.performance(tuned, *problem.sample_plants(1, rng))[0]
    low, median, high = np.quantile(stops, [0.025, 0.5, 0.975])
    yield note(
        "Algorithm 7.2's stopping time (thesis: 1,544 in one run)",
        f"median {median:,.0f}; 95% of {runs:,} runs from {low:,.0f} to {high:,.0f}",
    )
    for n in (2500, 4000):
        bound = sequential.stopping_time_bound(n, alpha, rho, **RISKS)
        yield rate(f"Theorem 7.2: stopped by {n:,}", int(np.sum(stops <= n)), runs, low=bound)
    passed = int(np.sum(tests <= THRESHOLD))
    yield rate("Theorem 7.3: each run's controller passes on a new plant", passed, runs, low=0.7)
    yield note("those tests (thesis: all 1,000 pass; 0.54, 2.74, 4.89 s)", _spread(tests))

    size = settings.size(1000, 10_000)
    fleet = ct.fleet_test(problem, tuned, size=size, threshold=THRESHOLD, seed=rng)
    yield rate("one such controller passes on a fleet", fleet.passed, size, low=0.7)
    yield note("that fleet (thesis: all 10,000 pass; 0.94, 2.48, 4.80 s)", _spread(fleet.costs))
    yield note(
        "90% of the independent runs' tests settle within", f"{np.quantile(tests, 0.9):.2f} s"
    )


def _defaults(settings: Settings) -> Iterator[Check]:
    if settings.quick:
        return
    problem, size = ct.airpath.problem(), 50_000
    for seed in range(settings.seed, settings.seed + 5):
        start = time.perf_counter()
        tuned = ct.tune(problem, seed=seed, progress=False)
        took = time.perf_counter() - start
        costs = ct.fleet_test(problem, tuned, size=size, seed=seed).costs
        share = np.mean(costs <= 2.0)
        yield target(
            f"defaults, seed {seed}: within 2.0 s on 90% of plants, in under a minute",
            f"{share:.1%} of {size:,} plants; certified {tuned.threshold:.3f} s; took {took:.0f} s",
            bool(share >= 0.9 and took < 60),
        )


def _coverage(settings: Settings) -> Iterator[Check]:
    """The plants are a list, so the true share that a controller passes on is known exactly."""
    airpath, rng, runs = ct.airpath.problem(), settings.rng(), settings.size(15, 300)
    plants = airpath.sample_plants(1000, rng)
    problem = ct.TuningProblem(
        airpath.A,
        airpath.B,
        [0, 0, 0, 1],
        x0=airpath.x0,
        steps=40,
        horizon=3,
        u_min=-0.15,
        u_max=0.15,
        index="iae",
        uncertainty=zip(*plants, strict=True),
    )

    def attempt(threshold: float | None) -> tuple[ct.Tuning, np.ndarray]:
        tuned = ct.tune(problem, threshold=threshold, budget=2000, seed=rng, progress=False)
        controller, every = problem.build(problem.design(tuned)), problem.scenarios(plants, rng)
        trials = problem.trial(partial(problem.run, controller, every))
        safe = (trials["extra_delay"] <= 1) & (tuned.robustness.disk_margin >= 0.5)  # type: ignore[union-attr]
        return tuned, np.where(safe, trials["cost"], np.inf)

    results = [attempt(None) for _ in range(runs)]
    false = sum(
        tuned.certified and np.mean(costs <= tuned.threshold) < 0.9 for tuned, costs in results
    )
    yield rate("tune with no threshold certifies a false statement", false, runs, high=0.05)
    naive = sum(np.mean(costs <= tuned.quantile) < 0.9 for tuned, costs in results)
    yield note("the quantile seen in ranking would be false", f"{naive}/{runs} times")

    # The hardest threshold to be honest about is one that good controllers just miss.
    borderline = float(np.quantile([np.quantile(costs, 0.89) for _, costs in results], 0.25))
    results = [attempt(borderline) for _ in range(runs)]
    short = [tuned.certified for tuned, costs in results if np.mean(costs <= borderline) < 0.9]
    claim = f"tune certifies a borderline threshold falsely ({len(short)} controllers fell short)"
    yield rate(claim, sum(short), runs, high=0.05)
