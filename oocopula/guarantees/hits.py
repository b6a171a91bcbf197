"""How many of one library's own best-scored candidates are good, from a sample of them."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import Direction
from oocopula.data.pilot import all_or_none
from oocopula.guarantees.ledger import Ledger
from oocopula.sequential.partial import keeping_partial
from oocopula.toolkit import checks
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.results import HIDDEN, Result, Tabular, at_least, paragraphs
from oocopula.toolkit.seeds import own_generator, root_seed


@dataclass(frozen=True, repr=False, eq=False)
class Hits(Result, Tabular):
    """A lower bound on the number of good candidates among a library's best-scored.

    `to_frame` has the score and outcome of each candidate tested.

    Attributes
    ----------
    hits : int
        The bound. It includes those found.
    m : int
        How many best-scored candidates it is about.
    tested, found : int
        The tests done, and how many of them were good.
    confidence : float
        The least chance, over the data, that what is claimed is true.
    indices, outcomes : ndarray
        The candidates tested, as positions in `scores`, and their outcomes.
    best : ndarray
        The positions of the m best-scored, best first.
    guarantee : str
        The claim, in words.
    notes : tuple of str
        Advice, and anything that qualifies the result.
    seed : int
        The seed that repeats the sample.
    """

    hits: int
    m: int
    tested: int
    found: int
    confidence: float
    indices: np.ndarray
    outcomes: np.ndarray
    guarantee: str
    notes: tuple[str, ...]
    seed: int
    best: np.ndarray = field(metadata=HIDDEN)
    scores: Floats = field(metadata=HIDDEN)

    _index = "candidate"

    def __str__(self) -> str:
        sample = f"Of {self.tested:,} tested at random, {self.found:,} were good; seed {self.seed}."
        return paragraphs(self.guarantee, sample, *self.notes)

    def _columns(self) -> dict[str, Any]:
        scores = self.scores[self.indices]
        return {"candidate": self.indices, "score": scores, "outcome": self.outcomes}


def fewest_hits(found: int, sampled: int, m: int, error: float) -> int:
    """The fewest hits among m at which so many finds in a sample have a chance above `error`."""
    from scipy.stats import hypergeom

    return bisect.bisect_right(
        range(m + 1), error, key=lambda hits: hypergeom.sf(found - 1, m, hits, sampled)
    )


def count_hits(
    scores: ArrayLike,
    test: Callable[[int], Any],
    *,
    threshold: float | None = None,
    m: int,
    tests: int,
    confidence: float = 0.95,
    higher_is_better: Direction = False,
    seed: checks.Seed = None,
    progress: bool = True,
) -> Hits:
    """Bound from below how many of these very scores' best m are good, by testing a sample.

    The bound is exact (hypergeometric), and rests on our random sample alone, so the candidates
    need not be independent. On Ctrl-C or an exception in `test`, the exception is raised again with
    the result so far as its ``.partial``, in which the tests not done count as not good.

    Parameters
    ----------
    scores : array_like
        The cheap score of every candidate in the library.
    test : callable
        ``test(index)`` returns the real outcome of the candidate at that position, as ``.iloc``
        counts in pandas. NaN is a failed test, which is not good.
    threshold : float, optional
        An outcome this good or better is good. Leave it out if `test` returns True for good.
    m : int
        How many of the best-scored the claim is about. Ties for the last place are drawn.
    tests : int
        The most calls of `test`. With m or more, the count is certain.
    confidence : float, default 0.95
        The least chance, over the data, that what is claimed is true.
    higher_is_better : bool or (bool, bool), default False
        For both, or for the scores and the outcomes.
    seed : int or Generator, optional
        Draws the sample. Give one only to repeat it.
    progress : bool, default True
        Whether to show a bar on a terminal.

    Returns
    -------
    Hits

    Examples
    --------
    >>> import oocopula as oo
    >>> scores, outcomes = oo.example_pilot(100_000)
    >>> result = oo.count_hits(scores, outcomes.item, threshold=1, m=1000, tests=50, seed=0)
    >>> result.found, result.hits
    (38, 644)
    """
    if (m := checks.whole("m", m)) > np.size(scores):
        raise ValueError(f"m must be at most the number of scores, {np.size(scores):,}, not {m:,}")
    ledger = Ledger(scores, threshold=threshold, alpha=None, n=m, higher_is_better=higher_is_better)
    confidence, seed = checks.fraction("confidence", confidence), root_seed(seed)
    rng, signed = own_generator(seed, "hits"), ledger.race.signs[0] * ledger.scores
    contenders = rng.permutation(np.flatnonzero(signed <= np.partition(signed, m - 1)[m - 1]))
    best = contenders[np.argsort(signed[contenders], kind="stable")[:m]]
    sample = rng.choice(best, min(m, checks.whole("tests", tests)), replace=False)

    def result() -> Hits:
        race, outcomes = ledger.race, ledger.outcomes()
        found = int(race.is_good(race.signs[1] * outcomes).sum())
        hits = fewest_hits(found, sample.size, m, 1 - confidence)
        notes = []
        if outcomes.size and found in (0, outcomes.size):
            notes.append(all_or_none(race, found > 0, outcomes[np.isfinite(outcomes)]))
        return Hits(
            hits=hits,
            m=m,
            tested=outcomes.size,
            found=found,
            confidence=confidence,
            indices=np.array(ledger.tested, int),
            outcomes=outcomes,
            guarantee=f"With {at_least(confidence)} confidence, at least {hits:,} of these {m:,} "
            f"best-scored candidates have an outcome {race.good_outcome}.",
            notes=tuple(notes),
            seed=seed,
            best=best,
            scores=ledger.scores,
        )

    bar = progress_bar("testing", sample.size, unit=" tests", show=progress)
    with keeping_partial(result), bar:
        ledger.run(test, sample, bar)
    return result()
