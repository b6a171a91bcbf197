"""The picture of a funnel's plan."""

from collections.abc import Sequence
from typing import Any

from oocopula.toolkit import plots
from oocopula.toolkit.results import format_number


def sizes(
    stages: Sequence[str], plans: Sequence[tuple[str, Sequence[int], Sequence[int]]], ax: Any
) -> Any:
    """A bar for each stage of each plan, which is a label, its sizes and its skipped stages."""
    ax, height = plots.axes(ax), 0.8 / len(plans)
    for index, (label, counts, skipped) in enumerate(plans):
        used = [stage for stage in range(len(stages)) if stage not in skipped]
        places = [stage - 0.4 + (index + 0.5) * height for stage in used]
        bars = ax.barh(places, [counts[stage] for stage in used], height, label=label, log=True)
        ax.bar_label(bars, [format_number(counts[stage]) for stage in used], padding=3)
    largest = max(max(counts) for _, counts, _ in plans)
    ax.set_yticks(range(len(stages)), map(plots.literal, stages))
    ax.set(xlabel="candidates", xlim=(0.7, 2 * largest**1.12), ylim=(len(stages) - 0.5, -0.5))
    ax.legend(title="chance of success, and cost", loc="lower right")
    return ax
