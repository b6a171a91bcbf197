"""Studies that are killed and resumed, and one result on every kind of executor."""

import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

import controltune as ct
from controltune.commands import main
from controltune.examples import FILES
from oocopula.optimisation import cluster
from oocopula.optimisation.study import Study, read_study
from tests.files import RELEASED

FIRST, SECOND = RELEASED / "0.1.0", RELEASED / "0.2.0"
SETTINGS = {"budget": 12_000, "seed": 5}
COMMAND = ["tune", "crane", "--budget", "12000", "--seed", "5", "--json"]


@pytest.fixture(scope="module")
def problem():
    return ct.TuningProblem.from_toml(FILES["crane"])


@pytest.fixture(scope="module")
def unbroken(problem):
    return ct.tune(problem, **SETTINGS).to_dict()


class Counting(ThreadPoolExecutor):
    """Runs `allowed` tasks, then acts as if Ctrl-C were pressed."""

    def __init__(self, allowed=10**9):
        super().__init__(1)
        self.allowed, self.submitted = allowed, 0

    def submit(self, *task):
        self.submitted += 1
        return super().submit(*task if self.submitted <= self.allowed else [self.interrupt])

    def interrupt(self):
        raise KeyboardInterrupt


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return found


def test_a_killed_process_resumes_to_the_same_result(unbroken, tmp_path, capsys):
    path = tmp_path / "run.db"
    command = [*COMMAND, "--study", str(path)]

    def has_started():
        with suppress(OSError, ValueError):
            return read_study(path).evaluations

    with subprocess.Popen([sys.executable, "-m", "controltune", *command]) as process:
        wait_until(has_started)
        process.kill()
    assert read_study(path).result is None
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out) == unbroken == read_study(path).result


@pytest.mark.parametrize(
    "options", [{"threshold": 6.0}, {"threshold": 13.0, "method": "copula", "delta": 0.4}]
)
def test_an_interrupted_study_keeps_its_seed_and_repeats_no_work(problem, tmp_path, options):
    options = options | {"budget": 3000, "study": tmp_path / "run.db"}
    with pytest.raises(KeyboardInterrupt):
        ct.tune(problem, executor=Counting(allowed=2), **options)
    resumed = ct.tune(problem, executor=(rest := Counting()), **options)
    again = ct.tune(problem, executor=Counting(allowed=0), **options)
    fresh = options | {"study": None, "seed": resumed.seed}
    expected = ct.tune(problem, executor=(whole := Counting()), **fresh)
    assert resumed.to_dict() == again.to_dict() == expected.to_dict()
    assert rest.submitted == whole.submitted - 2
    assert str(again) == str(expected)
    assert len(again.plot().axes) == 4


def test_a_different_problem_or_setting_is_refused_and_changes_nothing(tmp_path):
    def problem(penalty=1.0, spread=0.1, **changes):
        def sampler(rng):
            return np.eye(4) / 2, rng.normal(1, spread, 4)

        def index(response):
            return np.sum(response.x**2) + penalty * np.sum(response.u**2)

        options = {"x0": 1, "steps": 9, "uncertainty": sampler, "index": index} | changes
        return ct.TuningProblem(np.eye(4) / 2, np.ones(4), **options)

    settings = {"budget": 1000, "seed": 1, "study": tmp_path / "run.db"}
    ct.tune(problem(), **settings)
    before = settings["study"].read_bytes()
    for other, changes, name in [
        (problem(x0=2), {}, "problem.x0"),
        (problem(u_max=1), {}, "problem.model.bounds"),
        (problem(penalty=2), {}, "problem.index"),
        (problem(spread=0.2), {}, "problem.uncertainty"),
        (problem(), {"threshold": 3}, "threshold"),
        (problem(), {"seed": 2}, "seed"),
    ]:
        with pytest.raises(ValueError, match=f"What differs: .*{name}"):
            ct.tune(other, **(settings | changes))
    assert settings["study"].read_bytes() == before


def lag_with_index(cutoff):
    """The index is edited only for responses as fast as a tuned one, which the probes are not."""

    def index(response):
        cost = np.sum(response.y**2) + np.sum(response.u**2)
        return np.inf if cutoff[0] < cost < cutoff[1] else cost

    uncertainty = ct.GaussianPlants(0.01)
    return ct.TuningProblem(0.9, 1, x0=1, steps=20, uncertainty=uncertainty, index=index)


