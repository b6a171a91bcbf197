"""A checked pilot, in order of proxy."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import Direction, is_good, signs
from oocopula.data.path import Path, ranked_path, run_ends
from oocopula.data.race import Race
from oocopula.data.repeats import DISTINCT, Repeats, by_id, by_pattern, look_copied
from oocopula.toolkit import checks, frames
from oocopula.toolkit.censoring import censored
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.conversion import as_array
from oocopula.toolkit.seeds import own_generator

Missing = Literal["error", "fail"]
MAX_PAIRS = 10**8


def pairs(
    proxy: ArrayLike,
    outcome: ArrayLike,
    higher_is_better: Direction,
    missing: Missing = "error",
    threshold: float | None = None,
) -> tuple[Floats, Floats]:
    """The two columns, checked, and signed so that lower is better.

    An outcome such as ">10000" is settled against the `threshold`, if there is one.
    """
    z, x = _signed(proxy, outcome, higher_is_better, threshold)
    return z, _without_missing(x, missing)


def only_top_tested(proxy: Floats, outcome: Floats) -> bool:
    """Whether some outcomes are missing, and only those of the worst signed proxies."""
    absent = np.isnan(outcome)
    return bool(absent.any() and not absent.all() and proxy[~absent].max() <= proxy[absent].min())


def _signed(
    proxy: ArrayLike, outcome: ArrayLike, higher_is_better: Direction, threshold: float | None
) -> tuple[Floats, Floats]:
    proxy_sign, outcome_sign = signs(higher_is_better)
    z = checks.array("proxy", proxy, 1, infinite=True)
    settled = censored("outcome", outcome).settled(threshold, outcome_sign)
    x = checks.array("outcome", settled, 1, infinite=True, nan=True)
    if z.size != x.size:
        raise ValueError(f"proxy has {z.size:,} values but outcome has {x.size:,}")
    if not 0 < z.size <= MAX_PAIRS:
        raise ValueError(f"proxy and outcome must hold 1 to {MAX_PAIRS:,} pairs, not {z.size:,}")
    frames.same_rows(proxy=proxy, outcome=outcome)
    return z if proxy_sign > 0 else -z, x if outcome_sign > 0 else -x


def _without_missing(outcome: Floats, missing: Missing) -> Floats:
    checks.choice("missing", missing, ("error", "fail"))
    if not (absent := np.isnan(outcome)).any():
        return outcome
    if missing == "error":
        raise ValueError(
            f"outcome[{absent.argmax()}] is missing ({absent.sum():,} in all). Failed runs are "
            'often the missing ones: pass missing="fail" to count them as failures'
        )
    return np.where(absent, np.inf, outcome)


@dataclass(frozen=True, eq=False)
class Pilot:
    """Signed pairs, best proxy first, with the `ends` of the runs of equal proxies.

    With groups, they come group by group, and `firsts` says at which of the `ends` each starts.
    The outcomes of the `untested` are infinite. `repeats` says which rows were left out. Where ids
    left some out, `all_rows` is the other reading, in which each row is a draw of its own.
    """

    proxy: Floats
    outcome: Floats
    ends: np.ndarray
    firsts: np.ndarray | None = None
    untested: int = 0
    repeats: Repeats | None = None
    all_rows: "Pilot | None" = None
    looks_copied: bool = False

    @property
    def size(self) -> int:
        return self.proxy.size

    @property
    def groups(self) -> int | None:
        return None if self.firsts is None else self.firsts.size - 1

    @property
    def starts(self) -> np.ndarray:
        """Where each group starts, and then the size. A pilot without groups is one."""
        return self.ends[[0, -1] if self.firsts is None else self.firsts]

    @property
    def notes(self) -> list[str]:
        """How the rows were read."""
        notes = [str(self.repeats)] if self.repeats else []
        if self.looks_copied:
            notes.append(
                "Most rows repeat another exactly. They count as independent draws; if they are "
                "further tests of a candidate that was drawn once, give ids."
            )
        if self.untested:
            notes.append(
                f"Only the {self.size - self.untested:,} best-scored of {self.size:,} have an "
                "outcome. The rest count as not good."
            )
        return notes

    @property
    def population(self) -> str:
        """Words that say which candidates a claim is about, and go before the race."""
        return (DISTINCT if self.all_rows else "") + ("in a new group, " if self.groups else "")

    def check_groups_hold(self, n: int) -> None:
        if self.groups and n > (largest := np.diff(self.starts).max()):
            raise ValueError(f"n must be at most the size of the largest group, {largest:,}")

    def path(self, signed_threshold: float) -> Path:
        return ranked_path(is_good(self.outcome, signed_threshold), self.ends)

    def hints(self, race: Race, path: Path) -> list[str]:
        """The `notes`, and what looks wrong with the pilot itself."""
        good, tested = int(path.good[-1]), self.size - self.untested
        if good in (0, tested) and race.threshold is not None:
            known = race.signs[1] * self.outcome[np.isfinite(self.outcome)]
            return [*self.notes, all_or_none(race, good > 0, known)]
        if path.bad.size == 2 and self.size > 1:
            return [*self.notes, "The proxy is constant, so it selects at random."]
        if self._runs_backwards(path):
            return [
                *self.notes,
                "The best proxy scores go with the worst outcomes. If the proxy runs the other "
                "way, set higher_is_better for it (on the command line, --proxy-higher-is-better).",
            ]
        return self.notes

    def _runs_backwards(self, path: Path) -> bool:
        """Whether the good pairs rank too low within their groups, by the rank-sum test."""
        starts = self.starts
        sizes, good = np.diff(starts), np.diff(path.good[np.searchsorted(self.ends, starts)])
        rank_sum = np.diff(path.good) @ (self.ends[:-1] + self.ends[1:]) / 2
        expected = good @ (starts[:-1] + starts[1:]) / 2
        spread = np.sqrt(good * (sizes - good) @ (sizes + 1.0) / 12)
        return bool(rank_sum - expected > 2.5 * spread)


def all_or_none(race: Race, all_good: bool, outcomes: Floats) -> str:
    """A note for when a threshold divides nothing, which is often in the wrong units."""
    verdict = f"{'Every' if all_good else 'No'} candidate tested has an outcome {race.good_outcome}"
    if race.boolean or not outcomes.size:
        return f"{verdict}."
    return (
        f"{verdict}: the outcomes run from {outcomes.min():.6g} to {outcomes.max():.6g}. Check the "
        "threshold, its units, and higher_is_better."
    )


def read_pilot(
    proxy: ArrayLike,
    outcome: ArrayLike,
    race: Race,
    missing: Missing,
    seed: int,
    ids: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> Pilot:
    """Check a function's columns, keep one row for each candidate, and put them in order."""
    z, x = _signed(proxy, outcome, race.higher_is_better, race.threshold)
    frames.same_rows(proxy=proxy, outcome=outcome, ids=ids, groups=groups)
    partly = missing == "error" and groups is None and only_top_tested(z, x)
    untested = np.isnan(x) & partly
    x = _without_missing(x, "fail" if partly else missing)
    group = None if groups is None else label_numbers("groups", groups, z.size)
    order = np.argsort(z)
    if group is not None:  # a stable sort by group, at a third of the cost
        order = order[np.sort(group[order] * z.size + np.arange(z.size)) % z.size]

    def pilot_of(rows: np.ndarray) -> Pilot:
        ends, firsts = run_ends(ranked := z[rows]), None
        if group is not None:
            starts = run_ends(group[rows])
            ends = np.flatnonzero(np.bincount(np.append(ends, starts)))  # their union
            firsts = np.searchsorted(ends, starts)
        return Pilot(ranked, x[rows], ends, firsts, int(untested[rows].sum()))

    all_rows = pilot_of(order)
    if ids is not None:
        candidate = label_numbers("ids", ids, z.size)
        if group is not None:
            candidate = np.unique(group * z.size + candidate, return_inverse=True)[1]
        if repeats := by_id(candidate, x):
            return replace(pilot_of(order[repeats.kept[order]]), repeats=repeats, all_rows=all_rows)
    elif group is None and all_rows.ends.size <= z.size:
        if repeats := by_pattern(z, x, order, own_generator(seed, "repeated rows")):
            return replace(pilot_of(order[repeats.kept[order]]), repeats=repeats)
        return replace(all_rows, looks_copied=look_copied(all_rows.proxy, all_rows.outcome))
    return all_rows


