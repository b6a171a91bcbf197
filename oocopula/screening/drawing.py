"""The picture of a screen's progress."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oocopula.toolkit.plots import axes


def draw_progress(tests: Mapping[str, np.ndarray], sign: float, ax: Any) -> Any:
    """`tests` has the columns of `Screening.to_frame`, and `sign` makes lower outcomes better."""
    ax, numbers = axes(ax), np.arange(tests["outcome"].size + 1)
    if "hit" in tests:
        found, audited = np.append(0, tests["hit"].cumsum()), np.append(False, tests["audit"])
        ax.step(numbers, found, where="post", label="hits")
        if audited.any():
            ax.plot(numbers[audited], found[audited], ".", label="the audit's random tests")
        ax.set(ylabel="hits found", ylim=(0, 1.05 * max(found[-1], 1)))
        ax.yaxis.get_major_locator().set_params(integer=True)
    else:
        no_worse = np.where(sign * tests["bound"] > 0, np.nan, sign * tests["outcome"])
        ax.plot(numbers[1:], tests["outcome"], ".", color="0.6", label="tested")
        ax.step(numbers[1:], sign * np.fmin.accumulate(no_worse), where="post", label="best so far")
        ax.set(ylabel="outcome")
    ax.set(xlabel="tests")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend()
    return ax
