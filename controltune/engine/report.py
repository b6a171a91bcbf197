"""What the engine study found."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from controltune.engine.plots import plot_errors, plot_savings, plot_study
from controltune.performance.responses import Response
from controltune.scheduling.controller import GainScheduledMPC
from controltune.scheduling.selection import OnlineSelection
from controltune.scheduling.trials import Trial
from oocopula.optimisation.audit import ProxyAudit
from oocopula.optimisation.dependence import RegionalDependence
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN, Result, Tabular, paragraphs, text_table

TUNING, OVERLAPS, HELD_OUT = "tuning", "partly tuning", "held out"
_SHOWN_TESTS = (1, 4, 6, 8, 12, 20, 40, 100, 400)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The controllers on one cycle.

    Attributes
    ----------
    cycle : str
        The drive cycle's name.
    role : str
        "tuning", "partly tuning" or "held out".
    iae, index, records : dict
        By the controller's name: each output's integral of absolute error, the weighted sum of
        those (6.31), and the whole `Response`.
    """

    cycle: str
    role: str
    iae: dict[str, Floats]
    index: dict[str, float]
    records: dict[str, Response] = field(metadata=HIDDEN)

    @classmethod
    def of(cls, cycle: str, role: str, records: dict[str, Response], weights: Floats) -> Comparison:
        """Compare these records, with these prices of the outputs' errors.

        :meta private:
        """
        iae = {name: record.iae for name, record in records.items()}
        return cls(cycle, role, iae, {name: float(iae[name] @ weights) for name in iae}, records)

    def improvement(self, controller: str) -> float:
        """The share of the baseline's index that the controller of this name saves.

        Parameters
        ----------
        controller : str
            Its name in the comparison.

        Returns
        -------
        float
        """
        return 1 - self.index[controller] / self.index["baseline"]

    def plot(self, ax: Any = None) -> Any:
        """The tracking errors of the baseline and of each method's final controller.

        Parameters
        ----------
        ax : two matplotlib axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        array of matplotlib axes
        """
        return plot_errors(self.records, ax)


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Result, Tabular):
    """What a method would have saved, had it stopped after fewer engine tests.

    Its table has the share `saved` after each number of tests, with that test's `cost`.

    Attributes
    ----------
    tests : array of int
        The tests, numbered from 1, that gave a new best controller on the tuning cycles.
    saved : array
        The share of the finished baseline's index that each of those saves on the held-out cycles.
    costs : array
        The index on the tuning cycles in every test.
    """

    tests: Integers
    saved: Floats
    costs: Floats

    _index = "tests"

    def _columns(self) -> dict[str, Any]:
        tests = range(1, len(self.costs) + 1)
        return {"tests": tests, "cost": self.costs, "saved": list(map(self.after, tests))}

    def after(self, tests: int) -> float:
        """The saving of the best controller among this many tests.

        Parameters
        ----------
        tests : int
            The number of engine tests made so far.

        Returns
        -------
        float
        """
        tests = checks.whole("tests", tests, 1, len(self.costs))
        return float(self.saved[np.searchsorted(self.tests, tests, side="right") - 1])


