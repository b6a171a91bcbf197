"""estimate with groups, and at several n."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

import oocopula as oo
from oocopula.commands import main

SIZES = [1, 2, 4, 8, 16, 32, 64]


def prompts(count, rows=64, seed=0):
    """Answers whose reward has heavy-tailed errors, so that the very best rewards mislead."""
    rng = np.random.default_rng(seed)
    quality = rng.normal(size=count * rows)
    reward = quality + 0.6 * rng.standard_t(2, quality.size)
    correct = quality + rng.normal(size=count).repeat(rows) > 0.5
    return {"proxy": -reward, "outcome": correct, "groups": np.arange(count).repeat(rows)}


def by_listing(proxy, good, n, m, k):
    """The success rate over every n-subset and every way to break its ties."""
    orders = itertools.permutations(range(len(proxy)), n)
    return np.mean([good[sorted(o, key=proxy.__getitem__)[:m]].sum() >= k for o in orders])


@pytest.mark.parametrize(("m", "k"), [(1, 1), (2, 1), (3, 2)])
def test_each_group_is_raced_over_all_its_subsets(m, k):
    rng, rows, sizes = np.random.default_rng(m), [5, 6, 5, 6, 5], [5, 3, 4]
    groups = np.repeat(list("abcde"), rows)
    proxy, good = rng.integers(3, size=groups.size), rng.random(groups.size) < 0.5
    expected = [
        np.mean([by_listing(proxy[groups == g], good[groups == g], n, m, k) for g in "abcde"])
        for n in sizes
    ]
    curve = oo.estimate(proxy, good, n=sizes, m=m, k=k, groups=groups)
    assert curve.n == tuple(sizes) and curve.estimate == pytest.approx(expected)
    alone = oo.estimate(proxy, good, n=4, m=m, k=k, groups=groups)
    assert alone.estimate == pytest.approx(expected[2]) and alone.groups == 5
    assert "few groups: 5" in alone.notes[-1] and "in a new group" in str(alone)


def test_pairs_agree_with_the_table_taken_as_a_population():
    proxy, outcome = (column.round(1) for column in oo.example_pilot(3000))
    curve = oo.estimate(proxy, outcome, threshold=1, n=SIZES[2:], m=4, k=2, ids=range(3000))
    population = oo.Population(proxy, outcome)
    expected = [population.success_probability(n, 4, threshold=1, k=2) for n in curve.n]
    assert curve.estimate == pytest.approx(expected, abs=5e-5)


def test_an_exploited_proxy_shows_where_scoring_more_hurts():
    curve = oo.estimate(**prompts(2000), n=range(1, 65))
    assert 4 < curve.best_n[0] <= curve.n[curve.estimate.argmax()] <= curve.best_n[-1] < 40
    assert "scoring more does harm" in " ".join(str(curve).split())
    assert curve.to_frame().query("best").index.tolist() == list(curve.best_n)
    assert curve.plot().lines[1].get_xdata().tolist() == list(curve.best_n)


@pytest.mark.parametrize("count", [3, 30, 1500])
def test_a_useless_proxy_has_a_flat_band_and_no_peak(count):
    rng, trials, held, flat = np.random.default_rng(1), 15, 0, 0
    for _ in range(trials):
        good = rng.random((count, 8)) < rng.choice([0.1, 0.7], (count, 1))
        groups = np.arange(count).repeat(8)
        curve = oo.estimate(rng.random(good.size), good.ravel(), n=SIZES[:4], groups=groups)
        held += np.all((curve.interval[0] <= 0.4) & (curve.interval[1] >= 0.4))
        flat += curve.best_n == curve.n
    assert min(held, flat) >= trials - 2


def test_the_band_is_wider_than_one_interval_and_narrower_than_bonferronis():
    given = prompts(500)
    together = np.ptp(oo.estimate(**given, n=range(1, 41)).interval, axis=0)[7]
    alone, divided = (
        np.ptp(oo.estimate(**given, n=8, confidence=c).interval) for c in (0.95, 0.998)
    )
    assert 1.05 * alone < together < 0.95 * divided


def test_no_peak_is_invented_beyond_the_pilot():
    u, v = oo.Gaussian(0.7).sample(2000, seed=0).T
    curve = oo.estimate(u, (v < 0.2) & (u > 0.05), n=2 ** np.arange(21))
    known = curve.estimate[~np.isnan(curve.estimate)]
    assert known.size == 10 and np.all(np.diff(known[4:]) < 0) and known[-1] < 1e-6
    assert curve.interval[0][-1] == 0 and curve.interval[1][-1] == 1 and 2**20 in curve.best_n
    assert "no estimate at n = 1,024" in curve.notes[-2] and json.dumps(curve.to_dict())


def test_small_groups_are_allowed_for():
    """The small groups are the hard ones, so leaving them out would make a large n look good."""
    rng = np.random.default_rng(0)
    rows = np.tile([4, 31, 32], 300)
    groups = np.arange(rows.size).repeat(rows)
    good = rng.random(groups.size) < np.where(rows == 4, 0, 0.6)[groups]
    curve = oo.estimate(rng.random(groups.size), good, n=[2, 4, 32], groups=groups)
    low, high = curve.interval
    assert np.all((low < 0.4) & (high > 0.4)) and curve.best_n == curve.n
    assert np.isnan(curve.estimate).tolist() == [False, False, True]
    assert high[2] - low[2] < 0.5 and "600 of the 900 groups" in curve.notes[0]
    with pytest.raises(ValueError, match="largest group, 32"):
        oo.estimate(rng.random(groups.size), good, n=[2, 33], groups=groups)


def test_alpha_in_groups_allows_for_the_threshold():
    copula = oo.Gaussian(0.7)
    u, v = copula.sample(32_000, seed=0).T
    curve = oo.estimate(u, v, alpha=0.1, n=SIZES[:5], groups=np.arange(u.size) // 16)
    truth = oo.success_probability(curve.n, 1, 0.1, copula)
    low, high = curve.interval
    assert np.all((low <= truth) & (truth <= high) & (high - low < 0.08))
    assert curve.estimate[0] == pytest.approx(0.1) and curve.best_n == (16,)


def test_the_order_of_the_rows_does_not_matter():
    given = prompts(1200, rows=8)
    given |= {"proxy": given["proxy"].round(), "groups": given["groups"].astype(str)}
    order = np.random.default_rng(0).permutation(9600)
    first = oo.estimate(**given, n=[2, 8])
    second = oo.estimate(**{name: column[order] for name, column in given.items()}, n=[2, 8])
    assert first.to_dict() == second.to_dict()


@pytest.mark.parametrize(
    ("n", "message"),
    [([], "n is empty"), ([4, 2.5], "whole number"), ([1, 4], "m must be at most n"),
     (range(2, 3000), "at most 2,500"), (np.ma.array([2, 4], mask=[0, 1]), "n must be a number")],
)  # fmt: skip
def test_bad_sizes_are_named(n, message):
    with pytest.raises((ValueError, TypeError), match=message):
        oo.estimate(*oo.example_pilot(50), threshold=1, n=n, m=2)


def test_the_command_reads_zero_and_one_without_a_threshold(tmp_path, capsys):
    given = prompts(100, rows=12)
    table = {"prompt": given["groups"], "reward": -given["proxy"], "correct": given["outcome"] * 1}
    pd.DataFrame(table).to_csv(path := tmp_path / "answers.csv", index=False)
    command = ["estimate", str(path), "--proxy", "reward", "--outcome", "correct", "--json"]
    command += ["--groups", "prompt", "--proxy-higher-is-better"]
    expected = oo.estimate(**given, n=[1, 2, 4, 8, 12])
    assert main([*command, "--plot", str(tmp_path / "curve.png")]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["n"] == list(expected.n) and answer["estimate"] == pytest.approx(
        expected.estimate
    )
    assert (tmp_path / "curve.png").exists() and main([*command, "--n", "4"]) == 0
    assert json.loads(capsys.readouterr().out)["estimate"] == pytest.approx(expected.estimate[2])