@pytest.mark.parametrize("allowed", [10**9, 12])
def test_an_edit_that_the_probes_miss_is_refused(tmp_path, allowed):
    settings = {"budget": 1000, "seed": 1, "study": tmp_path / "run.db"}
    original = lag_with_index((0, 0))
    tuned = ct.tune(original, budget=1000, seed=1)
    edited = lag_with_index((0.998 * tuned.nominal, 1.002 * tuned.nominal))
    assert repr(edited.to_dict()) == repr(original.to_dict())
    with suppress(KeyboardInterrupt):
        ct.tune(original, executor=Counting(allowed), **settings)
    assert (read_study(settings["study"]).result is None) == (allowed == 12)
    before = settings["study"].read_bytes()
    with pytest.raises(ValueError, match="function was edited"):
        ct.tune(edited, **settings)
    assert settings["study"].read_bytes() == before
    assert ct.tune(original, **settings).to_dict() == tuned.to_dict()


def test_a_study_that_cannot_be_rechecked_says_so(tmp_path):
    """The first release's studies have no `winner` stage."""
    path, problem = tmp_path / "run.db", lag_with_index((0, 0))
    tuned = ct.tune(problem, budget=1000, seed=1, study=path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM evaluations WHERE stage = 'winner'")
    again = ct.tune(problem, budget=1000, study=path)
    assert again.statement.startswith(tuned.statement)
    assert "an edit to the problem's functions may have gone unseen" in again.statement


def test_the_heater_study_keeps_its_result_and_says_what_it_did_not_test(tmp_path):
    problem = ct.TrackingProblem.from_toml(SECOND / "heater.toml")
    path = Path(shutil.copy(SECOND / "heater.db", tmp_path))
    result = ct.tune(problem, budget=2000, seed=1, study=path)
    assert result.to_dict().items() >= read_study(path).result.items()
    assert path.read_bytes() == (SECOND / "heater.db").read_bytes()
    assert "without the conditions delayed_crossing, disk_margin" in " ".join(str(result).split())
    assert problem.performance(result, seed=0) == pytest.approx(result.nominal)
    assert len(result.plot().axes) == 4


def test_an_unfinished_study_from_before_a_condition_is_tested_for_it(tmp_path):
    problem = ct.TrackingProblem.from_toml(SECOND / "heater.toml")
    path = shutil.copy(SECOND / "heater.db", tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("DELETE FROM meta WHERE name = 'result'")
        database.execute("DELETE FROM evaluations WHERE stage IN ('winner', 'plots')")
    resumed = ct.tune(problem, budget=2000, seed=1, study=path)
    assert resumed.pass_rates["delayed_crossing"] > 0.9
    assert resumed.threshold == pytest.approx(ct.tune(problem, budget=2000, seed=1).threshold)


def test_released_studies_return_their_result_or_run_to_the_end(tmp_path):
    problem = ct.TuningProblem.from_toml(FIRST / "crane.toml")
    finished, unfinished = (shutil.copy(FIRST / f"{n}finished.db", tmp_path) for n in ("", "un"))
    result = ct.tune(problem, budget=10_000, seed=1, study=finished)
    assert result.to_dict().items() >= read_study(finished).result.items()
    assert len(result.plot_certificate().lines) == 1
    assert Path(finished).read_bytes() == (FIRST / "finished.db").read_bytes()

    def rows():
        with closing(sqlite3.connect(unfinished)) as database:
            return set(database.execute("SELECT * FROM evaluations"))

    before = rows()
    assert ct.tune(problem, budget=10_000, seed=1, study=unfinished).certified
    assert rows() > before


@pytest.mark.parametrize("lost", [1, 100, 4096, 40_959])
def test_a_study_that_was_cut_short_is_refused(tmp_path, lost):
    path = tmp_path / "cut.db"
    path.write_bytes(content := (FIRST / "unfinished.db").read_bytes()[:-lost])
    problem = ct.TuningProblem.from_toml(FIRST / "crane.toml")
    for read in (read_study, lambda path: ct.tune(problem, budget=10_000, study=path)):
        with pytest.raises(ValueError, match=r"cut\.db.*study"):
            read(path)
    assert path.read_bytes() == content


def test_a_study_serves_one_command_at_a_time(tmp_path, capsys):
    with Study(tmp_path / "run.db", {}):
        assert main([*COMMAND, "--study", str(tmp_path / "run.db")]) == 2
    assert "in use by another command" in capsys.readouterr().err


def test_files_that_are_not_studies_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("my notes")
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE mine (a)")
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(ValueError, match=f"{path.name}.*study"):
            Study(path, {})
        assert path.read_bytes() == before


VERSION_1 = """
PRAGMA application_id = 1668576622;
PRAGMA user_version = 1;
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE evaluations (stage TEXT NOT NULL, task TEXT NOT NULL, name TEXT NOT NULL,
    shape TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (stage, task, name));
INSERT INTO meta VALUES ('seed', '7'), ('identity', '{
    "problem": {
        "model": {"A": [[0.5]], "B": [[1.0]], "C": [[1.0]], "sample_time": null, "horizon": 1,
            "constraints": [[], [], []], "bounds": [["-inf"], ["inf"], [0.0]]},
        "x0": [1.0], "previous_input": [0.0], "disturbance": [0.0], "steps": 9,
        "uncertainty": {"A_sd": [[0.1]], "B_sd": [[0.0]]},
        "index": {"weights": {"settling_time": 1.0}, "final": 0.0, "band": 0.02},
        "P": null, "random_law": [1.0, 1.0]},
    "threshold": null, "probability": 0.9, "confidence": 0.95, "method": "validate",
    "budget": 1000, "parametrisation": "cholesky",
    "delta": 0.1, "beta1": 0.05, "beta2": 0.05, "nu": 0.1}'), ('result', '{
    "Q": [[1.0]], "R": [[0.001]], "P": [[1.00025]], "certified": true, "threshold": 2.25,
    "probability": 0.9, "confidence": 0.95, "index": "the settling time of output 1",
    "unit": "steps", "plants": "plants drawn from the Gaussian uncertainty", "nominal": 0.98,
    "quantile": 2.1, "tests": 350, "passed": 324,
    "failures": {"infeasible": 0, "diverged": 0, "unsettled": 0},
    "simulations": 930, "method": "validate", "copula": null, "seed": 7}');
INSERT INTO evaluations VALUES
    ('tests', 'a1', 'cost', '[2]', X'000000000000F83F000000000000F07F');
"""


def test_a_version_1_study_opens_and_a_later_one_is_refused(tmp_path):
    path = tmp_path / "old.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(VERSION_1)
    assert read_study(path).evaluations["tests"][0]["cost"].tolist() == [1.5, np.inf]
    problem = ct.TuningProblem(0.5, 1, x0=1, steps=9, horizon=1, uncertainty=ct.GaussianPlants(0.1))
    assert "at most 2.25 steps" in ct.tune(problem, budget=1000, study=path).statement
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(ValueError, match="later release"):
        read_study(path)


def test_one_seed_gives_one_result_on_threads_and_processes(problem, unbroken):
    spawn = multiprocessing.get_context("spawn")
    for executor in (ThreadPoolExecutor(5), ProcessPoolExecutor(2, mp_context=spawn)):
        with executor:
            assert ct.tune(problem, executor=executor, **SETTINGS).to_dict() == unbroken


def test_a_script_needs_no_main_guard(unbroken, tmp_path):
    (tmp_path / "script.py").write_text(
        "import controltune as ct\n"
        "problem = ct.TuningProblem.from_toml(ct.examples.FILES['crane'])\n"
        f"print(ct.tune(problem, **{SETTINGS}).threshold)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(ct.__file__).parents[1])}
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment)
    assert float(output) == unbroken["threshold"]


def test_a_dask_cluster_survives_losing_a_busy_worker(unbroken, capsys):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
        ThreadPoolExecutor(1) as background,
    ):
        pids = client.run(os.getpid)
        run = background.submit(main, [*COMMAND, "--scheduler", cluster.scheduler_address])
        busy = wait_until(lambda: [name for name, tasks in client.processing().items() if tasks])
        os.kill(pids[busy[0]], signal.SIGKILL)
        assert not run.done()
        assert run.result(timeout=180) == 0
    assert json.loads(capsys.readouterr().out) == unbroken


@pytest.mark.parametrize("lost", ["workers", "scheduler"])
def test_losing_a_cluster_has_a_message_and_a_status(lost, tmp_path, capsys, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "PATIENCE", 1.0)
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": None}
    path = tmp_path / "run.db"
    with (
        pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "2s"}),
        ThreadPoolExecutor(1) as background,
        distributed.LocalCluster(host="127.0.0.1", threads_per_worker=1, **options) as local,
    ):
        where = ["--scheduler", local.scheduler_address, "--study", str(path)]
        run = background.submit(main, ["tune", "crane", *where])
        wait_until(lambda: local.scheduler.n_tasks > 10)
        if lost == "workers":
            local.scale(0)
        else:
            local.sync(local.scheduler.close)
        assert run.result(timeout=60) == 3
    assert lost in capsys.readouterr().err.split("controltune: error:")[1]
    assert read_study(path).result is None
