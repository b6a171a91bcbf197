"""What a trial must meet besides its index: the user's limits, and the conditions of safety."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from controltune.performance.indices import TIME_METRICS, describe_feature, split_feature
from controltune.problems.labels import Labels
from oocopula.toolkit import checks

# A limit is met only to the solver's accuracy.
TOUCHING = 1e-6
MIN_DISK_MARGIN = 0.5
# The most that each quantity may be, by default. A trial records minus the disk margin, so that
# less is better for them all.
SAFETY = {
    "crossing": TOUCHING,
    "extra_delay": 1.0,
    "offset": 0.02,
    "delayed_crossing": TOUCHING,
    "disk_margin": -MIN_DISK_MARGIN,
    "input_noise": 0.02,
}
# Those that are measured once, on the model's loop, and not on each plant.
OF_THE_MODEL = ("offset", "disk_margin", "input_noise")
_CROSSINGS = ("crossing", "delayed_crossing")


class Requirements:
    """A problem's limits and safety conditions.

    Parameters
    ----------
    limits, waive, min_disk_margin
        As in `TrackingProblem`.
    applying : collection of str
        The safety conditions that mean something for this problem.

    Attributes
    ----------
    most : dict
        The most that each quantity may be in a trial that passes: the limits, then safety.
    features : tuple of str
        The features among them.
    """

    def __init__(
        self,
        limits: Mapping[str, float] | None,
        waive: str | Sequence[str],
        min_disk_margin: float,
        applying: Collection[str],
    ) -> None:
        if not isinstance(limits, Mapping | None):
            raise TypeError('limits must give the most allowed by name, as in {"overshoot": 0.1}')
        self.limits = {
            name: checks.real(f"limits[{name!r}]", most, 0) for name, most in (limits or {}).items()
        }
        if "disk_margin" in self.limits:
            raise ValueError("limits are the most allowed; give min_disk_margin for the least")
        self.waived = sorted(
            {checks.choice("waive", name, tuple(SAFETY)) for name in texts("waive", waive)}
        )
        self.min_disk_margin = checks.real("min_disk_margin", min_disk_margin, 0, 2)
        self.features = tuple(n for n in self.limits if n not in (*_CROSSINGS, "input_noise"))
        self._applying, self._has_hard_limits = applying, "crossing" in applying

        given = {
            name: most + TOUCHING if name in _CROSSINGS else most
            for name, most in self.limits.items()
        }
        bounds = SAFETY | {"disk_margin": -self.min_disk_margin} | given
        dropped = set(self.waived)
        if dropped & {"crossing", "extra_delay"}:
            dropped.add("delayed_crossing")
        self.most = given | {n: bounds[n] for n in SAFETY if n in applying and n not in dropped}
        if self._has_hard_limits and "crossing" not in dropped:
            self.most["crossing"] = TOUCHING

    def with_limit(self, name: str, most: float) -> Requirements:
        """These, and one on a feature, "input_noise" or "disk_margin", as `most` would hold it."""
        if name not in ("input_noise", "disk_margin"):
            split_feature(name)
        most, waived = min(most, self.most.get(name, most)), [n for n in self.waived if n != name]
        if name == "disk_margin":
            return Requirements(self.limits, waived, max(0.0, -most), self._applying)
        return Requirements(
            self.limits | {name: most}, waived, self.min_disk_margin, self._applying
        )

    def __contains__(self, name: str) -> bool:
        return name in self.most

    def clauses(self, labels: Labels) -> dict[str, str]:
        """Each requirement as a clause of a certificate."""
        return {name: self._clause(name, labels) for name in self.most}

    def _clause(self, name: str, labels: Labels) -> str:
        most = self.most[name]
        if name in _CROSSINGS:
            kind = "hard limits" if self._has_hard_limits else "limits"
            margin = f" by over {100 * self.limits[name]:g}%" if most > TOUCHING else ""
            late = " with one more sample of delay" if name == "delayed_crossing" else ""
            return f"the plant crosses none of its {kind}{margin}{late}"
        if name in SAFETY:
            return {
                "extra_delay": "the loop stays sound with one more sample of delay",
                "offset": "the model's loop removes a constant load within one run's time",
                "disk_margin": f"the model's loop has a disk margin of at least {-most:.12g}",
                "input_noise": "sensor noise gives no bounded input of the model's loop a standard"
                f" deviation of over {100 * most:.12g}% of its range",
            }[name]
        metric, unit = split_feature(name)[0], ""
        if metric in TIME_METRICS:
            unit = f" {labels.time_unit}"
        elif metric in ("overshoot", "undershoot"):
            unit = f" ({100 * most:.12g}% of the step)"
        feature = describe_feature(name, labels.output_names, labels.input_names)
        return f"{feature} is at most {most:.12g}{unit}"

    def to_dict(self) -> dict[str, object]:
        """What identifies them in a study. None stands for a default."""
        margin = self.min_disk_margin
        return {
            "limits": self.limits or None,
            "waive": self.waived or None,
            "min_disk_margin": None if margin == MIN_DISK_MARGIN else margin,
        }


def texts(name: str, given: str | Sequence[str]) -> Sequence[str]:
    """One text or several, as a sequence."""
    if not isinstance(given, str | Sequence | set):
        raise TypeError(f"{name} must be text or a list of texts, not {type(given).__name__}")
    return [given] if isinstance(given, str) else given
