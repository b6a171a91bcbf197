import numpy as np
import pytest
from scipy import stats

import controltune as ct

KINDS = [ct.Diagonal, ct.Cholesky, ct.Givens]


def test_the_random_law_has_exponential_eigenvalues_and_no_favoured_direction():
    Q, R = ct.random_weights(4, 3, 3000, seed=0)
    assert stats.kstest(np.linalg.eigvalsh(Q).ravel(), "expon").pvalue > 0.01
    assert stats.kstest(np.linalg.eigvalsh(R).ravel() / 1000, "expon").pvalue > 0.01
    # A coordinate of a uniform direction in three dimensions is uniform.
    assert stats.kstest(np.abs(np.linalg.eigh(R)[1][:, 0, -1]), "uniform").pvalue > 0.01


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("states", "inputs"), [(1, 1), (4, 3), (6, 2)])
def test_every_point_gives_positive_definite_weights_of_the_stated_norms(kind, states, inputs):
    space = kind(states, inputs, r_range=(0.01, 100))
    points = np.random.default_rng(0).random((200, space.size))
    points[0], points[1] = 0, 1
    Q, R = space(points)
    assert np.isfinite(np.linalg.cholesky(Q)).all()
    assert np.isfinite(np.linalg.cholesky(R)).all()
    np.testing.assert_allclose(np.linalg.norm(Q, axis=(1, 2)), 1)
    np.testing.assert_allclose(np.linalg.norm(R, axis=(1, 2)), 10 ** (4 * points[:, -1] - 2))


@pytest.mark.parametrize("kind", [ct.Cholesky, ct.Givens])
def test_full_parametrisations_are_minimal_and_a_search_reaches_any_weights(kind):
    space = kind(3, 2)
    assert space.size == 6 + 3 - 1
    Q, R = np.array([[2, 1, -0.5], [1, 3, 0.4], [-0.5, 0.4, 1]]), np.array([[5, -2], [-2, 3]])
    Q, R = Q / np.linalg.norm(Q), R / np.linalg.norm(Q)

    def distance(Qs, Rs):
        errors = np.sum((Qs - Q) ** 2, axis=(1, 2)) + np.sum((Rs - R) ** 2, axis=(1, 2))
        return np.where(Rs[:, 0, 0] > 100, np.inf, errors)

    # Angles have local minima, and which seeds end in one depends on the libraries' rounding.
    seeds = range(4) if kind is ct.Givens else [1]
    searches = (ct.cma_search(distance, space, generations=300, seed=seed) for seed in seeds)
    assert any(search.cost < 1e-8 for search in searches)


def test_a_diagonal_point_carries_over_and_scales_divide():
    point = np.random.default_rng(0).random(4)
    full = ct.Cholesky(3, 2, state_scale=[1, 2, 4])
    whole = np.full(full.size, 0.5)
    whole[full.diagonal_coordinates] = point
    Q, R = full(whole)
    np.testing.assert_allclose(Q * [1, 4, 16], ct.Diagonal(3, 2)(point)[0])
    np.testing.assert_allclose(R, ct.Diagonal(3, 2)(point)[1])


def test_a_search_repeats_from_its_seed_even_in_one_dimension():
    first, again = (
        ct.cma_search(lambda Q, R: abs(np.log(R[:, 0, 0] / 3)), ct.Diagonal(1, 1), seed=4)
        for _ in range(2)
    )
    assert first.R == again.R == pytest.approx(3, rel=1e-4)
