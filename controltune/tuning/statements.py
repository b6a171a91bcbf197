"""Findings in words. Limits are rounded up and shares down, so that the words are true."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from controltune.performance.indices import describe_feature
from controltune.problems.requirements import OF_THE_MODEL, SAFETY
from oocopula.sequential.statements import at_most
from oocopula.toolkit.results import at_least, in_full, paragraphs, text_table

Table = tuple[list[str], list[list[str]]]

_KEEP_LIMITS = "A larger budget, a longer horizon, a smaller step, or less uncertainty may do it."
_SAFETY_REMEDIES = {
    "crossing": _KEEP_LIMITS,
    "extra_delay": "Faster sampling, a longer run, or less uncertainty may allow one.",
    "offset": "The run may be too short for integral action to finish its work.",
    "delayed_crossing": _KEEP_LIMITS,
    "disk_margin": "Faster sampling or a longer run may allow it, or set min_disk_margin lower.",
    "input_noise": "A longer run may allow a calmer controller, or set input_noise in limits.",
}
_FEW = 5
_FAILURES = {
    "infeasible": "became infeasible",
    "diverged": "diverged",
    "unsettled": "had an infinite index, as when a response never settles",
}


def tuning_verdict(tuning: Any) -> str:
    """A `Tuning`'s certificate, or what could not be certified and how near it came."""
    share = f"{at_least(tuning.probability)} of {tuning.plants}"
    if tuning.certified:
        return _certificate(tuning, tuning.threshold)
    if tuning.obstacle in tuning.conditions:
        missed = [name for name, rate in tuning.pass_rates.items() if rate < tuning.probability]
        shortfalls = [_shortfall(tuning, n) for n in dict.fromkeys([tuning.obstacle, *missed])]
        verdict = f"NOT certified: no controller was found that meets every condition on {share}."
        return " ".join([verdict, *shortfalls])
    if np.isinf(tuning.threshold):
        claim = f"any limit on {tuning.index} to hold on {share}"
        return f"NOT certified: too many runs failed for {claim}."
    limit = at_most(tuning.threshold, tuning.unit)
    return f"NOT certified: the tests did not show that {tuning.index} is {limit} on {share}."


def _shortfall(tuning: Any, name: str, subject: str = "The best") -> str:
    clause, reached = tuning.conditions[name], _reached(name, tuning.reached.get(name))
    missed = f"{subject} did not show that {clause}"
    if name in OF_THE_MODEL:
        return f"{missed}: it came to {reached}." if reached else f"{missed}."
    near = reached and f", and came to {reached} on {at_least(tuning.probability)} of them"
    return f"{missed}: it met that on {at_least(tuning.pass_rates[name])} of its tests{near}."


def _reached(name: str, value: float | None) -> str:
    """How near a requirement came, or nothing where it has no number that a reader knows."""
    if value is None or not math.isfinite(value):
        return ""
    if name in ("crossing", "delayed_crossing"):
        return f"{100 * abs(value):.3g}% {'over' if value > 0 else 'inside'}"
    if name in ("offset", "input_noise"):
        return f"{100 * value:.3g}%" if value < 1 else "100% or more"
    return f"{value:.4g}"


def describe_tuning(tuning: Any) -> str:
    """All that a `Tuning` prints."""
    untested = [name for name in tuning.problem.requirements.most if name not in tuning.conditions]
    return paragraphs(
        tuning.statement,
        f"This study was finished without the conditions {', '.join(untested)}. Start a new one"
        " before relying on this controller for them."
        if untested
        else "",
        tuning_tests(tuning),
        "" if tuning.certified else _advice(tuning),
        _requirement_table(tuning),
        str(tuning.robustness or ""),
        _copula_claim(tuning.copula) if tuning.copula else "",
        f"Used {tuning.simulations:,} trials, with seed {tuning.seed}.",
        design_in_words(tuning.Q, tuning.R, **tuning.settings),
    )


def tuning_tests(tuning: Any) -> str:
    """How a `Tuning`'s tests went."""
    return (
        f"It passed {tuning.passed:,} of {tuning.tests:,} tests on fresh plants"
        f"{_failures(tuning.failures)}. On the nominal plant it gives"
        f" {_quantity(tuning.nominal, tuning.unit)}."
    )


def design_in_words(Q: Any, R: Any, **settings: Any) -> str:
    """A controller's weights and settings."""
    return paragraphs(
        f"Q =\n{_rows(Q)}",
        f"R =\n{_rows(R)}",
        "; ".join(f"{name} = {_numbers(value)}" for name, value in settings.items()),
    )


