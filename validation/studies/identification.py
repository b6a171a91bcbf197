"""Identification from inputs and outputs: does the uncertainty cover, and do certificates hold?"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats

import controltune as ct
from controltune import lpv
from validation.harness import FALSE_ALARM, Check, Settings, holds, note, rate, skipped, target
from validation.logs import (
    FOURTH_ORDER,
    LAG,
    MIXED,
    SLOW_TAIL,
    WOOD_BERRY,
    KnownChannels,
    step_test,
)

TIMES = [5, 10, 20, 40, 80]
TASK: dict[str, Any] = {
    "setpoint": [1, 0],
    "load": {100: [0.3, 0.3]},
    "duration": 200,
    "u_min": -0.5,
    "u_max": 0.5,
    "horizon": 16,
    "index": {"iae_1": 1, "iae_2": 1},
}
NOISE = 0.1
# The plant, the samples, the drift, and the share of the rows that are lost.
CASES = {
    "Wood-Berry, 600 samples": (WOOD_BERRY, 600, 0.0, 0.0),
    "Wood-Berry, 150 samples, drift": (WOOD_BERRY, 150, 0.2, 0.0),
    "Wood-Berry, 600 samples, drift, 3% of rows lost": (WOOD_BERRY, 600, 0.2, 0.03),
    "Mixed forms, 400 samples, drift": (MIXED, 400, 0.2, 0.0),
    "Fourth order, 400 samples, drift": (FOURTH_ORDER, 400, 0.2, 0.0),
    "Slow tail, 400 samples, drift": (SLOW_TAIL, 400, 0.2, 0.0),
    "One lag, 60 samples": (LAG, 60, 0.0, 0.0),
    "One lag, 30,000 samples, drift": (LAG, 30_000, 0.2, 0.0),
    "Fourth order, 30,000 samples": (FOURTH_ORDER, 30_000, 0.0, 0.0),
    "Slow tail, 30,000 samples, drift": (SLOW_TAIL, 30_000, 0.2, 0.0),
}


def run(settings: Settings) -> Iterator[Check]:
    for name in list(CASES)[: settings.size(1, len(CASES))]:
        yield from case(name, settings)
    yield from step_tests(settings)
    yield from pooling(settings)
    yield from heaters(settings)


def case(name: str, settings: Settings) -> Iterator[Check]:
    (plant, samples, drift, lost), rng = CASES[name], settings.rng()
    models = []
    for _ in range(settings.size(3, 10 if plant is WOOD_BERRY or samples > 1000 else 100)):
        y, u = plant.log(samples, rng, noise=NOISE, drift=drift, hold=min(samples // 15, 10))
        gaps = rng.random(samples) < lost
        y[gaps], u[gaps] = np.nan, np.nan
        models.append(lpv.identify(y=y, u=u))
    shares = [covered(model, plant) for model in models]
    claim = f"{name}: the 95% bands hold the true step responses"
    yield _mean_share(claim, shares, 0.95)
    if len(plant.channels) == 1:
        gain = plant.channels[0][0][0][-1]
        inside = sum(low <= gain <= high for low, high in map(gain_interval, models))
        yield rate("  the interval holds the true gain", inside, len(models), low=0.95)
    refused, cautioned = np.sum([[bool(m.refusal), bool(m.caution)] for m in models], axis=0)
    yield note("  of those models", f"{refused} are refused, and {cautioned} have a caution")
    if plant is WOOD_BERRY and not lost and not settings.quick:
        yield from certificates([model for model in models if not model.refusal], rng)


def covered(model: lpv.TransferModel, plant: KnownChannels) -> float:
    """The share of the true step responses in their bands, at the times when they have begun."""
    truth = plant.steps(max(TIMES) + 1)[TIMES]
    low, high = np.quantile(model.step_responses(TIMES), [0.025, 0.975], axis=0)
    return float(np.mean(((low <= truth) & (truth <= high))[truth != 0]))


def gain_interval(model: lpv.TransferModel) -> tuple[float, float]:
    """The middle 95% of the first channel's gains, which are infinite where it integrates."""
    ends = np.array(
        [[draw[key][0][0][-1] for key in ("numerator", "denominator")] for draw in model.draws]
    )
    with np.errstate(divide="ignore"):
        low, high = np.quantile(ends[:, 0] / ends[:, 1], [0.025, 0.975], method="nearest")
    return low, high


