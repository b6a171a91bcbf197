"""The picture of a fit: each logged signal, beside the model's free run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from controltune.identification.records import Flags
from oocopula.toolkit import plots
from oocopula.toolkit.checks import Floats


def free_run(
    names: Sequence[str],
    logged: Floats,
    predicted: Floats,
    tested: Flags,
    sample_time: float | None,
    ax: Any,
) -> Any:
    """A panel for each column, shaded over the `tested` rows."""
    axes = np.ravel(plots.axes(ax, rows=len(names), sharex=True))
    time = np.arange(len(logged)) * (sample_time or 1)
    for panel, name, points, curve in zip(axes, names, logged.T, predicted.T, strict=True):
        panel.plot(time, points, ".", markersize=3, label="measured")
        shown = ~np.isnan(curve)
        panel.plot(time[shown], curve[shown], label="model, free run")
        if tested.any():
            shade = {"color": "0.92", "transform": panel.get_xaxis_transform(), "zorder": 0}
            panel.fill_between(time, 0, 1, where=tested, label="held out", **shade)
        panel.set_ylabel(plots.literal(name))
    axes[0].legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    axes[-1].set_xlabel("time" if sample_time else "sample")
    return axes