def _advice(tuning: Any) -> str:
    room, obstacle = tuning.robustness, tuning.obstacle
    if obstacle == "extra_delay" and room and room.sound < tuning.probability:
        return (
            "It is not sound without that delay either, so a waiver would not make it safe. The"
            " run may be too short for the loop to come to rest, or the uncertainty too wide"
            " for one controller."
        )
    if obstacle in SAFETY:
        return f'{_SAFETY_REMEDIES[obstacle]} To accept the risk, set waive = "{obstacle}".'
    if obstacle in tuning.conditions:
        return "Loosen that limit, or raise the budget."
    if np.isfinite(tuning.quantile) and np.isfinite(tuning.threshold):
        return (
            f"About {_quantity(tuning.quantile, tuning.unit)} is within reach (an estimate). Leave"
            " out the threshold to certify the tightest possible, or raise the budget."
        )
    unsettled = "The run may be too short, or an offset may need integrate = true."
    if tuning.problem.has_integral_action:
        unsettled = "The run may be too short, or the band too narrow for the noise."
    remedies = {
        "infeasible": "Soft constraints (soft = 1e4) or a longer horizon may keep it feasible.",
        "diverged": "The input limits may be too tight to stabilise every plant.",
        "unsettled": unsettled,
    }
    commonest = max(remedies, key=tuning.failures.__getitem__)
    return remedies[commonest] if tuning.failures[commonest] else ""


def _copula_claim(copula: Mapping[str, Any]) -> str:
    if not copula["stopped"]:
        return f"Algorithm 7.2's own rule was not met in {copula['drawn']:,} pairs."
    return (
        "Algorithm 7.2 stopped after {stopping_time:,} pairs, with alpha = {alpha:.4f} and"
        " rho = {rho:.4f}. The thesis puts its controller's chance on one new plant at {chance}"
        " or more. That is not proven: it assumes a copula within nu = {nu:g} of Gaussian, and"
        " uses fixed-n confidence bounds at a stopping time. The verdict above needs neither."
    ).format(**copula, chance=at_least(copula["overall"]))


def describe_fleet(fleet: Any) -> str:
    """All that a `Fleet` prints."""
    return paragraphs(
        fleet_tests(fleet), fleet.statement, _requirement_table(fleet), str(fleet.robustness)
    )


def fleet_tests(fleet: Any) -> str:
    """How a `Fleet`'s tests went."""
    met = "finite" if fleet.threshold is None else at_most(fleet.threshold, fleet.unit)
    least, mean, most, usual = (
        _quantity(value, fleet.unit)
        for value in (fleet.minimum, fleet.mean, fleet.maximum, fleet.quantile)
    )
    also = ", with every requirement met" if fleet.conditions else ""
    text = f"On {fleet.passed:,} of {fleet.size:,} plants, {fleet.index} was {met}{also}"
    text += f"{_failures(fleet.failures)}."
    if math.isfinite(fleet.mean):
        text += (
            f" Where it was finite, the least was {least}, the mean {mean} and the greatest {most}."
        )
    if math.isfinite(fleet.quantile):
        text += f" On {at_least(fleet.probability)} of the plants it was within {usual}."
    return text


def fleet_verdict(fleet: Any) -> str:
    """A `Fleet`'s certificate, or why there is none."""
    if math.isfinite(fleet.limit):
        return _certificate(fleet, fleet.limit)
    missed = [name for name, rate in fleet.pass_rates.items() if rate < fleet.probability]
    claim = (
        f"a limit on {fleet.index} that holds on {at_least(fleet.probability)} of {fleet.plants}"
    )
    verdict = f"NOT certified: too few passed for {claim}."
    return " ".join([verdict, *(_shortfall(fleet, name, "Its tests") for name in missed)])


def stepped_notes(unjudged: Sequence[str], mishaps: Mapping[str, Any]) -> list[str]:
    """What a reader must also know of a user's controller."""
    notes = []
    if unjudged:
        notes.append(
            "Not judged, because it is not linear, or is on a limit, where the task ends:"
            f" {', '.join(unjudged)}."
        )
    if "clipped" in mishaps:
        notes.append("It asked for inputs beyond their limits, and those were clipped.")
    if "raised" in mishaps:
        notes.append(f"A run counts as infeasible if it raises, as with {mishaps['raised']!r}.")
    return notes