@dataclass(frozen=True, repr=False, eq=False)
class EngineStudy(Result, Tabular):
    """A tuned controller against the baseline. Its table has a row for each cycle and controller.

    Attributes
    ----------
    method : str
        "learned" or "steps": the method that `improvement`, `iae_shares` and `controller` are of.
    improvement : float
        The share of the baseline's index saved over all the held-out cycles.
    iae_shares : array
        Each output's integral of absolute error over those cycles, as a share of the baseline's.
    experiments, baseline_experiments : int
        The closed-loop tests that each made on the engine.
    comparisons : tuple of Comparison
        One for each cycle.
    curves : dict of Curve
        The saving against the number of tests, for "baseline" and for each method that was run.
    audit : ProxyAudit or None
        Kendall's tau and the certificate of the learned simulator.
    step_dependence : RegionalDependence or None
        Kendall's tau of the step meta-cost.
    best : dict of Trial
        Each method's best test, with its `controller`.
    selection : OnlineSelection or None
        The tests of the step method's offline controllers.
    """

    method: str
    improvement: float
    iae_shares: Floats
    experiments: int
    baseline_experiments: int
    comparisons: tuple[Comparison, ...]
    curves: dict[str, Curve]
    audit: ProxyAudit | None
    step_dependence: RegionalDependence | None
    best: dict[str, Trial] = field(metadata=HIDDEN)
    selection: OnlineSelection | None = field(metadata=HIDDEN)

    @classmethod
    def of(
        cls,
        method: str,
        comparisons: Sequence[Comparison],
        curves: dict[str, Curve],
        best: dict[str, Trial],
        audit: ProxyAudit | None,
        step_dependence: RegionalDependence | None,
        selection: OnlineSelection | None,
    ) -> EngineStudy:
        """Sum up a study from its parts.

        :meta private:
        """
        held_out = [comparison.iae for comparison in comparisons if comparison.role == HELD_OUT]
        ours, theirs = (np.sum([iae[name] for iae in held_out], 0) for name in (method, "baseline"))
        return cls(
            method=method,
            improvement=float(curves[method].saved[-1]),
            iae_shares=ours / theirs,
            experiments=len(curves[method].costs),
            baseline_experiments=len(curves["baseline"].costs),
            comparisons=tuple(comparisons),
            curves=curves,
            audit=audit,
            step_dependence=step_dependence,
            best=best,
            selection=selection,
        )

    @property
    def controller(self) -> GainScheduledMPC:
        """The tuned controller."""
        return self.best[self.method].controller

    def comparison(self, cycle: str) -> Comparison:
        """The controllers on the cycle of this name.

        Parameters
        ----------
        cycle : str
            The drive cycle's name.

        Returns
        -------
        Comparison
        """
        found = {comparison.cycle: comparison for comparison in self.comparisons}
        if cycle not in found:
            raise ValueError(f"cycle must be one of {', '.join(found)}, not {cycle!r}")
        return found[cycle]

    def _columns(self) -> dict[str, Any]:
        rows = [
            (c.cycle, c.role, name, *iae, c.index[name], c.improvement(name))
            for c in self.comparisons
            for name, iae in c.iae.items()
        ]
        names = ["cycle", "role", "controller", "p_im_iae", "egr_iae", "index", "saved"]
        return dict(zip(names, zip(*rows, strict=True), strict=True))

    def table(self) -> str:
        """Each controller on each cycle, as text: the counterpart of the thesis' Table 6.2.

        Returns
        -------
        str
        """
        rows = [
            [
                f"{comparison.cycle} ({comparison.role})" if name == "baseline" else "",
                name,
                f"{boost:.1f}",
                f"{egr:.3f}",
                f"{comparison.index[name]:.3f}",
                "" if name == "baseline" else f"{comparison.improvement(name):+.1%}",
            ]
            for comparison in self.comparisons
            for name, (boost, egr) in comparison.iae.items()
        ]
        return text_table(["cycle", "MPC", "p_im IAE", "EGR IAE", "index", "saved"], rows)

    def _savings_table(self) -> str:
        lengths = {len(curve.costs) for curve in self.curves.values()}
        shown = sorted(lengths | {tests for tests in _SHOWN_TESTS if tests < max(lengths)})
        rows = [
            [tests]
            + [
                f"{c.after(tests):+.1%}" if tests <= len(c.costs) else ""
                for c in self.curves.values()
            ]
            for tests in shown
        ]
        return text_table(["saved on held-out cycles after tests", *self.curves], rows)

    def __str__(self) -> str:
        boost, egr = self.iae_shares
        sections = [
            paragraphs(
                f"On the held-out cycles, the {self.method!r} method's index is"
                f" {abs(self.improvement):.1%} {'below' if self.improvement >= 0 else 'above'} the"
                f" baseline's. Its boost error is {boost:.0%} of the baseline's, and its EGR error"
                f" {egr:.0%}. It had {self.experiments:,} test(s) on the simulated engine, and the"
                f" baseline {self.baseline_experiments:,}."
            ),
            self.table(),
            self._savings_table(),
        ]
        if self.audit is not None:
            heading = (
                f"The learned simulator, in {self.audit.tests:,} further tests that changed no"
                f" controller. The baseline costs {self.best['baseline'].cost:.3f} in such a test."
            )
            sections.append(paragraphs(heading, str(self.audit)))
        if self.step_dependence is not None:
            heading = "The step meta-cost, in further tests that changed no controller."
            sections.append(paragraphs(heading, str(self.step_dependence)))
        return "\n\n".join(sections)

    def plot_savings(self, ax: Any = None) -> Any:
        """Each method's saving on the held-out cycles, against its number of engine tests.

        Parameters
        ----------
        ax : matplotlib axes, optional
            Where to draw; by default, a new figure.

        Returns
        -------
        matplotlib axes
        """
        return plot_savings(self, ax)

    def plot(self, ax: Any = None) -> Any:
        """Tracking and errors on the longest held-out cycle; then the savings and the audit.

        Parameters
        ----------
        ax : three rows of two matplotlib axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        array of matplotlib axes
        """
        held_out = [comparison for comparison in self.comparisons if comparison.role == HELD_OUT]
        return plot_study(self, max(held_out, key=lambda c: len(c.records["baseline"].t)), ax)
