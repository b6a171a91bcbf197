"""`optimise` on simulators whose truth is known, and its studies."""

import json
import math
import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import oocopula as oo
from oocopula.optimisation.goals import Goal
from oocopula.optimisation.plans import plan_budget
from tests.files import RELEASED

PLANE = {"x": (-5, 5), "y": (-5, 5)}


def bowl(parameters, rng):
    return (parameters["x"] - 1) ** 2 + (parameters["y"] + 2) ** 2 + rng.random()


def reserves(parameters, rng):
    """Each reserve costs its size, and falls short of a standard normal demand."""
    x, y = parameters["x"], parameters["y"]
    return {"cost": x + y, "first": rng.normal() - x, "second": rng.normal() - y, "note": "text"}


SHORTAGES = {"first": 0, "second": 0}


class Counted:
    """A simulator that keeps its calls, and raises at one of them."""

    def __init__(self, simulate=bowl, raises_at=None):
        self.simulate, self.raises_at, self.calls = simulate, raises_at, []

    def __call__(self, parameters, rng):
        if len(self.calls) == self.raises_at:
            raise ZeroDivisionError
        self.calls.append((dict(parameters), rng.bit_generator.state["state"]["state"]))
        return self.simulate(parameters, rng)


@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_parameter_is_found(seed):
    def simulate(p, rng):
        assert [type(p[name]) for name in ("x", "gain", "n", "count")] == [float, float, int, int]
        misses = [p["x"] - 3, math.log(p["gain"] / 0.02), (p["n"] - 35) / 10, (p["count"] - 6) / 2]
        return sum(miss**2 for miss in misses) + (p["rule"] is not max) + rng.random()

    space = {
        "x": stats.norm(0, 3),
        "gain": stats.loguniform(1e-4, 1e4),
        "n": range(0, 100, 5),
        "count": stats.poisson(4),
        "rule": [min, sum, max, None],
    }
    found = oo.optimise(simulate, space, budget=4000, seed=seed).parameters
    assert (found["n"], found["count"], found["rule"]) == (35, 6, max)
    assert (found["x"], found["gain"]) == pytest.approx((3, 0.02), rel=0.05)


@pytest.mark.parametrize("options", [{}, {"threshold": 1.5}, {"start": {"x": 0.3, "y": 4}}])
def test_the_budget_holds_and_tests_are_fresh(options):
    simulate = Counted()
    result = oo.optimise(simulate, PLANE, budget=200, seed=0, **options)
    assert result.certified and result.simulations == len(simulate.calls) <= 200
    frame = result.to_frame().assign(draw=[str(draw) for _, draw in simulate.calls])
    assert frame[["x", "y"]].to_dict("records") == [call for call, _ in simulate.calls]
    tests = frame[frame.stage == "tests"]
    assert tests.draw.is_unique and not frame.draw[frame.stage != "tests"].isin(tests.draw).any()
    assert result.passed == (tests.cost[-result.tests :] <= result.threshold).sum()
    assert result.plot().lines[0].get_xdata()[-1] == len(tests)


@pytest.mark.parametrize("budget", [100, 200, 777, 10**4, 10**6, 10**8])
@pytest.mark.parametrize("goal", [Goal("cost"), Goal("cost", SHORTAGES), Goal(None, SHORTAGES)])
def test_a_plan_keeps_its_budget_and_its_error(budget, goal):
    plan = plan_budget(budget, goal, proxy=True, start=True)
    assert plan.search + plan.ranking + plan.tests + plan.pilot + plan.comparison <= budget
    assert sum(error for _, error in plan.attempts) == pytest.approx(0.05)
    assert plan.search > 0 and 0.9 < plan.level < 1


