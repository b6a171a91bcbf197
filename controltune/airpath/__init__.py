"""The diesel air path of the thesis' section 7.4."""

from controltune.examples import FILES
from controltune.problems.regulation import TuningProblem
from controltune.problems.requirements import SAFETY

# The settling time in seconds that the thesis asks for.
THRESHOLD = 6.75


def problem() -> TuningProblem:
    """Four states and three inputs; the index is the EGR rate's settling time, by MATLAB's rule.

    That rule measures about the last sample, wherever it is, and the thesis has none of our safety
    conditions, so they are waived. The example file `airpath` is the same plant with all of them.

    The sample time of 1/60 s and the run of 600 steps are fitted: the thesis states neither.

    Returns
    -------
    TuningProblem

    Examples
    --------
    >>> problem().steps
    600
    """
    return TuningProblem.from_toml(FILES["airpath"], final="last", waive=list(SAFETY))
