"""A pilot that chooses what to test, and certifies the race from a small budget of tests."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.data.direction import Direction, is_good
from oocopula.data.pilot import all_or_none, repeated_rows
from oocopula.data.race import Race
from oocopula.data.repeats import DISTINCT
from oocopula.guarantees.bounds import THRESHOLD_SHARE, quantile_rank
from oocopula.guarantees.designed_plots import plot_tests
from oocopula.guarantees.designs import BAD, GOOD, UNKNOWN, Design, TopOfSample
from oocopula.guarantees.ledger import Ledger
from oocopula.guarantees.wording import INDEPENDENT
from oocopula.sequential.partial import keeping_partial
from oocopula.toolkit import checks, frames
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.results import HIDDEN, Result, Tabular, at_least, format_number, paragraphs
from oocopula.toolkit.seeds import own_generator, root_seed

MAX_TESTS = 10**7
# The share of the error that buys useful claims before the end.
_EARLY_SHARE = 0.1
_HITS_NAMED = 20


@dataclass(frozen=True, repr=False, eq=False)
class PilotResult(Result, Tabular):
    """A guarantee on a race, from a designed pilot.

    Its table has the score and the outcome of each candidate tested.

    Attributes
    ----------
    probability : float
        The lower bound on the chance that at least k of the m best-scored of n new candidates are
        good. It holds whether or not the pilot is `finished`.
    confidence : float
        The least chance, over the data, that what is claimed is true.
    n, m, k : int
        The race.
    tested, budget : int
        The tests done, and the most allowed.
    races, wins : int
        The races decided, and those won.
    finished : bool
        Whether there is nothing left to test.
    more_scores : int
        About how many more candidates would have had to be scored to make full use of the budget.
    indices, outcomes : ndarray
        The candidates tested, as positions in `scores`, and their outcomes.
    hits : ndarray
        Those of the `indices` that are good, best first.
    guarantee, assumption : str
        The claim and its condition, in words.
    notes : tuple of str
        Advice, and anything that qualifies the result.
    seed : int
        The seed that repeats the pilot.
    pilot : DesignedPilot
        The pilot itself. If it was interrupted, ``pilot.run(test)`` goes on from there.
    """

    probability: float
    confidence: float
    n: int
    m: int
    k: int
    tested: int
    budget: int
    races: int
    wins: int
    finished: bool
    more_scores: int
    indices: np.ndarray
    outcomes: np.ndarray
    hits: np.ndarray
    guarantee: str
    assumption: str
    notes: tuple[str, ...]
    seed: int
    race: Race = field(metadata=HIDDEN)
    pilot: "DesignedPilot" = field(metadata=HIDDEN)

    _index = "candidate"

    def __str__(self) -> str:
        return self.describe()

    def describe(self, names: Sequence[Any] | None = None) -> str:
        """The result in sentences.

        Parameters
        ----------
        names : sequence, optional
            The name of the candidate at each position. By default, hits are given by position.

        Returns
        -------
        str
        """
        progress = (
            f"Pilot{'' if self.finished else ' so far'}: {self.tested:,} of {self.budget:,} tests, "
            f"and {self.wins:,} of {self.races:,} races won; seed {self.seed}."
        )
        if not self.finished:
            progress += " The bound allows for losing every race that is still undecided."
        shown = self.hits[:_HITS_NAMED]
        listed = ", ".join(map(str, shown if names is None else np.asarray(names, object)[shown]))
        more = f", and {self.hits.size - shown.size:,} more" if shown.size < self.hits.size else ""
        hits = f"Hits among those tested, best first: {listed}{more}." if listed else ""
        return paragraphs(self.guarantee, self.assumption, progress, hits, *self.notes)

    def _columns(self) -> dict[str, Any]:
        scores = self.pilot.scores[self.indices]
        return {"candidate": self.indices, "score": scores, "outcome": self.outcomes}

    def plot(self, ax: Any = None) -> Any:
        """Plot the tested candidates, above a histogram of all the scores.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        Axes
        """
        return plot_tests(self, ax)


class DesignedPilot:
    """A designed pilot in rounds: `ask` what to test, `tell` the outcomes, and ask again.

    `result` may be read at any time, and you may stop whenever it is good enough. A tenth of the
    error pays for that, so the last bound is slightly below that of `run_pilot`. To go on in
    another process, build the pilot again with the same seed and `tell` it the outcomes so far.

    Parameters
    ----------
    scores, threshold, alpha, n, m, k, tests, ids, confidence, higher_is_better, seed
        As in `run_pilot`.
    stop_early : bool, default True
        If False, the design and the bound are those of `run_pilot`, and claims before the end are
        true but weak.

    Examples
    --------
    >>> import oocopula as oo
    >>> scores, outcomes = oo.example_pilot(100_000)
    >>> pilot = oo.DesignedPilot(scores, threshold=1, n=1000, m=3, tests=100, seed=0)
    >>> while len(batch := pilot.ask()):
    ...     pilot.tell(batch, outcomes[batch])
    >>> pilot.result().probability > 0.9
    True
    """

    def __init__(
        self,
        scores: ArrayLike,
        *,
        threshold: float | None = None,
        alpha: float | None = None,
        n: int,
        m: int = 1,
        k: int = 1,
        tests: int,
        ids: ArrayLike | None = None,
        confidence: float = 0.95,
        higher_is_better: Direction = False,
        seed: checks.Seed = None,
        stop_early: bool = True,
    ) -> None:
        self._ledger = Ledger(
            scores,
            threshold=threshold,
            alpha=alpha,
            n=n,
            m=m,
            k=k,
            higher_is_better=higher_is_better,
        )
        self.scores, race = self._ledger.scores, self._ledger.race
        self.budget = checks.whole("tests", tests, 1, MAX_TESTS)
        self.confidence, self.seed = checks.fraction("confidence", confidence), root_seed(seed)
        # NumPy promises that raw bits never change, and a stored pilot relies on this order.
        bits = own_generator(self.seed, "designed pilot").bit_generator.random_raw(self.scores.size)
        order, error = np.argsort(bits), 1 - self.confidence
        frames.same_rows(scores=scores, ids=ids)
        repeated, self._repeats_note = repeated_rows(self.scores, ids, self.seed)
        order = order[~repeated[order]]
        by_id = ids is not None and repeated.any()
        self._population = DISTINCT if by_id else ""
        # For alpha, half of the tests go to a uniform sample that finds the threshold.
        uniform, self._quantile_rank = 0, 0
        if race.alpha is not None:
            uniform, share = min(self.budget, order.size) // 2, THRESHOLD_SHARE * error
            self._quantile_rank, error = quantile_rank(uniform, race.alpha, share), error - share
            if not self._quantile_rank:
                needed = 2 * math.ceil(math.log(share) / math.log1p(-race.alpha))
                raise ValueError(
                    f"to tell which outcomes are {race.good_outcome} takes at least {needed:,} "
                    "tests and scores, half of them spent on that alone; give a threshold instead"
                )
        self._uniform, self._order = order[:uniform], order[uniform:]
        # Rows that the design does not use share one place, past its last.
        self._place = np.full(self.scores.size, self._order.size)
        self._place[self._order] = np.arange(self._order.size)
        early_error = _EARLY_SHARE * error if stop_early else 0.0
        signed = race.signs[0] * self.scores[self._order]
        self._design = Design(signed, race, self.budget - uniform, error, early_error)
        self._asked = np.zeros(self.scores.size, bool)

    def ask(self) -> np.ndarray:
        """The candidates to test next. One that has no outcome yet is named again.

        Returns
        -------
        ndarray
            Positions in `scores`. It is empty when the pilot is finished.
        """
        wanted = self._wanted()
        self._asked[wanted] = True
        return wanted

    def tell(self, indices: ArrayLike, outcomes: ArrayLike) -> None:
        """Record outcomes, for all of a round or any part of it.

        Parameters
        ----------
        indices : int or array_like
            Positions in `scores`.
        outcomes : float, bool, str or array_like
            Their outcomes, as `test` returns them in `run_pilot`. For a test that was not done,
            tell nothing.
        """
        self._asked[self._ledger.record(indices, outcomes)] = True

    def reserve(self, indices: ArrayLike) -> None:
        """Count candidates that an earlier process asked for, and that have no outcome yet.

        Parameters
        ----------
        indices : array_like
            Positions in `scores`.
        """
        self._asked[self._ledger.positions(indices)] = True

    def run(self, test: Callable[[int], Any], *, progress: bool = True) -> PilotResult:
        """Do every remaining test.

        Parameters
        ----------
        test, progress
            As in `run_pilot`.

        Returns
        -------
        PilotResult
        """
        bar = progress_bar("testing", self.budget, unit=" tests", show=progress)
        with keeping_partial(self.result), bar:
            bar.update(len(self._ledger.tested))
            while (batch := self.ask()).size:
                self._ledger.run(test, batch, bar)
        return self.result()

    def result(self) -> PilotResult:
        """What the outcomes so far certify.

        Returns
        -------
        PilotResult
        """
        finished = not self._wanted().size
        ledger, race, verdicts = self._ledger, self._ledger.race, self._verdicts()
        standing = self._design.races.standing(verdicts)
        probability, tested = self._design.lower(verdicts), np.array(ledger.tested, int)
        decided = standing.won | standing.lost
        more_scores = self._more_scores(standing.most[decided])
        return PilotResult(
            probability=probability,
            confidence=self.confidence,
            n=race.n,
            m=race.m,
            k=race.k,
            tested=tested.size,
            budget=self.budget,
            races=int(decided.sum()),
            wins=int(standing.won.sum()),
            finished=finished,
            more_scores=more_scores,
            indices=tested,
            outcomes=ledger.outcomes(),
            hits=self._hits(tested),
            guarantee=race.guarantee(probability, self.confidence, self._population),
            assumption=f"Assumes nothing about the copula, only that {INDEPENDENT}.",
            notes=tuple(self._notes(verdicts, more_scores)),
            seed=self.seed,
            race=race,
            pilot=self,
        )

    def _wanted(self) -> np.ndarray:
        wanted = self._uniform[~self._ledger.known[self._uniform]]
        # The races need not wait for the last few of the uniform sample.
        if 2 * wanted.size < self._uniform.size or not wanted.size:
            wanted = np.append(wanted, self._order[self._design.wanted(self._verdicts())])
        wanted = wanted[~self._ledger.known[wanted]]
        new = ~self._asked[wanted]
        return wanted[~new | (new.cumsum() <= self.budget - np.count_nonzero(self._asked))]

    def _verdicts(self) -> np.ndarray:
        verdicts = np.full(self._order.size + 1, UNKNOWN, np.int8)
        signed, places = (
            self._ledger.extreme(self._ledger.tested, 1),
            self._place[self._ledger.tested],
        )
        strictest, laxest = self._thresholds()
        verdicts[places[is_good(signed, strictest)]] = GOOD
        verdicts[places[~is_good(signed, laxest)]] = BAD
        return verdicts

    def _thresholds(self) -> tuple[float, float]:
        """The least and the most that the signed threshold can turn out to be."""
        ledger = self._ledger
        if ledger.race.alpha is None:
            return ledger.race.signed_threshold, ledger.race.signed_threshold
        # An unknown outcome in the uniform sample could be the best of all, or the worst.
        sample, known = ledger.extreme(self._uniform, -1), ledger.known[self._uniform]
        strictest, laxest = (
            np.sort(np.where(known, sample, unknown))[self._quantile_rank - 1]
            for unknown in (-np.inf, np.inf)
        )
        return strictest, laxest

    def _hits(self, tested: np.ndarray) -> np.ndarray:
        signed = self._ledger.extreme(tested, 1)
        best_first = np.argsort(signed, kind="stable")
        return tested[best_first][is_good(signed[best_first], self._thresholds()[0])]

    def _more_scores(self, costs: np.ndarray) -> int:
        races, race = self._design.races, self._ledger.race
        if not races.affordable:
            enough = TopOfSample.best_size(race, self._design.budget)
        elif costs.size:
            enough = race.n * int(races.last_start / costs.mean() + 1)
        else:
            enough = race.n * races.affordable
        return max(0, enough - self._order.size)

    def _notes(self, verdicts: np.ndarray, more_scores: int) -> list[str]:
        race, outcomes = self._ledger.race, self._ledger.outcomes()
        notes = [self._repeats_note] if self._repeats_note else []
        if more_scores:
            notes.append(
                "There are too few scores to put the whole budget to its best use. For that, score "
                f"about {format_number(more_scores)} more before starting."
            )
        if more_scores and not outcomes.size and not self._design.trial:
            notes[-1] += f" With these, it can certify at most {at_least(self._design.ceiling())}."
        if self._design.is_testing_top(verdicts):
            notes.append("In place of more races, tests go to the best-scored of one sample.")
        if failed := int(np.isnan(outcomes).sum()):
            notes.append(
                f"Tests that gave a loose bound or no number count as not good: {failed:,} of them."
            )
        if outcomes.size and race.alpha is None and not (GOOD in verdicts and BAD in verdicts):
            notes.append(all_or_none(race, GOOD in verdicts, outcomes[np.isfinite(outcomes)]))
        return notes


def run_pilot(
    scores: ArrayLike,
    test: Callable[[int], Any],
    *,
    threshold: float | None = None,
    alpha: float | None = None,
    n: int,
    m: int = 1,
    k: int = 1,
    tests: int,
    ids: ArrayLike | None = None,
    confidence: float = 0.95,
    higher_is_better: Direction = False,
    seed: checks.Seed = None,
    progress: bool = True,
) -> PilotResult:
    """Spend a budget of real tests where the race picks, and certify it for new candidates.

    The scored candidates are split at random into groups of n, and the race is run in each. It
    usually takes one or two tests to decide one, so 100 tests can certify over 90%. Nothing is
    assumed about how the proxy and the outcome are related, and no candidate is tested twice.

    On Ctrl-C or an exception in `test`, the exception is raised again with the result so far as
    its ``.partial``, and ``.partial.pilot.run(test)`` goes on from there.

    Parameters
    ----------
    scores : array_like
        The cheap scores of a random sample of candidates. About n for each test is enough; with
        fewer, the result says how many more would help.
    test : callable
        ``test(index)`` returns the real outcome of the candidate at that position, as ``.iloc``
        counts in pandas. NaN is a failed test, which is not good. Text such as ">10000" is a
        bound, which is good only if all that it allows is good.
    threshold : float, optional
        An outcome this good or better is good. Leave it out if `test` returns True for good.
    alpha : float, optional
        In place of `threshold`: the best share alpha of all outcomes is good. Half of the tests
        then go to finding that quantile.
    n, m, k : int
        The numbers of candidates scored, of best-scored ones tested, and of good ones needed.
    tests : int
        The most calls of `test`.
    ids : array_like, optional
        A label for each row's candidate. Each counts once, by its first row, so the claim is about
        distinct candidates.
    confidence : float, default 0.95
        The least chance, over the data, that what is claimed is true.
    higher_is_better : bool or (bool, bool), default False
        For both, or for the scores and the outcomes.
    seed : int or Generator, optional
        Splits the candidates. Give one only to repeat a pilot.
    progress : bool, default True
        Whether to show a bar on a terminal.

    Returns
    -------
    PilotResult

    See Also
    --------
    DesignedPilot : The same in rounds, for tests that are done by hand.
    screen : For the hits in one library, where no selection will be repeated.

    Examples
    --------
    >>> import oocopula as oo
    >>> scores, outcomes = oo.example_pilot(100_000)
    >>> result = oo.run_pilot(scores, outcomes.item, threshold=1, n=1000, m=3, tests=100, seed=0)
    >>> result.probability > 0.9, result.tested <= 100
    (True, True)
    """
    if not callable(test):
        raise TypeError("test must be a function from a candidate's position to its outcome")
    pilot = DesignedPilot(
        scores,
        threshold=threshold,
        alpha=alpha,
        n=n,
        m=m,
        k=k,
        tests=tests,
        ids=ids,
        confidence=confidence,
        higher_is_better=higher_is_better,
        seed=seed,
        stop_early=False,
    )
    return pilot.run(test, progress=progress)
