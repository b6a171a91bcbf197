"""Collecting a person's preferences between the closed-loop responses of a tuning problem."""

from __future__ import annotations

import sys
import threading
import webbrowser
from collections.abc import Sequence
from functools import partial

from controltune.performance.indices import Features
from controltune.preference.charts import display
from controltune.preference.choice_file import stored_features
from controltune.preference.gallery import Gallery
from controltune.preference.interview import Interview
from controltune.preference.page import ComparisonPage
from controltune.problems.base import Problem
from controltune.problems.regulation import TuningProblem
from controltune.problems.tracking import TrackingProblem
from oocopula.learning.comparisons import Comparisons
from oocopula.toolkit import checks
from oocopula.toolkit.storage import FilePath


def compare(
    problem: TuningProblem | TrackingProblem,
    path: FilePath,
    *,
    count: int = 60,
    feature_names: Sequence[str] | None = None,
    seed: checks.Seed = 0,
    port: int = 0,
    browser: bool = True,
    same_problem: bool = False,
) -> Comparisons:
    """Ask a person, on a local web page, which of two responses of a problem is better.

    Each choice is saved at once. The call returns when the person stops, or 30 seconds after the
    last answer, which can be undone until then. Call it again to carry on.

    Parameters
    ----------
    problem : TuningProblem or TrackingProblem
        The problem whose responses are shown.
    path : str or path
        The CSV file to write, or to carry on from.
    count : int, default 60
        The number of answers that the file should hold. Ties count, and skips do not.
    feature_names : sequence of str, optional
        The features to show and save. By default they are the file's, or those of `Gallery`.
    seed : int or Generator, default 0
        Picks the responses and the order of the questions.
    port : int, default 0
        The port on 127.0.0.1 to serve the page at; 0 takes any free one.
    browser : bool, default True
        Whether to open the page, as well as printing its address.
    same_problem : bool, default False
        Carry on even from a file that is about another problem, such as an earlier model of the
        same plant.

    Returns
    -------
    Comparisons
        All the choices in the file.

    Raises
    ------
    ValueError
        If the file is about another problem or other features.
    TimeoutError
        If another command is using the file.
    """
    count, port = checks.whole("count", count), checks.whole("port", port, 0, 65535)
    gallery = Gallery(problem, feature_names or _features_to_resume(problem, path), seed=seed)
    interview = Interview(
        path,
        gallery.features,
        monotone=-1,
        feature_names=gallery.feature_names,
        seed=seed,
        problem_id=gallery.problem_id,
        same_problem=same_problem,
    )
    show = partial(display, gallery)
    with interview.exclusive(), ComparisonPage(interview, show, count, port) as page:
        if page.pair is not None:
            print(f"Compare the responses at {page.url}", file=sys.stderr, flush=True)
            if browser:  # a text-mode browser would block until it is closed
                threading.Thread(target=webbrowser.open, args=[page.url], daemon=True).start()
            page.serve_until_finished()
    return interview.comparisons


def _features_to_resume(problem: Problem, path: FilePath) -> list[str]:
    names = stored_features(path)
    if names:
        try:
            Features(tuple(names)).check_sizes(
                len(problem.labels.output_names), len(problem.labels.input_names)
            )
        except ValueError:
            raise ValueError(
                f"{path} holds choices about another problem, as this one does not have all of"
                f" {', '.join(names)}; name a new file"
            ) from None
    return names