def test_limits_hold_together():
    result = oo.optimise(reserves, PLANE, objective="cost", limits=SHORTAGES, budget=8000, seed=0)
    rates = stats.norm.cdf(list(result.parameters.values()))
    assert result.certified and rates.prod() >= 0.9 and result.threshold < 5
    assert list(result.pass_rates.values()) == pytest.approx(rates, abs=0.03)
    assert "and first is at most 0 and second is at most 0" in result.statement
    alone = oo.optimise(reserves, PLANE, limits=SHORTAGES, budget=300, seed=0)
    assert alone.certified and alone.threshold is None and min(alone.parameters.values()) > 3


def test_the_search_follows_how_far_a_limit_is_broken():
    """The points that meet the limit are a hundred-millionth of the space."""

    def simulate(parameters, rng):
        point = np.array(list(parameters.values()))
        return {"cost": point.sum(), "miss": np.linalg.norm(point - 3) + 0.05 * rng.random()}

    space = dict.fromkeys("abcdef", (-5, 5))
    result = oo.optimise(simulate, space, objective="cost", limits={"miss": 0.4}, seed=0)
    assert result.certified and result.threshold == pytest.approx(18 - 0.355 * 6**0.5, abs=0.1)


@pytest.mark.parametrize(
    ("options", "obstacle", "words"),
    [
        ({"limits": {"first": 0, "second": -9}}, "second", "The limit on second stood"),
        ({"limits": {"first": -9, "second": 9}, "threshold": 99}, "first", "The limit on first"),
        ({"threshold": -20}, "cost", "The threshold stood"),
    ],
)
def test_what_stood_in_the_way_is_named(options, obstacle, words):
    result = oo.optimise(reserves, PLANE, objective="cost", budget=500, seed=0, **options)
    assert (result.certified, result.obstacle) == (False, obstacle)
    assert str(result).startswith("NOT certified") and words in str(result)
    json.dumps(result.to_dict(), allow_nan=False)


def test_nan_fails_its_draw():
    def failing(share):
        return lambda p, rng: math.nan if rng.random() < share else reserves(p, rng)

    options = {"objective": "cost", "limits": {"first": 9}, "budget": 2000, "seed": 0}
    rarely, often = (oo.optimise(failing(share), PLANE, **options) for share in (0.02, 0.2))
    assert rarely.certified and rarely.failed == rarely.tests - rarely.passed > 0
    assert not often.certified and often.threshold == math.inf and "NaN or inf stood" in str(often)


def test_failures_without_a_slope_are_kept_rare():
    def simulate(parameters, rng):
        return math.nan if rng.exponential() > parameters["x"] else parameters["x"]

    result = oo.optimise(simulate, {"x": (0, 20)}, budget=5000, seed=0)
    assert result.certified and math.log(10) < result.threshold < 6


def test_the_start_is_tried_exactly_and_compared_on_common_draws():
    simulate, start = Counted(), {"x": 1.1, "y": -2.1}
    result = oo.optimise(simulate, PLANE, start=start, budget=600, seed=0)
    assert simulate.calls[0][0] == start
    assert result.start.better == result.start.draws == 20
    assert result.start.start_quantile - result.start.quantile == pytest.approx(0.02, abs=1e-3)
    assert f"the start's {result.start.start_quantile:.4g}" in str(result.start)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_proxy_is_measured_and_cannot_mislead(sign):
    def proxy(parameters):
        return sign * ((parameters["x"] - 1) ** 2 + (parameters["y"] + 2) ** 2)

    result = oo.optimise(bowl, PLANE, proxy=proxy, budget=600, seed=0)
    pairs = result.proxy.to_frame()
    tau = stats.kendalltau(pairs["proxy"], pairs["outcome"]).statistic
    assert result.proxy.tau == pytest.approx(tau) and sign * tau > 0.9
    assert result.proxy.contradicted == (sign < 0) and result.threshold < 1.05


def test_a_batched_simulator_finds_the_best_quantile():
    def newsvendor(parameters, rng, draws):
        return np.abs(parameters["order"] - rng.exponential(size=draws))

    result = oo.optimise(newsvendor, {"order": (0, 9)}, batched=True, budget=300_000, seed=0)
    # The shortest interval that holds 90% of the demand starts at 0.
    assert result.threshold == pytest.approx(math.log(10) / 2, rel=0.05)
    assert len(result.to_frame()) == 100_000


