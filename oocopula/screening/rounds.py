"""A screen in rounds: search with most of the tests, and audit with the rest."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oocopula.screening import choice
from oocopula.screening.audit import remaining_hits, shuffled
from oocopula.screening.library import Library
from oocopula.screening.model import Model, outcome_scores
from oocopula.screening.outcomes import Outcomes
from oocopula.screening.result import ScoreUse, Screening
from oocopula.sequential.partial import keeping_partial
from oocopula.toolkit import checks
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.seeds import own_generator, root_seed, stream_seed
from oocopula.toolkit.threads import one_blas_thread

Directions = bool | tuple[bool | Sequence[bool], bool]

_FEWEST_TO_LEARN_FROM = 5
# A score of noise adds this much to the log marginal likelihood about one time in ten.
_CLEAR_SUPPORT = 2.0


class Screen:
    """A screen in rounds: `ask` what to test, `tell` the outcomes, and ask again.

    `result` may be read at any time, and you may stop whenever you like. To go on in another
    process, build the screen again, and then call `resume` and `tell`.

    Parameters
    ----------
    scores, tests, batch, threshold, audit, pool, confidence, higher_is_better, seed
        As in `screen`.

    Attributes
    ----------
    tests, batch, audit, pool, confidence, seed
        The settings, with their defaults filled in.

    Examples
    --------
    >>> import oocopula as oo
    >>> scores, outcomes = oo.example_pilot(5000, scores=5)
    >>> rounds = oo.Screen(scores, tests=96, batch=24, threshold=0.7, seed=0)
    >>> while (batch := rounds.ask()).size:
    ...     rounds.tell(batch, outcomes[batch])
    >>> rounds.result().tested.size
    96
    """

    def __init__(
        self,
        scores: Any,
        *,
        tests: int,
        batch: int = 10,
        threshold: float | None = None,
        audit: int | None = None,
        pool: int | None = None,
        confidence: float = 0.95,
        higher_is_better: Directions = False,
        seed: checks.Seed = None,
    ) -> None:
        self.tests, self.batch = checks.whole("tests", tests), checks.whole("batch", batch)
        if audit is None:
            audit = 0 if threshold is None else self.tests // 5
        self.audit = checks.whole("audit", audit, 0, self.tests)
        self.pool = checks.whole("pool", 10 * self.audit if pool is None else pool, self.audit)
        self.confidence, self.seed = checks.fraction("confidence", confidence), root_seed(seed)

        of_scores, of_outcome = _directions(higher_is_better)
        self._library = Library(scores, of_scores, own_generator(self.seed, "screen ties"))
        self._outcomes = Outcomes(self._library.size, threshold, of_outcome, audited=self.audit > 0)
        self._asked, self._drawn = np.empty(0, int), np.empty(0, int)
        self._fit: tuple[int, Model | None] = (0, None)  # and the number of outcomes behind it

    @property
    def drawn(self) -> np.ndarray | None:
        """Once the audit has begun, its pool in random order. The first `audit` are its sample."""
        return self._drawn.copy() if self._drawn.size else None

    @one_blas_thread
    def ask(self) -> np.ndarray:
        """The next batch: any candidates that still have no outcome, and new ones to fill it.

        Returns
        -------
        ndarray
            Positions in `scores`. It is empty when the screen is finished.
        """
        room = min(self.batch - self._waiting().size, self.tests - self._asked.size)
        searches = min(room, self.tests - self.audit - self._asked.size)
        if searches > 0 and not self._drawn.size:
            self._asked = np.append(self._asked, self._search(searches))
            room -= searches
        if room > 0 and self.audit:
            self._asked = np.append(self._asked, self._audit(room))
        return self._waiting()

    def tell(self, indices: ArrayLike, outcomes: ArrayLike) -> None:
        """Record outcomes, for all of a batch or any part of it.

        Candidates that were not asked for, such as earlier results, use up none of `tests`.

        Parameters
        ----------
        indices : int or array_like
            Positions in `scores`.
        outcomes : float, bool, str or array_like
            Their outcomes, as `test` returns them in `screen`. For a test that was not done, tell
            nothing, or NaN if it never will be.
        """
        self._outcomes.record(indices, outcomes)

    def resume(self, asked: ArrayLike, drawn: ArrayLike | None = None) -> None:
        """Take over from a screen with the same settings, which may have run on another machine.

        Parameters
        ----------
        asked : array_like
            Every candidate that it asked for, with an outcome or without.
        drawn : array_like, optional
            Its `drawn`, if the audit had begun.
        """
        if self._asked.size:
            raise ValueError("resume comes before the first ask")
        taken = self._distinct("asked", asked)
        pool = self._distinct("drawn", [] if drawn is None else drawn)
        if self.audit and not pool.size and taken.size > self.tests - self.audit:
            raise ValueError("the audit had begun, so it cannot go on without the pool it drew")
        if np.isin(pool[self.audit :], taken).any():
            raise ValueError(
                "asked holds some of the pool that are not in its sample; give drawn in the order "
                "that it had, and audit as it was"
            )
        self._asked, self._drawn = taken, pool

    @one_blas_thread
    def result(self) -> Screening:
        """What has been found so far.

        Returns
        -------
        Screening
        """
        outcomes, race = self._outcomes, self._outcomes.race
        tested, told = np.array(outcomes.tested, int), outcomes.told()
        ranking = choice.ranking(self._library, self._model(), ~outcomes.known)
        drawn, remaining, undecided = self._drawn, None, 0
        if race and drawn.size:
            good, bad = outcomes.verdicts(race, drawn)
            known = outcomes.known[drawn]
            remaining = remaining_hits(known, good, bad, self.audit, self.confidence)
            undecided = int((~good & ~bad)[: self.audit].sum())
        elif race and not ranking.size:
            remaining = 0, 0
        return Screening(
            tested=tested,
            outcomes=told.values,
            bounds=told.sides,
            best=outcomes.best(),
            ranking=ranking,
            hits=tested[outcomes.verdicts(race, tested)[0]] if race else None,
            next=ranking[np.isin(ranking, drawn)],
            remaining=remaining,
            undecided=undecided,
            confidence=self.confidence,
            scores=self._uses(),
            seed=self.seed,
            race=race,
            sign=outcomes.sign,
            audited=np.isin(tested, drawn[: self.audit]),
        )

    def _waiting(self) -> np.ndarray:
        return self._asked[~self._outcomes.known[self._asked]]

    def _free(self) -> np.ndarray:
        free = ~self._outcomes.known
        free[self._asked] = False
        return free

    def _distinct(self, name: str, indices: ArrayLike) -> np.ndarray:
        positions = self._outcomes.positions(indices)
        if np.unique(positions).size < positions.size:
            raise ValueError(f"{name} holds a candidate twice")
        return positions

    def _model(self) -> Model | None:
        """The fit to the outcomes so far, or None while they are too few or all the same."""
        tested = self._outcomes.tested
        if self._fit[0] != len(tested):
            signed, model = self._outcomes.signed(), None
            measured = signed.values[~np.isnan(signed.values)]
            if measured.size >= _FEWEST_TO_LEARN_FROM and measured.min() < measured.max():
                points = self._library.points[tested]
                model = Model(points, outcome_scores(signed), self._library.consensus)
            self._fit = len(tested), model
        return self._fit[1]

    def _search(self, count: int) -> np.ndarray:
        budget, done = self.tests - self.audit, self._asked.size
        later = budget - done - count
        if model := self._model():
            self._outcomes.check_direction()
            # Exploring pays only through later tests, so it fades from one deviation to none.
            return choice.most_promising(self._library, model, self._free(), count, later / budget)
        # The fifth test is a probe. More follow, and sooner if outcomes have shown nothing.
        period = 10 if self._outcomes.tested else 50
        probes = np.count_nonzero(np.arange(done, done + count) % period == 4) if later >= 10 else 0
        rng = np.random.default_rng(stream_seed(self.seed, "screen opening", done))
        return choice.opening(self._library, self._free(), count, int(probes), rng)

    def _audit(self, count: int) -> np.ndarray:
        free = self._free()
        if not self._drawn.size:
            pool = choice.most_promising(self._library, self._model(), free, self.pool)
            self._drawn = shuffled(pool, self.seed)
        sample = self._drawn[: self.audit]
        return sample[free[sample]][:count]

    def _uses(self) -> tuple[ScoreUse, ...]:
        if (model := self._model()) is None:
            return ()
        library, effects = self._library, model.effects()
        varies = np.ptp(library.points, axis=0) > 0
        sizes = np.hypot(*effects) * varies
        weights = sizes / (sizes.sum() or 1.0)
        higher = library.signs * effects[0] < 0
        earning = model.support() > _CLEAR_SUPPORT
        return tuple(
            map(ScoreUse, library.names, weights.tolist(), higher.tolist(), earning.tolist())
        )


def screen(
    scores: Any,
    test: Callable[[int], Any],
    *,
    tests: int,
    batch: int = 10,
    threshold: float | None = None,
    audit: int | None = None,
    pool: int | None = None,
    confidence: float = 0.95,
    higher_is_better: Directions = False,
    earlier: Mapping[int, Any] | None = None,
    seed: checks.Seed = None,
    progress: bool = True,
) -> Screening:
    """Find a library's hits, learning from each batch of tests how its scores combine.

    Only ranks are used. With a threshold, the last tests are an audit: a random sample of the next
    in rank, which gives an exact interval on the hits left among them, and assumes nothing. On
    Ctrl-C or an exception in `test`, the exception is raised again with the result so far as its
    ``.partial``.

    Parameters
    ----------
    scores : array_like, DataFrame or mapping
        One column of cheap scores or up to 200, with a row for each candidate. NaN is missing.
    test : callable
        ``test(index)`` returns the real outcome of the candidate at that position, as ``.iloc``
        counts in pandas: a number, True or False, a bound such as ``">10000"``, or NaN for a test
        that failed.
    tests : int
        The most calls of `test`.
    batch : int, default 10
        How many tests are chosen at a time.
    threshold : float or True, optional
        An outcome this good or better is a hit. Outcomes of True and False need none, but give
        True to have them audited, or to have 1 and 0 read as them.
    audit : int, optional
        How many of the tests go to the audit. By default a fifth with a threshold, and else none.
    pool : int, optional
        How many of the next in rank the audit samples. By default ten times `audit`.
    confidence : float, default 0.95
        The least chance, over the audit's sample, that its interval is right.
    higher_is_better : bool or pair, default False
        For both, or for the scores and the outcomes. The pair's first may be a list, with one for
        each score. For scores it is only a first guess, which the tests correct.
    earlier : dict, optional
        Outcomes that you already have, by position. They use up none of `tests`.
    seed : int or Generator, optional
        Draws the first batch, ties and the audit. Give one only to repeat them.
    progress : bool, default True
        Whether to show a bar on a terminal.

    Returns
    -------
    Screening

    Examples
    --------
    >>> import oocopula as oo
    >>> scores, outcomes = oo.example_pilot(5000, scores=5)
    >>> result = oo.screen(scores, outcomes.item, tests=100, threshold=0.7, seed=0)
    >>> result.hits.size > 40, result.next.size
    (True, 180)
    """
    rounds = Screen(
        scores,
        tests=tests,
        batch=batch,
        threshold=threshold,
        audit=audit,
        pool=pool,
        confidence=confidence,
        higher_is_better=higher_is_better,
        seed=seed,
    )
    if isinstance(earlier, Mapping):
        rounds.tell(list(earlier), list(earlier.values()))
    elif earlier is not None:
        raise TypeError("earlier must be a dict from positions in scores to outcomes")
    bar = progress_bar("testing", rounds.tests, unit=" tests", show=progress)
    with keeping_partial(rounds.result), bar:
        while (wanted := rounds.ask()).size:
            rounds._outcomes.run(test, wanted, bar)
    return rounds.result()


def _directions(higher_is_better: Any) -> tuple[Any, bool]:
    """The part of `higher_is_better` that is about the scores, and the outcome's."""
    pair = higher_is_better if isinstance(higher_is_better, tuple) else (higher_is_better,) * 2
    # A list of two could be about two scores, or about the scores and the outcome.
    if len(pair) != 2 or not isinstance(pair[1], bool | np.bool_):
        raise TypeError(
            "higher_is_better must be a bool, or a tuple of the scores' direction and the "
            "outcome's, such as (True, False) or, with one for each score, ([True, False], False); "
            f"not {higher_is_better!r}"
        )
    return pair[0], bool(pair[1])
