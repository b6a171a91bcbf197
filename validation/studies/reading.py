"""How often the reader takes honest rows for a summary, and how often it misses a real one."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from oocopula.toolkit.checks import Floats
from oocopula.toolkit.tables import read_table
from validation.harness import Check, Settings, note, rate

# Each turns two rows of correlated standard normal values into two columns as users have them.
_KINDS: dict[str, Callable[[Floats], Floats]] = {
    "0/1": lambda normal: np.where(normal > 0, 1.0, 0.0),
    "five grades": lambda normal: np.round(normal + 3).clip(1, 5),
    "ranks": lambda normal: normal.argsort().argsort() + 1.0,
    "two figures": lambda normal: np.round(50 + 15 * normal),
    "three figures": lambda normal: np.round(5 + normal, 2),
    "six figures": lambda normal: np.round(1500 + 400 * normal, 2),
}


def run(settings: Settings) -> Iterator[Check]:
    rng, tables = settings.rng(), settings.size(12, 1000)

    def draw(kind: str, size: int) -> Floats:
        normal = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], size).T
        rows = _KINDS[kind](normal).T
        return rows[rows[:, 0].argsort()] if rng.random() < 0.5 else rows

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pilot.csv")
        for kind in _KINDS:
            sizes = np.resize([5, 10, 30, 120], tables)
            refused = sum(_is_refused(path, draw(kind, size), False) for size in sizes)
            yield rate(f"honest tables of {kind} that are refused", refused, tables, high=1e-3)
            counts, trials = [], settings.size(1, 100)
            for statistic in np.sum, np.mean, np.median:
                for gap in False, True:
                    samples = (draw(kind, 120) for _ in range(trials))
                    closed = (np.vstack([rows, statistic(rows, axis=0)]) for rows in samples)
                    counts.append(sum(_is_refused(path, rows, gap) for rows in closed))
            claim = f"{kind}: sums, means and medians found, without and with a gap"
            yield note(claim, f"{counts} of {trials}")


def _is_refused(path: Path, rows: Floats, gap: bool) -> bool:
    labels = [f"run {i}" for i in range(len(rows))]
    labels[-1] = "\n" * gap + labels[-1]
    lines = (f"{label},{x:.4f},{y:.4f}" for label, (x, y) in zip(labels, rows, strict=True))
    path.write_text("\n".join(["name,x,y", *lines]))
    try:
        read_table(path, ["x", "y"])
    except ValueError as error:
        return "summary" in str(error)
    return False
