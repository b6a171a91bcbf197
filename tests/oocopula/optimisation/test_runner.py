"""Tasks recorded in a study, and a study whose process is terminated."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

import oocopula as oo
from oocopula.optimisation import Runner, Study, read_study
from tests.files import ROOT

ON_FORKED_WORKERS = """
import multiprocessing, sys, time
from concurrent.futures import ProcessPoolExecutor
import oocopula as oo

def simulate(parameters, rng):
    time.sleep(0.05)
    return parameters["x"] + rng.random()

with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as workers:
    oo.optimise(simulate, {"x": (0, 1)}, budget=300, seed=0, executor=workers, study=sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_study_resumes_while_its_terminated_parents_workers_live_on(tmp_path):
    def has_results():
        with suppress(OSError, ValueError):
            return read_study(path).evaluations

    def run(**options):
        return oo.optimise(
            lambda p, rng: p["x"] + rng.random(), {"x": (0, 1)}, budget=300, seed=0, **options
        )

    path = tmp_path / "run.db"
    command = [sys.executable, "-c", ON_FORKED_WORKERS, path]
    parent = subprocess.Popen(command, cwd=ROOT, start_new_session=True)
    try:
        while not has_results():
            assert parent.poll() is None
            time.sleep(0.05)
        parent.terminate()
        assert parent.wait() == -signal.SIGTERM and read_study(path).result is None
        assert run(study=path).to_dict() == run().to_dict()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(parent.pid, signal.SIGKILL)


def test_a_recorded_task_is_run_again_only_for_a_result_that_it_lacks(tmp_path):
    def record(function, **options):
        with Study(tmp_path / "run.db", {}) as study, Runner(study=study) as runner:
            (found,) = runner.map("powers", function, [(3,)], **options)
        return found

    assert record(lambda x: {"square": x**2}) == {"square": 9}
    assert record(None, needed=["square"]) == {"square": 9}
    both = record(lambda x: {"square": x**2, "cube": x**3}, needed=["cube"])
    assert both == {"square": 9, "cube": 27}


def test_a_masked_result_is_recorded_as_missing(tmp_path):
    result = {"cost": np.ma.masked_array([1.0, 2.0], [False, True])}
    with Study(tmp_path / "run.db", {}) as study, Runner(study=study) as runner:
        study.record("own", "key", result)
        (found,) = runner.map("tasks", lambda: result, [()])
    for record in (
        found,
        *(one for (one,) in read_study(tmp_path / "run.db").evaluations.values()),
    ):
        assert np.array_equal(record["cost"], [1, np.nan], equal_nan=True)