def describe_trade_off(front: Any) -> str:
    """All that a `TradeOff` prints."""
    first = front.tunings[0]
    if not first.certified:
        return str(first)
    return paragraphs(
        front_verdict(front),
        text_table(*front_table(front)),
        f"Used {first.simulations:,} trials, with seed {first.seed}.",
    )


def front_verdict(front: Any) -> str:
    """The certificates of a `TradeOff`, as one."""
    first, count = front.tunings[0], len(front.tunings)
    clauses = "; ".join(text for name, text in first.conditions.items() if name != front.feature)
    verdict = (
        f"Certified together, so choose any: with {at_least(first.confidence)} confidence, each"
        f" controller keeps {first.index} and {feature_in_words(first.problem, front.feature)}"
        f" within its own limits, on at least {at_least(first.probability)} of {first.plants}."
        f"{clauses and f' On each of those, {clauses}.'}"
    )
    notes = dict.fromkeys(note for tuning in front.tunings for note in tuning.notes)
    few = f"The front has only {count}: the two may hardly conflict, or the budget be too small."
    return " ".join([verdict, *notes, *[few] * (count < _FEW)])


def front_table(front: Any) -> Table:
    """A row for each controller of a `TradeOff`: its two limits, and some measurements."""
    least = "at least" if front.feature == "disk_margin" else "at most"
    header = ["controller", "index", front.feature, "nominal index", "margin", "mean travel"]
    return header, [
        [
            str(number),
            at_most(tuning.threshold, tuning.unit),
            f"{least} {in_full(limit)}",
            _quantity(tuning.nominal, tuning.unit),
            f"{tuning.robustness.disk_margin:.2f}",
            _numbers(tuning.robustness.input_travel),
        ]
        for number, (tuning, limit) in enumerate(zip(front.tunings, front.limits, strict=True), 1)
    ]


def feature_in_words(problem: Any, name: str) -> str:
    """A feature that can be traded against the index."""
    if name in OF_THE_MODEL:
        return f"the {name.replace('_', ' ')}"
    return describe_feature(name, problem.labels.output_names, problem.labels.input_names)


def left_out(result: Any) -> list[str]:
    """What the certificate of a `Tuning` or a `Fleet` does not say."""
    problem = result.problem
    untested = {*problem.requirements.waived, *problem.requirements.most} - {*result.conditions}
    always = [
        f"It is about {result.plants}, on this task and over one run of"
        f" {problem.steps * problem.sample_time:g} {problem.labels.time_unit}. It says nothing of"
        " other plants, set points or loads.",
        f"Up to {100 * (1 - result.probability):.6g}% of those plants may fail, by any amount.",
        "Limits are checked at the samples, and not between them.",
        "With one more sample of delay, the index may be above its threshold.",
        "Margins and the sensitivity are those of the model's loop, while no limit is active.",
        "The plots, and the figures other than the certificate's, are measurements.",
    ]
    particular = {
        f"These conditions were not tested: {', '.join(sorted(untested))}.": untested,
        "The plant may cross its soft limits.": problem.has_limits and not problem.has_hard_limits,
        "The sensors are taken to have no noise.": not problem.noise.any(),
    }
    return [text for text, applies in particular.items() if applies] + always


def _certificate(result: Any, threshold: float) -> str:
    clauses = "; ".join(result.conditions.values())
    return (
        f"Certified: with {at_least(result.confidence)} confidence, {result.index} is"
        f" {at_most(threshold, result.unit)} on at least {at_least(result.probability)} of"
        f" {result.plants}.{clauses and f' On each of those, {clauses}.'}"
    )


def requirement_table(result: Any) -> Table:
    """A row for each requirement: how often it was met, and how near it came."""
    return ["requirement", "met on", "came to"], [
        [name, at_least(rate) if rate < 1 else "100%", _reached(name, result.reached.get(name))]
        for name, rate in result.pass_rates.items()
    ]


def _requirement_table(result: Any) -> str:
    return text_table(*requirement_table(result)) if result.pass_rates else ""


def _failures(failures: Mapping[str, int]) -> str:
    counts = [f"{count:,} {_FAILURES[kind]}" for kind, count in failures.items() if count]
    return f" ({'; '.join(counts)})" if counts else ""


def _quantity(value: float, unit: str) -> str:
    return f"{value:.4g} {unit}".rstrip() if math.isfinite(value) else "a failure"


def _rows(matrix: Any) -> str:
    return "\n".join("".join(f"{value:14.6g}" for value in row) for row in matrix)


def _numbers(value: Any) -> str:
    return ", ".join(f"{number:.4g}" for number in np.ravel(value))
