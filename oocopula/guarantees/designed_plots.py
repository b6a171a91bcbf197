"""Drawing a designed pilot."""

from typing import Any

import numpy as np

from oocopula.toolkit.plots import axes


def plot_tests(result: Any, ax: Any) -> Any:
    ax, scores = axes(ax), result.pilot.scores
    behind = ax.twinx()
    behind.hist(scores[np.isfinite(scores)], bins=80, color="0.88", label="all scores")
    behind.set(yticks=[], zorder=ax.get_zorder() - 1)
    ax.plot(scores[result.indices], result.outcomes, ".", label="tested")
    if result.race.threshold is not None and not result.race.boolean:
        ax.axhline(result.race.threshold, color="C1", linewidth=1, label="threshold")
    ax.set(xlabel="proxy (all scores in grey)", ylabel="outcome", frame_on=False)
    ax.legend()
    return ax