def step_tests(settings: Settings) -> Iterator[Check]:
    """Up and down, on slow and reverse-acting plants, with dead times up to a third of the log."""
    rng, trials, errors, inside = settings.rng(), settings.size(8, 200), [], 0
    for _ in range(trials):
        gain, lag = rng.choice([-2.0, 2.0]), rng.choice([10, 50, 100, 200])
        plant = KnownChannels([[([gain], [lag, 1], rng.choice([0, 5, 40, 133]))]])
        y, u = step_test(plant, 400, rng.choice([1, 2, 5, 20, 50]), rng.choice([-10, 10]), rng)
        model = lpv.identify(y=y, u=u)
        low, high = gain_interval(model)
        inside += low <= gain <= high
        errors.append(np.inf if model.refusal else abs(model.numerator[0][0][-1] / gain - 1))
    yield rate("Step tests: the interval holds the true gain", inside, trials, low=0.95)
    evidence = f"its error is {np.median(errors):.1%} in the median, and at most {max(errors):.1%}"
    yield holds("  the gain has the right sign", evidence, max(errors) < 1)


def pooling(settings: Settings) -> Iterator[Check]:
    """Two logs of 300 samples, of which the second may have another gain."""
    rng, trials = settings.rng(), settings.size(2, 50)
    for ratio in (1, 1.15, 1.3):
        told = 0
        for _ in range(trials):
            (y, u), (other_y, other_u) = LAG.log(300, rng), LAG.log(300, rng)
            model = lpv.identify(y=[y, other_y], u=[u, other_u / ratio])
            told += any(finding.kind == "disagreement" for finding in model.findings)
        if ratio == 1:
            yield rate("Two logs of one plant are said to disagree", told, trials, high=0.05)
        else:
            yield note(f"  with gains {ratio - 1:.0%} apart", f"{told} of {trials}")


def certificates(models: list[lpv.TransferModel], rng: np.random.Generator) -> Iterator[Check]:
    shares, slack = [], []
    for model in models:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tuned = ct.tune(model.tracking_problem(**TASK), budget=3000, seed=0)
        if tuned.certified:
            costs = np.array([true_cost(tuned.controller(), rng) for _ in range(20)])
            shares.append(float(np.mean(costs <= tuned.threshold)))
            slack.append(tuned.threshold / np.median(costs))
    yield note("  tuned on them", f"{len(shares)} of {len(models)} are certified")
    if len(shares) > 1:
        yield _mean_share("  runs on the true plant that meet the threshold", shares, 0.9)
        yield note("  the threshold over the true median cost", f"{np.median(slack):.2f}")


def true_cost(controller: ct.TrackingMPC, rng: np.random.Generator) -> float:
    """The task's IAE on the true column, whose outputs are summed from its step responses."""
    setpoint, samples = np.array(TASK["setpoint"]), TASK["duration"] + 1
    steps, y, last = WOOD_BERRY.steps(samples), np.zeros((samples, 2)), np.zeros(2)
    y[100:] += TASK["load"][100]
    for t in range(samples - 1):
        u = controller.step(y[t] + rng.normal(0, NOISE, 2), setpoint)
        y[t:] += steps[: samples - t] @ (u - last)
        last = u.copy()
    return float(np.trapezoid(np.abs(y - setpoint), axis=0).sum())


def _mean_share(claim: str, shares: list[float], wanted: float) -> Check:
    """Shares within one log are dependent, so the interval is over the logs."""
    mean = np.mean(shares)
    reach = stats.t.isf(FALSE_ALARM, len(shares) - 1) * stats.sem(shares)
    evidence = f"{mean:.1%} (standard error {stats.sem(shares):.1%}) over {len(shares)} logs"
    verdict = target if mean + reach >= wanted else holds
    return verdict(claim, f"{evidence}, least {min(shares):.0%}", bool(mean >= wanted))


def heaters(settings: Settings) -> Iterator[Check]:
    path = settings.data("tclab_mimo.csv")
    if path is None:
        yield skipped("tclab_mimo.csv")
        return
    outputs = [f"Temperature {k} (degC)" for k in (1, 2)]
    inputs = [f"Heater {k} (%)" for k in (1, 2)]
    for share in (0.25, 0.3, 0.15)[: settings.size(1, 3)]:
        model = lpv.identify(path, outputs=outputs, inputs=inputs, hold_out=share)
        states = lpv.identify(path, states=outputs, inputs=inputs, hold_out=share)
        ours, constant, theirs = (
            " and ".join(f"{value:.3g}" for value in errors)
            for errors in (
                model.held_out.free_run,
                model.held_out.constant,
                states.held_out.free_run,
            )
        )
        yield target(
            f"Two heaters, last {share:.0%} held out: the free run beats the best constant",
            f"{ours} K against {constant} K; from states, {theirs} K"
            f"{' (refused)' if states.refusal else ''}",
            bool(np.all(model.held_out.free_run < model.held_out.constant)),
        )
