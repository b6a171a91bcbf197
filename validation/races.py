"""Populations in groups, and the truth about races in them, found without the code under test."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import oocopula as oo
from validation import worlds
from validation.harness import Settings


class Tables(NamedTuple):
    """Kinds of group, each a table of (proxy, outcome) from which a group's rows are drawn."""

    name: str
    tables: Sequence[np.ndarray]

    def pairs(self, size: int, rng: np.random.Generator) -> dict[str, Any]:
        """A pilot without groups, from a single table."""
        (table,) = self.tables
        proxy, outcome = table[rng.integers(len(table), size=size)].T
        return {"proxy": proxy, "outcome": outcome, "ids": np.arange(size)}

    def groups(self, count: int, rows: tuple[int, int], rng: np.random.Generator) -> dict[str, Any]:
        """A pilot in groups. The later kinds have the fewer rows, from `rows[1]` to `rows[0]`."""
        kinds = rng.integers(len(self.tables), size=count)
        sizes = np.linspace(rows[1], rows[0], len(self.tables)).round().astype(int)[kinds]
        drawn = [rng.choice(self.tables[i], size) for i, size in zip(kinds, sizes, strict=True)]
        proxy, outcome = np.concatenate(drawn).T
        return {"proxy": proxy, "outcome": outcome, "groups": np.arange(count).repeat(sizes)}

    def quantile(self, share: float) -> float:
        """Of the outcome of a random row of a random group."""
        weights = np.concatenate([np.full(len(table), 1 / len(table)) for table in self.tables])
        outcomes = np.concatenate(self.tables)[:, 1]
        return float(np.quantile(outcomes, share, method="inverted_cdf", weights=weights))

    def success(self, sizes: Sequence[int], m: int, k: int, threshold: float) -> np.ndarray:
        populations = [oo.Population(*table.T) for table in self.tables]
        question: dict[str, Any] = {"m": m, "k": k, "threshold": threshold}
        return np.mean(
            [[each.success_probability(n, **question) for n in sizes] for each in populations], 0
        )

    def best_outcomes(self, n: int, m: int, races: int, rng: np.random.Generator) -> np.ndarray:
        """Of simulated races. Only the picks are drawn, as the least of n uniform quantiles."""
        found = []
        for table in self.tables:
            proxy, outcome = table[np.argsort(table[:, 0])].T
            starts, stops = proxy.searchsorted(proxy), proxy.searchsorted(proxy, "right")
            gaps = rng.exponential(size=(races // len(self.tables), m)) / (n - np.arange(m))
            ranks = (-np.expm1(-gaps.cumsum(axis=1)) * proxy.size).astype(int)
            found.append(outcome[rng.integers(starts[ranks], stops[ranks])].min(axis=1))
        return np.concatenate(found)


def simulated(rng: np.random.Generator, kinds: int = 1) -> Iterator[Tables]:
    """Proxies of several sorts. Among several kinds of group, the later have worse outcomes."""
    shifts = np.linspace(-1, 1, kinds)[:, None] * (kinds > 1)
    quality, noise = rng.standard_normal((2, kinds, 200_000 // kinds))
    proxy, outcome = quality + noise, quality + shifts
    for name, columns in {
        "a fair proxy": (proxy, outcome),
        "a useless proxy": (noise, outcome),
        "a perfect proxy": (quality, outcome),
        # Heavy-tailed errors: the very best scores are mostly error.
        "an exploited proxy": (quality + 0.6 * rng.standard_t(2, quality.shape), outcome),
        "artefacts": (proxy, np.where(proxy < -3.3, 4, outcome)),
        "heavy ties": (proxy.round().clip(-2, 2), outcome.round()),
        "a heavy good tail": (proxy, -np.exp(-1.2 * outcome)),
        "a heavy bad tail": (noise + 0.2 * quality, np.exp(1.2 * outcome)),
    }.items():
        yield Tables(name, np.stack(columns, axis=-1))  # type: ignore[arg-type]


def public(settings: Settings, kinds: int = 1) -> Iterator[Tables]:
    """The public data. Neighbouring rows of a file are related, so each stretch is a kind."""
    for name in worlds.PUBLIC_DATA:
        if columns := worlds.public_columns(settings, name):
            yield Tables(name.removesuffix(".csv"), np.array_split(np.column_stack(columns), kinds))
