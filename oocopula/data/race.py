"""The question that every bound and estimate answers: a race, and what counts as good in it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from oocopula.data.direction import Direction, good_means, is_boolean, is_good, signs
from oocopula.exact import arguments
from oocopula.toolkit import checks
from oocopula.toolkit.conversion import as_array
from oocopula.toolkit.results import at_least, format_number


@dataclass(frozen=True)
class Race:
    """Score `n` candidates and test the best `m`. The race is won if at least `k` are good.

    An outcome is good if it meets `threshold`, which is in the outcome's own units. With `alpha`
    in its place, it must be as good as the population's alpha-quantile, ties included. `boolean`
    says that the outcomes are True and False, taken as 1 and 0.
    """

    n: int
    m: int
    k: int
    threshold: float | None
    alpha: float | None
    higher_is_better: tuple[bool, bool]
    boolean: bool = False

    @property
    def signs(self) -> tuple[float, float]:
        """The factors that make the proxy and the outcome lower-is-better."""
        return signs(self.higher_is_better)

    @property
    def signed_threshold(self) -> float:
        """The threshold on the scale where lower is better."""
        return self.signs[1] * checks.real("threshold", self.threshold)

    @property
    def bad_to_lose(self) -> int:
        """How many bad picks put k good ones out of reach."""
        return self.m - self.k + 1

    def is_good(self, signed_outcome: Any) -> Any:
        """Whether outcomes, on the scale where lower is better, meet the threshold."""
        return is_good(signed_outcome, self.signed_threshold)

    def success(self, share: Any) -> Any:
        """The chance of a win if each pick is good with probability `share`, independently."""
        # The first two cases are the same as the last, at a fraction of its cost.
        if self.m == 1:
            return share
        if self.k == 1:
            with np.errstate(divide="ignore"):
                return -np.expm1(self.m * np.log1p(-share))
        return special.betainc(self.k, self.bad_to_lose, share)

    @property
    def good_outcome(self) -> str:
        """What is good, in words that follow "an outcome"."""
        if self.alpha is not None:
            return f"among the best {100 * self.alpha:.12g}%"
        if self.boolean:
            return f"of {self.higher_is_better[1]}"
        return f"of {good_means(checks.real('threshold', self.threshold), self.signs[1])}"

    def win(self, picks: str = "best-scored") -> str:
        """A win, in words."""
        if self.m == 1:
            return f"the {picks} one has an outcome {self.good_outcome}"
        needed, verb = ("one", "has") if self.k == 1 else (f"{self.k:,}", "have")
        return f"at least {needed} of the {self.m:,} {picks} {verb} an outcome {self.good_outcome}"

    def __str__(self) -> str:
        return f"of {format_number(self.n)} new candidates, {self.win()}"

    def guarantee(self, probability: float, confidence: float, population: str = "") -> str:
        """The claim that the race is won with this probability, rounded so that it stays true."""
        return (
            f"With {at_least(confidence)} confidence: {population}{self} with probability at least "
            f"{at_least(probability)}."
        )


def describe_race(
    outcome: Any,
    *,
    threshold: Any,
    alpha: Any = None,
    n: Any,
    m: Any = 1,
    k: Any = 1,
    higher_is_better: Direction = False,
) -> Race:
    """Check a function's arguments, and gather them into a `Race`.

    `outcome` is the column as the user gave it, which is looked at only to see if it is boolean.
    """
    n = checks.whole("n", n)
    m, k = arguments.sizes(n, m, k)[:2]
    if threshold is not None and alpha is not None:
        raise TypeError("give either threshold or alpha, not both")
    if threshold is not None:
        is_flag = isinstance(threshold, bool | np.bool_)
        threshold = float(threshold) if is_flag else checks.real("threshold", threshold)
    direction = outcome_direction(outcome, higher_is_better, threshold)
    if is_boolean(outcome):
        if alpha is not None:
            raise ValueError("alpha does not apply to outcomes of True and False: True is good")
        return Race(n, m, k, float(direction[1]), None, direction, boolean=True)
    if threshold is None and alpha is None:
        raise TypeError(
            "give threshold, the outcome that is good enough, or alpha, the share of candidates "
            "that is; only outcomes of True and False need neither"
        )
    alpha = None if alpha is None else checks.fraction("alpha", alpha)
    return Race(n, m, k, threshold, alpha, direction)


def whole_numbers(name: str, values: Any, most: int | None = None) -> tuple[int, ...]:
    """One size or several, each from 1 to `most`."""
    numbers = tuple(checks.whole(name, value, 1, most) for value in as_array(values).flat)
    if not numbers:
        raise ValueError(f"{name} is empty")
    return numbers


def outcome_direction(
    outcome: Any, higher_is_better: Direction, threshold: float | None = None
) -> tuple[bool, bool]:
    """`higher_is_better` for the proxy and the outcome, where True is the better of two booleans.

    False is the better only if a threshold says so: at most 0, or at most a fraction.
    """
    proxy_higher, outcome_higher = (sign < 0 for sign in signs(higher_is_better))
    if not is_boolean(outcome):
        return proxy_higher, outcome_higher
    if threshold is None or threshold == 1 or (outcome_higher and 0 < threshold < 1):
        return proxy_higher, True
    if not outcome_higher and 0 <= threshold < 1:
        return proxy_higher, False
    raise ValueError(
        f"threshold = {threshold:g} does not tell True from False; leave it out, and True is good"
    )
