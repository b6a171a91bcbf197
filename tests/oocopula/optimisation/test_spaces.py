"""A space gives the values that it was described by, and no others."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from oocopula.optimisation.spaces import Space

EVERYWHERE = np.linspace(0, 1, 30_001)[:, None]


def values(given):
    space = Space({"x": given})
    points = np.random.default_rng(0).random((300, space.box.size))
    return space.columns(EVERYWHERE if space.box.size == 1 else points)["x"]


@pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="needs SciPy's newer distributions")
def test_scipys_newer_distributions():
    wide = values(stats.make_distribution(stats.loguniform)(a=1e16, b=1e20))
    assert np.log10(wide) == pytest.approx(16 + 4 * EVERYWHERE[:, 0], abs=1e-5)
    assert np.median(values(stats.exp(stats.Normal(mu=50.0)))) == pytest.approx(np.exp(50), 0.01)
    assert set(values(stats.Binomial(n=5, p=0.5)).tolist()) == set(range(6))


@pytest.mark.parametrize("listed", [[0.1, 0.5, 2.5], [1, 10, 1000], [1e19, 1e20, 1e21]])
def test_a_discrete_distribution_gives_only_its_own_values(listed):
    found = values(stats.rv_discrete(values=(listed, [0.2, 0.3, 0.5]))).tolist()
    assert [found.count(value) / len(found) for value in listed] == pytest.approx(
        [0.2, 0.3, 0.5], abs=1e-3
    )
    assert type(found[0]) is type(listed[0])


@pytest.mark.parametrize("count", [2100, 10_000])
def test_every_value_of_a_large_discrete_distribution_can_be_reached(count):
    found = values(stats.randint(1, count + 1))
    assert found.dtype == np.int64 and np.array_equal(np.unique(found), np.arange(1, count + 1))


def test_a_start_among_many_values_is_kept_exactly_or_refused():
    space = Space({"x": stats.randint(1, 10**7)}, {"x": 1234})
    assert space.parameters(space.box.start[None]) == [{"x": 1234}]
    with pytest.raises(ValueError, match="never gives"):
        Space({"x": stats.randint(1, 10**7)}, {"x": 12.5})


@pytest.mark.parametrize("kind", [pd.array, pd.Series, pd.Index, pd.Categorical, np.array])
def test_an_array_of_strings_is_a_list_of_choices(kind):
    rules = ["fifo", "lifo", "random"]
    assert set(values(kind(rules)).tolist()) == set(rules)
