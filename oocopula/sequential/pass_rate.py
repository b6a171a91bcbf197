"""The test of a pass rate that takes its results as they come."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from oocopula.data.direction import is_boolean
from oocopula.sequential import evidence
from oocopula.toolkit import checks

# A candidate is dropped once one with the wanted pass rate would fail so often this rarely.
_HOPELESS = 0.05


class PassRateTest:
    """Certify that independent trials pass with at least some probability, a few trials at a time.

    You may look after every trial, and stop for any reason: the chance of ever certifying a pass
    rate that is too low is at most 1 - `confidence`.

    Parameters
    ----------
    probability : float
        The pass rate to certify.
    confidence : float
        The least chance, over the data, that what is claimed is true.
    attempt : int, optional
        When candidates are tried in turn, this one's number from 0. Attempts then get 1/2, 1/6,
        1/12, ... of the error, so that `confidence` holds over all of them together.

    Attributes
    ----------
    passes, failures : int
        The trials so far.
    error : float
        This test's share of 1 - `confidence`.

    Examples
    --------
    >>> test = PassRateTest(probability=0.9, confidence=0.95)
    >>> test.update([True] * 30)
    >>> test.certified, test.lacking
    (False, 4)
    """

    def __init__(
        self, probability: float = 0.9, confidence: float = 0.95, attempt: int | None = None
    ) -> None:
        self.probability = checks.fraction("probability", probability)
        self.error = 1 - checks.fraction("confidence", confidence)
        if attempt is not None:
            self.error = evidence.attempt_error(checks.whole("attempt", attempt, 0), confidence)
        self.passes = self.failures = 0

    def update(self, passed: ArrayLike) -> None:
        """Count one trial or several.

        Parameters
        ----------
        passed : bool or array of bool
            Whether the next test passed, or each of the next few. A missing result is a failure.
        """
        results = checks.floats("passed", passed)
        if not is_boolean(passed) and not np.isnan(results).all():
            raise TypeError(f"passed must be True or False for each trial, not {passed!r}")
        passes = int(np.count_nonzero(results == 1))
        self.passes += passes
        self.failures += results.size - passes

    @property
    def trials(self) -> int:
        """How many trials were counted."""
        return self.passes + self.failures

    @property
    def lacking(self) -> int:
        """The fewest further trials that could certify."""
        return max(0, self._passes_needed(self.failures) - self.passes)

    @property
    def certified(self) -> bool:
        """Whether the trials so far certify `probability`."""
        return self.lacking == 0

    @property
    def lower_bound(self) -> float:
        """The highest pass rate that the trials so far certify."""
        bound = float(evidence.lower_bound(self.passes, self.failures, self.error))
        return max(bound, self.probability) if self.certified else bound

    def hopeless(self, allowance: int) -> bool:
        """Whether further trials are better spent on another candidate.

        Giving up never costs confidence.

        Parameters
        ----------
        allowance : int
            About how many trials this candidate may have in all. Once it has had half of them,
            it must be on course to finish with the rest.

        Returns
        -------
        bool
        """
        if not self.failures or self.certified:
            return False
        if special.bdtr(self.passes, self.trials, self.probability) < _HOPELESS:
            return True
        growth = max(allowance / self.trials, 1.25)
        needed = self._passes_needed(int(growth * self.failures)) if growth < 2 else 0
        return growth * self.passes < needed

    def _passes_needed(self, failures: int) -> int:
        return evidence.passes_needed(failures, self.probability, self.error)
