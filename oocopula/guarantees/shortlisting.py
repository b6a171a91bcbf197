"""Which candidates to test, with a guarantee that assumes nothing about the copula.

The pilot bounds the good share q under a cut-off (see `cutoffs`). New candidates under it are
independent draws from there too, so the number of good ones among m is at least Binomial(m, q).
"""

import bisect
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import Direction, is_good
from oocopula.data.pilot import Missing, Pilot, read_pilot
from oocopula.data.race import Race, describe_race
from oocopula.guarantees import cutoffs, wording
from oocopula.guarantees.bounds import settle_threshold
from oocopula.guarantees.candidates import already_tested, mismatch
from oocopula.guarantees.plots import plot_pilot
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.errors import Unreachable
from oocopula.toolkit.results import HIDDEN, Result, Tabular, at_least, in_full, paragraphs
from oocopula.toolkit.seeds import own_generator, root_seed

_ONE_LIBRARY = (
    "To find the hits in one library, use screen (oocopula screen), which learns as it tests."
)


@dataclass(frozen=True, repr=False, eq=False)
class Shortlist(Result, Tabular):
    """Candidates to test, and a guarantee that enough of them are good.

    Its table lists the picks and then the `top`, and says which is which.

    Attributes
    ----------
    indices : ndarray
        The m picks, as positions in `candidates`, from 0.
    top : ndarray
        The best-scored other candidates, if asked for. The guarantee does not count them.
    probability : float
        The lower bound on the chance that at least k of the picks are good.
    share : float
        The hit rate: a lower bound on the share of good candidates under the cut-off.
    cutoff : float
        The proxy score that a pick must beat.
    eligible : int
        How many candidates beat it.
    m, k : int
        The numbers of picks, and of good ones needed.
    confidence, threshold, pairs, guarantee, assumption, notes
        As in `Certificate`.
    seed : int
        The seed that repeats the draw.
    """

    indices: np.ndarray
    top: np.ndarray
    probability: float
    cutoff: float
    m: int
    k: int
    share: float
    eligible: int
    confidence: float
    threshold: float
    pairs: int
    guarantee: str
    assumption: str
    notes: tuple[str, ...]
    seed: int
    race: Race = field(metadata=HIDDEN)
    pilot: Pilot = field(metadata=HIDDEN)

    _index = "candidate"

    def __str__(self) -> str:
        picks = f"Test the candidates at these positions (from 0): {_listed(self.indices)}."
        if self.top.size:
            picks += f" Beside them, with no guarantee, the best-scored: {_listed(self.top)}."
        return paragraphs(picks, self.guarantee, self.assumption, *self.notes)

    def _columns(self) -> dict[str, Any]:
        kinds = ["pick"] * self.indices.size + ["top"] * self.top.size
        return {"candidate": np.append(self.indices, self.top), "listed_as": kinds}

    def plot(self, ax: Any = None) -> Any:
        """Plot the pilot, with the threshold and the cut-off.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_pilot(ax, self.pilot, self.race, self.threshold, self.cutoff, "cut-off")


def shortlist(
    proxy: ArrayLike,
    outcome: ArrayLike,
    candidates: ArrayLike,
    *,
    threshold: float | None = None,
    alpha: float | None = None,
    m: int | None = None,
    probability: float | None = None,
    k: int = 1,
    top: int = 0,
    ids: ArrayLike | None = None,
    confidence: float = 0.95,
    higher_is_better: Direction = False,
    missing: Missing = "error",
    seed: checks.Seed = None,
) -> Shortlist:
    """Pick candidates to test, at random from under a cut-off that the pilot has seen.

    This serves a pilot that is too small to speak for the very best scores. Candidates that are
    the pilot's own are left out. If the scores show two different populations, nothing is claimed.

    If you have one library and want its hits, use `screen`. It chooses the tests too, so that few
    are spent on a random pilot.

    Parameters
    ----------
    proxy, outcome : array_like
        The cheap score and the real result of each candidate in a random sample.
    candidates : array_like
        The scores of new candidates from the same population.
    threshold, alpha : float, optional
        What is good, as in `certify`.
    m : int, optional
        How many to pick.
    probability : float, optional
        In place of `m`: pick the fewest that reach this probability.
    k : int, default 1
        How many good picks are needed.
    top : int, default 0
        How many of the best-scored to list as well, beside the certified picks.
    ids, confidence, higher_is_better, missing
        As in `certify`.
    seed : int or Generator, optional
        Breaks ties and draws the picks. The guarantee is over that chance, so give a seed only to
        repeat a list, and never try several.

    Returns
    -------
    Shortlist

    Raises
    ------
    Unreachable
        If no list reaches the given `probability`.

    Examples
    --------
    >>> import oocopula as oo
    >>> proxy, outcome = oo.example_pilot(500)
    >>> scores, _ = oo.example_pilot(1000, seed=1)
    >>> picks = oo.shortlist(proxy, outcome, scores, threshold=1, m=5)
    >>> len(picks.indices), round(picks.probability, 1)
    (5, 0.9)
    """
    if (m is None) == (probability is None):
        raise TypeError("give either m or probability")
    scores = checks.array("candidates", candidates, 1, infinite=True)
    if not scores.size:
        raise ValueError("candidates is empty")
    k, top = checks.whole("k", k), checks.whole("top", top, 0)
    least = k if m is None else checks.whole("m", m)
    race = describe_race(
        outcome,
        threshold=threshold,
        alpha=alpha,
        n=max(scores.size, least),
        m=least,
        k=k,
        higher_is_better=higher_is_better,
    )
    confidence, seed = checks.fraction("confidence", confidence), root_seed(seed)
    pilot, scores = read_pilot(proxy, outcome, race, missing, seed, ids), race.signs[0] * scores
    signed, error = settle_threshold(pilot, race, 1 - confidence)
    path, rng = pilot.path(signed), own_generator(seed, "shortlist")
    notes = [*wording.no_threshold(pilot, race, signed, 1 - confidence), *pilot.hints(race, path)]

    tested, perhaps_tested = already_tested(pilot.proxy, scores)
    ranking = np.flatnonzero(~tested)[np.argsort(scores[~tested], kind="stable")]
    ranked = scores[ranking]
    if tested.any():
        notes.append(own_left_out(int(tested.sum())))
    if least > ranking.size:
        new = "that are not the pilot's own, " if tested.any() else ""
        advice = f". {_ONE_LIBRARY}" if tested.any() else ""
        raise ValueError(
            f"m must be at most the number of candidates, {new}{ranking.size:,}, not {least:,}"
            f"{advice}"
        )

    # The cut-off may depend on how many candidates there are, but never on their scores.
    ranks, shares = cutoffs.cutoff_bounds(path.in_order(rng), ranking.size, least, error)
    if m is None:
        wanted = checks.fraction("probability", probability)
        needed = np.array([_picks_needed(share, k, wanted) for share in shares])
        enough = cutoffs.chance_of_enough(ranks, pilot.size, ranking.size, needed) >= 0.95
        best = int(np.argmin(np.where(enough, needed, np.inf))) if enough.any() else -1
        m = int(needed[best])
    else:
        m = least
        best = int(
            cutoffs.expected_guarantee(ranks, shares, pilot.size, ranking.size, m, k).argmax()
        )
    cutoff, passes = _under_cutoff(pilot, int(ranks[best]), ranked, rng)
    share, under = float(shares[best]), ranking[passes]
    if perhaps_tested[under].any():
        raise ValueError(
            "the candidates include the pilot's own, and tied scores hide which they are; remove "
            f"them, as the guarantee is for new candidates. {_ONE_LIBRARY}"
        )
    if evidence := mismatch(pilot.proxy, ranked):
        share, under = 0.0, under[:0]
        reason = str(evidence)
    else:
        reason = f"too few candidates pass the proxy cut-off ({under.size:,})"
    if probability is not None and m > under.size:
        limit = float(cutoffs.enough_good(share, under.size, k))
        raise Unreachable(
            f"this pilot guarantees at most {at_least(limit)} with these {ranking.size:,} "
            f"candidates, not {at_least(wanted)}: "
            + (reason if evidence else "it takes more pairs or more candidates"),
            limit=limit,
        )

    drawn = rng.permutation(under)[:m]
    rest = ranking[~np.isin(ranking, drawn, kind="table")]
    fill, guaranteed = m - drawn.size, float(cutoffs.enough_good(share, drawn.size, k))
    if pilot.all_rows:
        seen, by_row = (_hit_rate(each, signed, cutoff) for each in (pilot, pilot.all_rows))
        notes += wording.other_reading(seen, by_row, "the pilot's hit rate under the cut-off")
    cutoff *= race.signs[0]
    if drawn.size < k:
        guarantee = f"Nothing is guaranteed: {reason}. The list holds the best-scored."
    else:
        needs = "one has" if k == 1 else f"{k:,} have"
        guarantee = (
            f"With {at_least(confidence)} confidence: {pilot.population}of these {m:,}, at least "
            f"{needs} an outcome {race.good_outcome} with probability at least "
            f"{at_least(guaranteed)}. They are drawn "
            f"at random (seed {seed}) from the {under.size:,} that pass the proxy cut-off "
            f"{in_full(cutoff)}, where the hit rate is at least {at_least(share)}. Taking the "
            "best-scored instead voids the guarantee."
        )
        if fill:
            notes.append(
                f"Only {under.size:,} candidates pass the cut-off. The next best fill the list, "
                "and the guarantee does not count them."
            )
    return Shortlist(
        indices=np.sort(np.append(drawn, rest[:fill])),
        top=rest[fill : fill + top],
        probability=guaranteed,
        cutoff=cutoff,
        m=m,
        k=k,
        share=share,
        eligible=int(passes.sum()),
        confidence=confidence,
        threshold=race.signs[1] * signed,
        pairs=pilot.size,
        guarantee=guarantee,
        assumption=wording.assumption(pilot),
        notes=tuple(notes),
        seed=seed,
        race=race,
        pilot=pilot,
    )


def own_left_out(count: int) -> str:
    return f"{count:,} candidates are the pilot's own, and are left out. {_ONE_LIBRARY}"


def _hit_rate(pilot: Pilot, signed_threshold: float, cutoff: float) -> float:
    """The share of the pairs at or under a signed cut-off that is good."""
    return float(is_good(pilot.outcome[pilot.proxy <= cutoff], signed_threshold).mean())


def _picks_needed(share: float, k: int, probability: float) -> int:
    """The shortest list with k good at that probability; 2^53 stands for none."""
    return bisect.bisect_left(
        range(2**53), probability, key=lambda m: float(cutoffs.enough_good(share, m, k))
    )


def _under_cutoff(
    pilot: Pilot, rank: int, ranked: Floats, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """The cut-off, and which scores pass it.

    A candidate that ties with it gets the same random tie-break as the pilot's pairs had.
    """
    if rank == pilot.size:
        return math.inf, np.ones(ranked.size, bool)
    cutoff, run = float(pilot.proxy[rank]), np.searchsorted(pilot.ends, rank, "right")
    tie_break = rng.beta(rank - pilot.ends[run - 1] + 1, pilot.ends[run] - rank)
    passes, tied = ranked < cutoff, ranked == cutoff
    passes[tied] = rng.random(tied.sum()) < tie_break
    return cutoff, passes


def _listed(indices: np.ndarray) -> str:
    return ", ".join([*map(str, indices[:50]), *(["..."] if indices.size > 50 else [])])
