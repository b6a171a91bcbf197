"""How often `optimise` certifies a false statement, on simulators whose truth is known."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special, stats

import oocopula as oo
from validation.harness import Check, Settings, note, rate

Simulator = Callable[[Any, np.random.Generator, int], Any]
# The true share of draws that pass, given the one parameter and the threshold.
Truth = Callable[[float, Any], float]


def _continuous(parameters: Any, rng: np.random.Generator, draws: int) -> Any:
    return (parameters["x"] - 1) ** 2 + rng.standard_t(2, (len(parameters["x"]), draws))


def _tied(parameters: Any, rng: np.random.Generator, draws: int) -> Any:
    """The cost is 0 a little less often than the claim needs, and otherwise 1."""
    return 1.0 * (rng.random(draws) > 0.899 - 0.01 * (parameters["x"] - 1) ** 2)


def _counts(parameters: Any, rng: np.random.Generator, draws: int) -> Any:
    return rng.poisson(3 + np.abs(parameters["x"] - 1), (len(parameters["x"]), draws))


def _traded(parameters: Any, rng: np.random.Generator, draws: int) -> Any:
    """A lower cost breaks the limit more often, and one draw in a hundred gives NaN."""
    cost = np.where(rng.random(draws) < 0.01, np.nan, parameters["x"] + rng.normal(size=draws))
    return {"cost": cost, "short": rng.normal(size=draws) - parameters["x"]}


def _capped(parameters: Any, rng: np.random.Generator, draws: int) -> Any:
    """The limit is met a little less often than the claim needs, whatever the parameter."""
    return {
        "cost": parameters["x"] + np.zeros(draws),
        "short": rng.random((len(parameters["x"]), draws)) - 0.899,
    }


def _traded_truth(x: float, threshold: float) -> float:
    return 0.99 * special.ndtr(threshold - x) * special.ndtr(x)


_LIMITED = {"objective": "cost", "limits": {"short": 0}}
_CASES: dict[str, tuple[Simulator, Truth, dict[str, Any]]] = {
    "heavy tails": (_continuous, lambda x, most: stats.t.cdf(most - (x - 1) ** 2, 2), {}),
    "a cost of 0 or 1": (_tied, lambda _, most: 1.0 if most >= 1 else 0.899, {}),
    "counts": (_counts, lambda x, most: stats.poisson.cdf(most, 3 + abs(x - 1)), {}),
    "a threshold just out of reach": (_tied, lambda *_: 0.899, {"threshold": 0}),
    "a limit, NaN and no threshold": (_traded, _traded_truth, _LIMITED),
    # The best that any x gives is 89.9%, though the limit and the threshold each pass 95%.
    "a limit and a threshold": (_traded, _traded_truth, _LIMITED | {"threshold": 3.347}),
    "a limit just out of reach": (_capped, lambda *_: 0.899, _LIMITED),
    "that limit alone": (_capped, lambda *_: 0.899, {"limits": {"short": 0}}),
}


def run(settings: Settings) -> Iterator[Check]:
    runs, rng = settings.size(10, 600), settings.rng()
    for name, (simulate, truth, options) in _CASES.items():
        results = [
            oo.optimise(simulate, {"x": (0, 5)}, batched=True, budget=budget, seed=rng, **options)
            for budget in [200, 1000] * (runs // 2)
        ]
        certified = [result for result in results if result.certified]
        false = sum(truth(one.parameters["x"], one.threshold) < 0.9 for one in certified)
        yield rate(f"{name}: false certificates", false, runs, high=0.05)
        yield note(f"{name}: certificates", f"{len(certified)}/{runs}")
