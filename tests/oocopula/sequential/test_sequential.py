import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import oocopula as oo
from oocopula.sequential import evidence
from oocopula.sequential.sample_sizes import fewest_tests

RISKS = {"delta": 0.1, "beta1": 0.05, "beta2": 0.05}
PAIRS = oo.Gaussian(0.8).sample(5000, seed=0)


def replay(stop_with=None):
    rows = iter(PAIRS)

    def sample(rng, size):
        sample.drawn += size
        if stop_with and sample.drawn > 100:
            raise stop_with
        return np.array([next(rows) for _ in range(size)]).T

    sample.drawn = 0
    return sample


def first_n_to_meet_the_rule(alpha_at, rho_at):
    for n in range(2, 5000):
        alpha = alpha_at(n) - math.sqrt(math.log(20) / (2 * n))
        rho = rho_at(n) - math.pi * math.sqrt(math.log(20) / (2 * (n // 2)))
        if min(alpha, rho) > 0 and oo.gaussian.lower_bound(n, alpha, rho) >= 0.9:
            return n


def test_learn_stops_where_checking_every_sample_would():
    expected = first_n_to_meet_the_rule(
        lambda n: np.mean(PAIRS[:n, 1] <= 0.4),
        lambda n: math.sin(math.pi / 2 * max(0, stats.kendalltau(*PAIRS[:n].T).statistic)),
    )
    for batch in (None, 1, 4000):
        run = oo.sequential.learn(replay(), threshold=0.4, nu=0.1, batch=batch, **RISKS)
        assert (run.stopping_time, run.best) == (expected, PAIRS[:expected, 0].argmin())
    assert run.probability == pytest.approx(run.bound - 0.1) and run.overall == pytest.approx(0.7)
    assert run.plot().lines[0].get_ydata()[-1] >= 0.9
    frame = run.to_frame()
    assert np.array_equal(frame[["proxy", "outcome"]], PAIRS[: run.drawn])
    assert frame["bound"].last_valid_index() == expected - 1


def test_the_thesis_stopping_time():
    assert first_n_to_meet_the_rule(lambda n: 0.5654, lambda n: 0.4907) == pytest.approx(
        1544, abs=3
    )


def test_learn_gives_up_at_its_budget():
    run = oo.sequential.learn(replay(), threshold=-1, nu=0, budget=300, **RISKS)
    assert not run.stopped and run.drawn == 300 and run.probability == 0 and "NOT" in str(run)


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, ZeroDivisionError])
def test_interrupted_runs_lose_nothing(interruption):
    with pytest.raises(interruption) as caught:
        oo.sequential.learn(replay(interruption), threshold=0.4, nu=0, **RISKS)
    assert np.array_equal(caught.value.partial.outcome, PAIRS[:96, 1])

    outcomes = list(range(10))

    def test(candidate, rng):
        if not outcomes:
            raise interruption
        return outcomes.pop()

    with pytest.raises(interruption) as caught:
        oo.sequential.select(lambda rng: rng.random(), float, test, threshold=10)
    partial = caught.value.partial
    assert (partial.scored, partial.tested, partial.certified) == (48, 10, False)
    assert partial.history[0].outcomes.tolist() == list(range(9, -1, -1))


def test_stopping_time_bound_is_the_optimum_of_7_51():
    n, alpha, rho = 7500, 0.1, 0.8
    most_alpha, most_rho = (
        alpha - math.sqrt(math.log(20) / (2 * n)),
        rho - math.pi * math.sqrt(math.log(20) / n),
    )
    a, r = np.meshgrid(np.linspace(0.05, most_alpha, 150), np.linspace(0.6, most_rho, 150))
    values = (
        1 - np.exp(-2 * n * (most_alpha - a) ** 2) - np.exp(-n * ((most_rho - r) / math.pi) ** 2)
    )
    on_grid = values[oo.gaussian.lower_bound(n, a, r) >= 0.9].max()
    assert on_grid <= oo.sequential.stopping_time_bound(n, alpha, rho, **RISKS) < on_grid + 0.01
    assert oo.sequential.stopping_time_bound([1, 100], alpha, rho, **RISKS).tolist() == [0, 0]


@pytest.mark.parametrize(("delta", "n"), [(0.1, 6724), (0.025, 39_726), (0.005, 479_118)])
def test_stopping_time_quantiles(delta, n):
    risks = {"delta": delta, "beta1": delta / 2, "beta2": delta / 2}
    assert oo.sequential.stopping_time_quantile(0.999, 0.5654, 0.4907, **risks) == pytest.approx(
        n, rel=2e-4
    )


@pytest.mark.parametrize("probability", [0.5, 0.9, 0.99])
def test_the_anytime_test_keeps_its_error_exactly(probability):
    """Carry the law of the failure count through 3,000 tests at the boundary pass rate."""
    law, certified = np.ones(1), 0.0
    for tests in range(1, 3001):
        law = np.convolve(law, [probability, 1 - probability])
        failures = np.arange(np.flatnonzero(law)[0], min(law.size, np.flatnonzero(law)[0] + 3))
        crossed = failures[
            evidence.log_evidence(tests - failures, failures, probability) >= math.log(40)
        ]
        certified += law[crossed].sum()
        law[crossed] = 0
    assert 0.01 < certified <= 1 / 40
    for failures in (0, 3, 200):
        needed = evidence.passes_needed(failures, probability, 1 / 40)
        before, at = evidence.log_evidence([needed - 1, needed], failures, probability)
        assert before < math.log(40) <= at
    assert evidence.attempt_error(np.arange(10**6), 0.95).sum() <= 0.05


def select(chance_at, **options):
    return oo.sequential.select(
        lambda rng: rng.random(),
        float,
        lambda u, rng: rng.random() - chance_at(u),
        threshold=0,
        **options,
    )


def test_select_gets_past_artefacts():
    run = select(lambda u: 0.99 * (0.1 < u < 0.5), seed=0)
    assert run.certified and run.candidate > 0.1 and run.lower_bound >= 0.9
    assert max(attempt.outcomes.size for attempt in run.history if attempt.candidate < 0.1) == 2
    assert len({attempt.candidate for attempt in run.history}) == len(run.history)
    assert run.to_dict() == select(lambda u: 0.99 * (0.1 < u < 0.5), seed=0).to_dict()
    assert len(run.plot().lines) == len(run.history) + 1


def test_select_stops_uncertified_with_what_it_learned():
    run = select(lambda u: 0.7, budget=500, seed=0)
    assert not run.certified and 400 < run.scored + run.tested <= 500
    assert 0 < run.lower_bound < 0.7 and run.candidate in run.candidates and "NOT" in str(run)


def test_no_test_is_spent_where_none_can_certify():
    assert select(lambda u: 1, budget=30).tested == 0
    run = oo.sequential.select(
        lambda rng: 0, lambda _: math.inf, lambda *_: 0, threshold=1, budget=200
    )
    assert run.tested == 0 and run.candidate is None
    outcomes = iter([0] * 30 + [math.nan] + [0] * 99)
    run = oo.sequential.validate([1], lambda *_: next(outcomes), threshold=1, budget=45)
    assert run.tested == 31 and not run.certified


def test_higher_is_better():
    run = oo.sequential.select(
        lambda rng: rng.random(),
        float,
        lambda u, rng: u,
        threshold=0.8,
        higher_is_better=True,
        seed=0,
    )
    assert run.certified and run.candidate == run.scores.max() and "at least 0.8" in run.good


def test_tightest_threshold():
    assert oo.sequential.tightest_threshold(np.arange(29)) == 28
    assert oo.sequential.tightest_threshold(np.arange(29), higher_is_better=True) == 0
    assert oo.sequential.tightest_threshold([np.nan, *range(28)]) == math.inf
    with pytest.raises(ValueError, match="at least 29"):
        oo.sequential.tightest_threshold(np.arange(28))


@pytest.mark.parametrize(("probability", "confidence"), [(0.5, 0.5), (0.9, 0.95), (0.75, 0.99)])
def test_tightest_threshold_takes_the_least_rank_that_suffices(probability, confidence):
    share, claim = Fraction(probability), {"probability": probability, "confidence": confidence}
    for size in range(fewest_tests(**claim), 80):
        law = (math.comb(size, k) * share**k * (1 - share) ** (size - k) for k in range(size))
        rank = 1 + sum(below < confidence for below in itertools.accumulate(law))
        assert oo.sequential.tightest_threshold(range(1, size + 1), **claim) == rank


@pytest.mark.parametrize("as_seed", [int, np.random.default_rng])
def test_tests_never_repeat_the_draws_of_the_same_seed(as_seed):
    used, tested = np.random.default_rng(7), []
    chose = {value for rng in (used, *used.spawn(3)) for value in rng.random(500)}

    def test(candidate, rng):
        tested.append(rng.random())
        return True

    oo.sequential.validate([0], test, seed=as_seed(7))
    oo.sequential.select(lambda rng: 0, float, test, seed=as_seed(7))
    assert len(set(tested) - chose) == len(tested) > 80


@pytest.mark.parametrize("threshold", [None, 1, True])
def test_true_is_good(threshold):
    def validate(chance):
        return oo.sequential.validate(
            [chance], lambda chance, rng: rng.random() < chance, threshold=threshold, seed=0
        )

    assert not validate(0.1).certified
    assert "outcome is True in at least 90%" in str(validate(1))

    def sample(rng, size):
        return rng.random(size), rng.random(size) < 0.1

    run = oo.sequential.learn(sample, threshold=threshold, nu=0, budget=500, seed=0, **RISKS)
    assert run.alpha == run.outcome.mean() < 0.2
    assert oo.sequential.tightest_threshold([True] * 20 + [False] * 20) == 0


def test_outcomes_that_cannot_be_judged_are_refused():
    with pytest.raises(ValueError, match="threshold must be given"):
        oo.sequential.validate([0], lambda *_: 0.5)
    outcomes = iter([math.nan, True, math.inf])
    with pytest.raises(TypeError, match="mix numbers"):
        oo.sequential.validate([0], lambda *_: next(outcomes), probability=0.1)
    assert oo.sequential.validate([0], lambda *_: False, threshold=0).good == "False"


def test_the_words_claim_no_more_than_was_shown():
    run = oo.sequential.validate([0], lambda *_: 0, threshold=1 / 3, confidence=0.9999999)
    assert "99.9999% confidence" in str(run) and repr(1 / 3) in str(run)
    assert "not proven" in str(oo.sequential.learn(replay(), threshold=0.4, nu=0, **RISKS))


def test_a_pass_rate_test_counts_trials_singly_or_together():
    passed = np.random.default_rng(0).random(300) < 0.97
    singly, together = oo.sequential.PassRateTest(), oo.sequential.PassRateTest()
    for one in passed:
        singly.update(one)
    together.update(passed)
    assert vars(singly) == vars(together) and singly.trials == 300
    assert together.certified
    assert 0.9 < together.lower_bound < stats.beta.ppf(0.05, singly.passes, singly.failures + 1)
    with pytest.raises(TypeError, match="True or False"):
        together.update([0.3])


def test_randomised_sample_sizes():
    sizes = oo.sequential.randomised_sample_sizes(accuracy=0.1, level=0.05, delta=0.05)
    assert 0.95**sizes.candidates <= 0.025 < 0.95 ** (sizes.candidates - 1)
    assert (
        4 * 72 * math.exp(-0.02 * sizes.tests)
        <= 0.05
        < 4 * 72 * math.exp(-0.02 * (sizes.tests - 1))
    )


def test_masked_outcomes_are_failures_everywhere():
    half = np.ma.masked_array(np.ones(200, bool), np.arange(200) % 2)
    test = oo.sequential.PassRateTest()
    test.update(half)
    test.update(np.ma.masked)
    assert (test.passes, test.failures) == (100, 101)
    assert oo.sequential.tightest_threshold(1.0 * half) == np.inf

    def outcome(_, rng):
        return np.ma.masked_array([0.0], [rng.random() < 0.5])

    found = oo.sequential.validate(["only"], outcome, threshold=1, seed=0)
    assert not found.certified and np.isnan(found.history[0].outcomes).any()

    def sample(rng, size):
        return rng.random(size), np.ma.masked_array(np.zeros(size), np.arange(size) % 2)

    risks = {"delta": 0.1, "beta1": 0.05, "beta2": 0.05, "nu": 0}
    assert oo.sequential.learn(sample, threshold=1, budget=64, seed=0, **risks).alpha == 0.5