def repeated_rows(scores: Floats, ids: ArrayLike | None, seed: int) -> tuple[np.ndarray, str]:
    """Which rows of untested scores to leave out, so that each candidate has one, and a note."""
    no_outcomes = np.zeros(scores.size)
    if ids is not None:
        repeats = by_id(label_numbers("ids", ids, scores.size), no_outcomes)
    else:
        order = np.argsort(scores, kind="stable")
        repeats = by_pattern(scores, no_outcomes, order, own_generator(seed, "repeated rows"))
    return (~repeats.kept, str(repeats)) if repeats else (np.zeros(scores.size, bool), "")


def label_numbers(name: str, labels: Any, size: int) -> np.ndarray:
    """A number from 0 for each row's label, the same for equal labels."""
    column = as_array(labels)
    if column.shape != (size,):
        raise ValueError(f"{name} must hold one label for each of the {size:,} rows")
    if column.dtype.kind in "iu":
        return np.unique(column, return_inverse=True)[1]
    import pandas as pd

    numbers, different = pd.factorize(column)
    if numbers.min() < 0:
        raise ValueError(f"{name}[{numbers.argmin()}] is missing")
    if different.size == size:
        return numbers
    # Where labels repeat, number them in an order that the order of the rows cannot affect.
    return pd.factorize(different, sort=True)[0][numbers]
