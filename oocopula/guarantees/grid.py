"""One bound for a whole grid of races, so that n and m may be chosen after seeing it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import Direction
from oocopula.data.pilot import Missing, Pilot, read_pilot
from oocopula.data.race import Race, describe_race, whole_numbers
from oocopula.guarantees import wording
from oocopula.guarantees.bounds import settle_threshold
from oocopula.guarantees.curves import success_on_curve
from oocopula.guarantees.envelope import MAX_N, lowest_curve
from oocopula.guarantees.plots import plot_grid
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, at_least, paragraphs, text_table
from oocopula.toolkit.seeds import root_seed

MAX_RACES = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class CertificateGrid(Result, Tabular):
    """Guarantees on many races, which all hold together.

    Its table has the bounds, with a row for each n and a column for each m.

    Attributes
    ----------
    probability : ndarray of shape (len(n), len(m))
        The lower bound for each race. It is NaN where m exceeds n, or k exceeds m.
    n, m : tuple of int
        The numbers of candidates scored, and of best-scored ones tested.
    k : int
        The good picks needed.
    confidence : float
        The share of pilots on which every one of the bounds is true.
    threshold : float
        The outcome that is good enough, or the stand-in for the alpha-quantile.
    pairs : int
        The pilot's size.
    notes : tuple of str
        What looks wrong with the pilot.
    """

    probability: Floats
    n: tuple[int, ...]
    m: tuple[int, ...]
    k: int
    confidence: float
    threshold: float
    pairs: int
    notes: tuple[str, ...]
    race: Race = field(metadata=HIDDEN)
    pilot: Pilot = field(metadata=HIDDEN)

    _index = "n"

    def __str__(self) -> str:
        rows = (
            [n, *("" if np.isnan(bound) else at_least(bound) for bound in bounds)]
            for n, bounds in zip(self.n, self.probability, strict=True)
        )
        needed = "one has" if self.k == 1 else f"{self.k:,} have"
        return paragraphs(
            f"With {at_least(self.confidence)} confidence, for every n and m at once: "
            f"{self.pilot.population}among the m best-scored of n new candidates, at least "
            f"{needed} an outcome {self.race.good_outcome} with at least this probability.",
            text_table(["n", *(f"m = {m:,}" for m in self.m)], rows),
            wording.assumption(self.pilot),
            *self.notes,
        )

    def _columns(self) -> dict[Any, Any]:
        return {"n": self.n, **dict(zip(self.m, self.probability.T, strict=True))}

    def plot(self, ax: Any = None) -> Any:
        """Plot the bound against n, with a line for each m.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_grid(ax, self.n, self.m, self.probability)


def certify_grid(
    proxy: ArrayLike,
    outcome: ArrayLike,
    *,
    threshold: float | None = None,
    alpha: float | None = None,
    n: ArrayLike,
    m: ArrayLike = 1,
    k: int = 1,
    ids: ArrayLike | None = None,
    confidence: float = 0.95,
    higher_is_better: Direction = False,
    missing: Missing = "error",
    seed: checks.Seed = None,
) -> CertificateGrid:
    """Bound the chance of a win for many n and m at once, so that you may choose afterwards.

    Each bound is looser than `certify` would give for that race alone. A larger grid costs nothing
    more, and several calls on one pilot and threshold still hold together.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample.
    threshold, alpha : float, optional
        What is good, as in `certify`.
    n, m : int or sequence of int
        The numbers of candidates scored, and of best-scored ones tested.
    k : int, default 1
        How many good picks are needed.
    ids, confidence, higher_is_better, missing, seed
        As in `certify`.

    Returns
    -------
    CertificateGrid

    Examples
    --------
    >>> import oocopula as oo
    >>> grid = oo.certify_grid(*oo.example_pilot(), threshold=1, n=[30, 100], m=[2, 5])
    >>> grid.probability.round(1).tolist()
    [[0.6, 0.8], [0.6, 0.9]]
    """
    sizes, picks = whole_numbers("n", n, MAX_N), whole_numbers("m", m, MAX_N)
    checks.whole("the number of races", len(sizes) * len(picks), 1, MAX_RACES)
    race = describe_race(
        outcome,
        threshold=threshold,
        alpha=alpha,
        n=max(sizes),
        m=min(max(sizes), max(picks)),
        k=k,
        higher_is_better=higher_is_better,
    )
    confidence = checks.fraction("confidence", confidence)
    pilot = read_pilot(proxy, outcome, race, missing, root_seed(seed), ids)

    def bounds_from(pilot: Pilot) -> tuple[float, Floats]:
        signed, error = settle_threshold(pilot, race, 1 - confidence)
        curve = lowest_curve(pilot.path(signed), error)
        bounds = [
            [success_on_curve(*curve, n, m, race.k) if race.k <= m <= n else np.nan for m in picks]
            for n in sizes
        ]
        return signed, np.array(bounds)

    signed, bounds = bounds_from(pilot)
    notes = pilot.hints(race, pilot.path(signed))
    notes += wording.no_threshold(pilot, race, signed, 1 - confidence)
    if pilot.all_rows:
        by_row = bounds_from(pilot.all_rows)[1]
        i, j = np.unravel_index(np.nanargmax(np.abs(bounds - by_row)), bounds.shape)
        most_changed = f"the bound for n = {sizes[i]:,} and m = {picks[j]:,}"
        notes += wording.other_reading(bounds[i, j], by_row[i, j], most_changed)
    return CertificateGrid(
        probability=bounds,
        n=sizes,
        m=picks,
        k=race.k,
        confidence=confidence,
        threshold=race.signs[1] * signed,
        pairs=pilot.size,
        notes=tuple(notes),
        race=race,
        pilot=pilot,
    )
