"""Outcomes that are bounds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from oocopula.toolkit.censoring import censored

CELLS = [">10", ">= 10", "<10", "\u226410", ">5", "<20", "=3", "12", None]


@pytest.mark.parametrize("kind", [list, pd.Series, pa.array])
@pytest.mark.parametrize(("sign", "expected"), [(1, "b?gg??gb?"), (-1, "ggb???bg?")])
def test_a_bound_counts_only_where_it_settles_the_matter(kind, sign, expected):
    values = censored("outcome", kind(CELLS)).settled(10, sign)
    verdicts = np.where(np.isnan(values), "?", np.where(sign * values <= sign * 10, "g", "b"))
    assert "".join(verdicts) == expected


def test_with_no_threshold_a_bound_must_rank_last():
    outcomes = censored("outcome", [3, ">10", 10])
    assert outcomes.settled(None, 1).tolist() == [3, np.inf, 10]
    for outcome, sign in ([3, ">10", 11], 1), ([3, ">10"], -1):
        with pytest.raises(ValueError, match="above 10 cannot be ranked"):
            censored("outcome", outcome).settled(None, sign)


def test_one_outcome_and_other_text():
    assert censored("outcome", "<1").sides == -1
    with pytest.raises(TypeError, match="outcome must hold numbers"):
        censored("outcome", [">1", "lost"])