def test_one_value_from_a_batched_simulator_never_counts_as_many_tests():
    def simulate(parameters, rng, draws):
        x = parameters["x"]
        return {"cost": x + rng.random(draws), "risk": rng.normal(size=x.shape)}

    options = {"objective": "cost", "limits": {"risk": 0}, "batched": True, "seed": 0}
    with pytest.raises(ValueError, match=r"risk has shape \(\d+, 1\).*size=draws"):
        oo.optimise(simulate, PLANE, **options)


@pytest.mark.parametrize("batched", [False, True])
def test_a_masked_result_fails_its_draw(batched):
    def simulate(parameters, rng, draws=1):
        cost = parameters["x"] + np.zeros(draws)
        return np.ma.masked_array(cost, np.broadcast_to(rng.random(draws) < 0.5, cost.shape))

    result = oo.optimise(simulate, {"x": (0, 1)}, batched=batched, budget=500, seed=0)
    assert not result.certified and result.failed / result.tests == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("bounds", [(-1e3, 1e3), (-1e9, 3e9), (0, 1e6), stats.norm(0, 1e4)])
def test_a_start_gives_the_scale_that_huge_bounds_do_not(bounds):
    def norm(parameters, rng):
        return math.hypot(*parameters.values())

    space, start = dict.fromkeys("abcdefghij", bounds), dict.fromkeys("abcdefghij", 1)
    assert oo.optimise(norm, space, start=start, budget=1000, seed=0).threshold < 0.1


def test_each_parameter_gets_its_own_scale_even_if_its_start_is_small_by_chance():
    best = {"gain": 50, "time": 0.01, "count": 37, "share": 0.8}

    def simulate(parameters, rng):
        return sum(abs(parameters[name] / best[name] - 1) for name in best)

    space = {"gain": (0, 1e6), "time": (0, 1e6), "count": range(10**6), "share": (0, 1)}
    start = {"gain": 20, "time": 0.03, "count": 10, "share": 1e-9}
    found = oo.optimise(simulate, space, start=start, budget=2000, seed=0).parameters
    assert found == pytest.approx(best, rel=0.05)


def test_one_seed_gives_one_result_on_any_workers(tmp_path):
    def run(**options):
        return oo.optimise(bowl, PLANE, budget=300, seed=3, **options).to_dict()

    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(2, fork) as processes:
        assert run() == run(executor=processes)
    with ThreadPoolExecutor(7) as threads:
        assert run() == run(executor=threads) == run(study=tmp_path / "run.db")


@pytest.mark.parametrize("raises_at", [3, 150, 380])
def test_a_simulator_that_raises_loses_no_finished_work(tmp_path, raises_at):
    options = {"budget": 400, "seed": 0, "study": tmp_path / "run.db"}
    for study in (None, options["study"]):
        with pytest.raises(ZeroDivisionError) as caught:
            oo.optimise(first := Counted(raises_at=raises_at), PLANE, **options | {"study": study})
        kept = caught.value.partial.to_frame()
        assert kept[["x", "y"]].to_dict("records") == [call for call, _ in first.calls]
    resumed = oo.optimise(second := Counted(), PLANE, **options)
    assert resumed.to_dict() == oo.optimise(bowl, PLANE, budget=400, seed=0).to_dict()
    rechecked = 3 + (kept.stage == "tests").sum()
    assert len(first.calls) + len(second.calls) == resumed.simulations + rechecked


