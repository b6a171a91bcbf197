from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import oocopula as oo

values = st.sampled_from([-np.inf, np.inf, -0.0, 0.0, 1.0]) | st.floats(-5, 5)


def signs(column):
    return np.greater.outer(column, column).astype(np.int8) - np.less.outer(column, column)


@given(st.lists(st.tuples(values, values), min_size=2, max_size=40))
def test_definition_with_ties_and_infinities(rows):
    z, x = np.transpose(rows)
    assert oo.kendall_tau(z, x) == pytest.approx(
        np.sum(signs(z) * signs(x)) / (z.size * (z.size - 1))
    )


def test_agrees_with_scipy_without_ties():
    z, x = oo.Clayton(1).sample(70_000, seed=0).T
    assert oo.kendall_tau(z, x) == pytest.approx(stats.kendalltau(z, x).statistic, rel=1e-12)


def test_many_ties_do_not_overflow():
    z, x = np.floor(5 * oo.Gaussian(0.6).sample(300_000, seed=0).T)
    table, order = np.histogram2d(z, x, 5)[0], signs(np.arange(5))
    expected = np.einsum("ab,cd,ac,bd", table, table, order, order) / (z.size * (z.size - 1))
    assert oo.kendall_tau(z, x) == pytest.approx(expected, rel=1e-12)


def test_running_form_in_batches_of_every_size():
    z, x = np.round(oo.Frank(3).sample(5000, seed=0).T, 2)
    x[::50] = np.inf
    running = oo.RunningKendall()
    assert np.isnan(running.update(z[0], x[0]))
    cuts = [1, 2, 30, 3000, 3001, 5000]
    taus = np.concatenate([running.update(z[a:b], x[a:b]) for a, b in pairwise(cuts)])
    sizes = np.arange(2, 5001)
    expected = np.tril(signs(z) * signs(x)).sum(axis=1).cumsum()[1:] / (sizes * (sizes - 1) / 2)
    assert taus == pytest.approx(expected) and running.tau == taus[-1]
