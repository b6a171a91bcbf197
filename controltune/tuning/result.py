"""What `tune` returns."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from controltune.problems.base import Problem
from controltune.problems.design import Design
from controltune.tuning import plots, report
from controltune.tuning.export import write_export
from controltune.tuning.robustness import Robustness
from controltune.tuning.statements import describe_tuning, tuning_verdict
from oocopula.optimisation.runs import Run
from oocopula.optimisation.study import Record
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.results import HIDDEN
from oocopula.toolkit.storage import FilePath

if TYPE_CHECKING:
    from controltune.tuning.fleet import Fleet

_UNCHECKED = (
    "This study is too old for its tests to be run again, so an edit to the problem's functions"
    " may have gone unseen."
)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Tuning(Design):
    """A tuned `Design` and its certificate, which holds only if `certified`.

    Attributes
    ----------
    Q, R, P : array
        The weights on states (for a tracking problem, outputs), on inputs (or moves), and on the
        last predicted state.
    settings : dict
        What was tuned with them, such as a `back_off`. Pass this whole result to run them all.
    certified : bool
        Whether, at `confidence`, the index is at most `threshold` on `probability` of plants.
    threshold, probability, confidence : float
        The claim: at this confidence, the index is at most the threshold on this share of plants.
    index, unit, plants : str
        What the certificate is about, in words.
    nominal : float
        The index on the nominal plant.
    quantile : float
        The index that `probability` of plants met while the leaders were ranked. It is an
        estimate, and no part of the certificate.
    tests, passed : int
        This controller's tests on fresh plants.
    conditions, pass_rates : dict
        For each limit and safety condition: its wording, and the share of tests that met it.
    reached : dict
        How near each came: the value that it kept on `probability` of the tests. A crossing is a
        share of its limit, and is below 0 inside it.
    obstacle : str or None
        If it is not certified, the requirement that the tests missed most often, or "cost".
    notes : list of str
        Waivers, cautions on the model, the bands of held outputs, and any set point not reached.
    robustness : Robustness or None
        Margins, input activity, noise gain, and the pass rate under extra delay. A version-1 study
        has none.
    failures : dict
        How many of those were `infeasible`, `diverged`, or `unsettled` (had an infinite index).
    simulations : int
        Trials used in all.
    method : str
        The `method` that `tune` was given.
    copula : dict or None
        With `method="copula"`, what Algorithm 7.2 found.
    seed : int
        Repeats the run.
    """

    P: Floats
    certified: bool
    threshold: float
    probability: float
    confidence: float
    index: str
    unit: str
    plants: str
    nominal: float
    quantile: float
    tests: int
    passed: int
    failures: dict[str, int]
    simulations: int
    method: str
    copula: dict[str, Any] | None
    seed: int
    plotted: Record = field(metadata=HIDDEN)
    problem: Problem = field(metadata=HIDDEN)
    conditions: dict[str, str] = field(default_factory=dict)
    pass_rates: dict[str, float] = field(default_factory=dict)
    reached: dict[str, float] = field(default_factory=dict)
    obstacle: str | None = None
    notes: list[str] = field(default_factory=list)
    robustness: Robustness | None = None

    @classmethod
    def restore(cls, run: Run, problem: Problem) -> Tuning | None:
        """The result of a study that is finished. A field added since then needs a default.

        :meta private:
        """
        if (finished := run.stored()) is None:
            return None
        stored, plotted = finished
        fields: dict[str, Any] = stored | {name: np.array(stored[name]) for name in "QRP"}
        for name in ("threshold", "nominal", "quantile"):
            fields[name] = np.nan if stored[name] is None else float(stored[name])
        fields["reached"] = {name: float(v) for name, v in stored.get("reached", {}).items()}
        if stored.get("robustness"):
            fields["robustness"] = Robustness.restore(stored["robustness"])
        notes = [*stored.get("notes", []), *problem.cautions_in_words()]
        fields["notes"] = list(dict.fromkeys(notes)) + ([_UNCHECKED] if run.unchecked else [])
        return cls(**fields, plotted=plotted, problem=problem)

    @property
    def exit_status(self) -> int:
        """What `controltune tune` exits with."""
        return 0 if self.certified else 1

    @property
    def statement(self) -> str:
        """The certificate in words, or what could not be certified, with any notes."""
        return " ".join([tuning_verdict(self), *self.notes])

    def __str__(self) -> str:
        return describe_tuning(self)

    def controller(self) -> Any:
        """A new `LinearMPC` or `TrackingMPC` as tuned, to step in a loop of your own.

        Returns
        -------
        LinearMPC or TrackingMPC
        """
        return self.problem.controller(self)

    @property
    def built(self) -> Any:
        """The controller, as the problem runs it.

        :meta private:
        """
        return self.problem.build(self.problem.design(self))

    def report(self, path: FilePath, *, baseline: Fleet | None = None) -> None:
        """Write one page for a design review: the certificate, the signals and the sensitivity.

        Parameters
        ----------
        path : str or path
            An .html file. Only an earlier report is replaced.
        baseline : Fleet, optional
            Another controller to show beside it, from `fleet_test` on the same problem.
        """
        report.write_report(path, [self], baseline)

    def export(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the whole controller and its certificate.

        Parameters
        ----------
        path : str or path
            A .json file, or a .mat file for MATLAB, either of which `load_controller` reads; or a
            .c file, which is written with its header.
        overwrite : bool
            Whether to replace a file that is already there.
        """
        whole = {"statement": self.statement, **self._shown(), "controller": self.controller()}
        write_export(path, whole | {"labels": asdict(self.problem.labels)}, overwrite=overwrite)

    def plot(self) -> Any:
        """Responses, proxy against outcome, and the certificate's progress, in one figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plots.plot_tuning(self)

    def plot_responses(self, ax: Any = None, *, plants: int = 40) -> Any:
        """Outputs and inputs on the nominal plant, over the outputs on some sampled ones.

        Parameters
        ----------
        ax : array of axes, optional
            Where to draw. By default a new figure is made.
        plants : int
            How many sampled plants to draw.

        Returns
        -------
        array of axes
        """
        return plots.plot_responses(self.problem, self, plants=plants, seed=0, ax=ax)

    def plot_pairs(self, ax: Any = None) -> Any:
        """Each candidate's index on the nominal plant, against its index on sampled plants.

        Parameters
        ----------
        ax : axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        axes
        """
        return plots.plot_candidates(self, ax)

    def plot_certificate(self, ax: Any = None) -> Any:
        """The pass rate certified after each test, or the threshold that fewer tests would give.

        Parameters
        ----------
        ax : axes, optional
            Where to draw. By default a new figure is made.

        Returns
        -------
        axes
        """
        return plots.plot_certificate(self, ax)
