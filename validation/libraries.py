"""The libraries on which screening is tried. Lower is nominally better in every column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oocopula.toolkit.checks import Floats
from oocopula.toolkit.tables import read_table
from validation.harness import Settings

SIZE, SHARE_GOOD = 3000, 0.02


class Library(NamedTuple):
    scores: Floats
    outcomes: Floats
    good: np.ndarray


Draw = Callable[[np.random.Generator], Library]

_ZERO_COST = "epe_nas fisher flops grad_norm grasp jacov l2_norm nwot params plain snip synflow zen"
_TASKS = "a6a australian german.numer heart ijcnn1 madelon skin_nonskin spambase svmguide1 w6a"
_PREDICTORS = "site_independent evmutation deepsequence esm1v_1 esm1v_mean"
_ERROR = "metric_error_"


def _higher(names: str) -> list[str]:
    return [f"-{name}" for name in names.split()]


def _other_tasks(task: str) -> list[str]:
    return [*(name for name in _TASKS.split() if name != task), "error"]


# Each file's scores and then its outcome, with a minus where higher is better. The files were dealt
# into the two halves in alphabetical order, and the method was chosen on the first half only.
DEVELOPMENT = {
    "blat_esm": _higher("predicted measured"),
    "enamine_docking": ["surrogate", "score"],
    "nasbench201": [
        f"{_ERROR}cifar10",
        f"{_ERROR}cifar100",
        "-metric_params_size",
        f"{_ERROR}ImageNet16-120",
    ],
    "nb201_zero_cost": _higher(f"{_ZERO_COST} val_accs"),
    "timm_imagenet": _higher("top1 param_count img_size top1_sketch"),
    "xgboost_heart": _other_tasks("heart"),
}
HELD_OUT = {
    "blat_five_scores": _higher(f"{_PREDICTORS} fitness"),
    "freesolv": ["calc", "expt"],
    "nb201_funnel": _higher("synflow cifar10 imagenet16"),
    "openfe_binding": ["DG MMGBSA", "Exp DG (kcal/mol)"],
    "xgboost_a6a": _other_tasks("a6a"),
    "xgboost_ijcnn1": _other_tasks("ijcnn1"),
}


def real(settings: Settings, name: str) -> Draw | None:
    """Random subsets of a public file's rows, or None if it is not there."""
    if (path := settings.data(f"{name}.csv")) is None:
        return None
    columns = (DEVELOPMENT | HELD_OUT)[name]
    table = read_table(path, [column.lstrip("-") for column in columns])
    rows = np.column_stack(
        [table.numbers(column.lstrip("-")) * (-1 if column[0] == "-" else 1) for column in columns]
    )

    def draw(rng: np.random.Generator) -> Library:
        some = rng.permutation(rows)[:SIZE]
        return _library(some[:, :-1], some[:, -1])

    return draw


def _library(scores: Floats, outcomes: Floats) -> Library:
    return Library(scores, outcomes, outcomes <= np.quantile(outcomes, SHARE_GOOD))


def _gaussian(rng: np.random.Generator, correlations: list[float], shared: float = 0.0) -> Library:
    """Scores with these correlations with the outcome, whose errors have `shared` in common."""
    outcomes, common, *own = rng.standard_normal((2 + len(correlations), SIZE))
    errors, rho = shared * common + np.sqrt(1 - shared**2) * np.array(own), np.c_[correlations]
    return _library((rho * outcomes + np.sqrt(1 - rho**2) * errors).T, outcomes)


def _alike(rng: np.random.Generator) -> Library:
    return _gaussian(rng, [0.6, 0.5, 0.45, 0.35, 0.25, 0.15], shared=0.6)


def _misleading_top(rng: np.random.Generator) -> Library:
    scores, outcomes, _ = _gaussian(rng, [0.7, 0.6, 0.5, 0.4], shared=0.6)
    return _library(scores, outcomes + 2.5 * (scores[:, 0] < -1.9))


def _weakest_link(rng: np.random.Generator) -> Library:
    scores = 0.4 * rng.standard_normal((SIZE, 1)) + 0.9 * rng.standard_normal((SIZE, 6))
    return _library(scores, scores[:, :3].max(axis=1) + 0.45 * rng.standard_normal(SIZE))


def _pass_or_fail(rng: np.random.Generator) -> Library:
    scores, _, good = _alike(rng)
    return Library(scores, 1.0 - good, good)


SIMULATED: dict[str, Draw] = {
    "one good score": lambda rng: _gaussian(rng, [0.7]),
    "eight weak scores": lambda rng: _gaussian(rng, [0.4] * 8, shared=0.2),
    "one good score in ten": lambda rng: _gaussian(rng, [0.7] + [0.0] * 9),
    "six scores that err alike": _alike,
    "half the scores backwards": lambda rng: _gaussian(rng, [0.6, -0.5, 0.4, -0.6, 0.3, -0.3], 0.6),
    "a misleading top": _misleading_top,
    "the worst of three decides": _weakest_link,
    "pass or fail": _pass_or_fail,
}