def test_calls_that_finish_beside_one_that_raises_are_kept(tmp_path):
    finished = []

    def simulate(parameters, rng):
        time.sleep(0.01)
        if parameters == {"x": 0, "y": 0}:
            raise ZeroDivisionError
        finished.append(parameters)
        return 1.0

    with ThreadPoolExecutor(4) as threads, pytest.raises(ZeroDivisionError):
        oo.optimise(simulate, PLANE, budget=400, executor=threads, study=tmp_path / "run.db")
    stored = oo.optimisation.read_study(tmp_path / "run.db").evaluations["search"]
    assert len(stored) == len(finished) >= 3


def test_a_finished_study_is_rechecked_on_the_winners_own_tests(tmp_path):
    options = {"budget": 300, "study": tmp_path / "run.db", "start": {"x": 0, "y": 0}}
    options |= {"proxy": lambda parameters: round(parameters["x"])}
    result = oo.optimise(first := Counted(), PLANE, **options)
    before, frame = options["study"].read_bytes(), result.to_frame()
    again = oo.optimise(second := Counted(), PLANE, **options)
    assert again.to_dict() == result.to_dict() and again.to_frame().equals(frame)
    assert len(second.calls) == result.tests
    last_test = first.calls[frame.index[frame.stage == "tests"][-1]][1]

    def edited(parameters, rng):
        return (rng.bit_generator.state["state"]["state"] == last_test) + bowl(parameters, rng)

    with pytest.raises(ValueError, match="function was edited"):
        oo.optimise(edited, PLANE, **options)
    with pytest.raises(ValueError, match=r"What differs: .*space\.y"):
        oo.optimise(bowl, PLANE | {"y": (-5, 6)}, **options)
    assert options["study"].read_bytes() == before


def test_a_study_of_the_second_release_opens_whole(tmp_path):
    def simulate(parameters, rng):
        return (parameters["x"] - 0.3) ** 2 + rng.normal(0, 0.1)

    released = RELEASED / "0.2.0" / "optimise.db"
    path = shutil.copyfile(released, tmp_path / "run.db")
    opened = oo.optimise(simulate, {"x": (0, 1)}, budget=300, study=path)
    assert opened.to_dict() == oo.optimisation.read_study(path).result
    assert path.read_bytes() == released.read_bytes()
    fresh = oo.optimise(simulate, {"x": (0, 1)}, budget=300, seed=1)
    costs, again = (result.to_frame()["cost"].tolist() for result in (opened, fresh))
    assert len(costs) == opened.simulations
    assert costs[:20] == pytest.approx(again[:20])  # later ones depend on the version of cma
    assert opened.plot().lines[0].get_ydata()[-1] == opened.threshold


@pytest.mark.parametrize(
    ("simulate", "space", "options", "message"),
    [
        (bowl, {}, {}, "space must name"),
        (bowl, {"x": (3, 1)}, {}, "from low to high"),
        (bowl, {"x": ("fifo", "lifo")}, {}, "list of choices"),
        (bowl, {"x": (0, math.inf)}, {}, "infinite"),
        (bowl, {"x": 3}, {}, "must be a pair"),
        (bowl, {"x": []}, {}, "is empty"),
        (bowl, PLANE, {"start": {"x": 0}}, "each of 'x', 'y'"),
        (bowl, PLANE, {"start": {"x": 0, "y": 9}}, "from -5 to 5"),
        (bowl, PLANE, {"probability": 0.99, "budget": 200}, "at least 499"),
        (bowl, PLANE, {"objective": "cost", "limits": {"wait": 1}}, "dict with 'cost', 'wait'"),
        (bowl, PLANE, {"limits": {"wait": 1}}, "dict with 'wait'"),
        (reserves, PLANE, {"objective": "price"}, "but no 'price'"),
        (reserves, PLANE, {"limits": SHORTAGES, "threshold": 1}, "needs an objective"),
        (lambda *_: None, PLANE, {}, "must return a number"),
        (lambda p, rng, _: p["x"] + rng.random(), PLANE, {"batched": True}, "column for each draw"),
    ],
)
def test_mistakes_are_named(simulate, space, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        oo.optimise(simulate, space, **options)
