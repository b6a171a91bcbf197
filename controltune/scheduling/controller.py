"""The gain-scheduled MPC of thesis section 6.3.1, and the tuning rules of section 6.4."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc import LinearMPC, Model
from controltune.mpc._kernel.authority import ask_daqp
from controltune.mpc._kernel.workspace import select
from controltune.mpc.linear import make_bank
from controltune.performance.responses import Response
from controltune.scheduling import law as steps
from controltune.scheduling.law import Law, Memory, Schedule
from controltune.scheduling.plant import ScheduledPlant
from controltune.scheduling.prediction import LearnedModel
from controltune.scheduling.records import record_run
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import Integers, numbers, vector, weight
from oocopula.toolkit.checks import Floats
from oocopula.toolkit.storage import FilePath, Format

FORMAT = Format("gain-scheduled controller", 2)
MODES = ("optimal", "relaxed", "feed-forward")
# By default an output's integral over this many samples weighs as much as the output itself.
INTEGRAL_SAMPLES = 10

Indices = int | Iterable[int] | None


class NoController(ValueError):
    """A region's model and weights give no stabilising controller."""


class GainScheduledMPC:
    """A local MPC with an integrator for each region, about the plant's steady-state maps.

    The input always keeps to `u_min`, `u_max` and `slew`. A step whose state constraints cannot
    be met is solved without them. A step that still has no solution, as when a sensor reads NaN,
    moves the input towards its map and leaves the integrators alone. `mode` tells which it was.

    The weights never change: each tuning rule returns a new controller.

    Parameters
    ----------
    plant : ScheduledPlant
        The plant's steady-state maps, local models and limits.
    Q, R : array
        The weights on the scaled states and inputs. Each is a stack with a matrix for each region,
        or one matrix, diagonal or number for them all.
    Q_e : array, optional
        The weights on the sums of the scaled output errors (6.23): a row for each region, or one
        row or number. By default, the weight that `Q` gives each output, over 10 squared.
    model : LearnedModel, optional
        What to predict with, in place of the plant's A and B. The other two options need one.
    R_move : array
        The weight on each scaled input's move from one sample to the next, about its map.
    feed_forward : float
        How much of the model's response to a change in the maps is predicted, and so acted on.

    Examples
    --------
    >>> from controltune.scheduling import SteadyStateMaps
    >>> maps = SteadyStateMaps([[0, 10]], x=[0, 10], u=[0, 10])
    >>> plant = ScheduledPlant([[5]], maps, [[[0.8]]], [[[0.2]]], [[1]], sample_time=1, trim=1)
    >>> GainScheduledMPC(plant, Q=9, R=1).step([0], point=5)
    array([6.])
    """

    def __init__(
        self,
        plant: ScheduledPlant,
        Q: ArrayLike,
        R: ArrayLike,
        Q_e: ArrayLike | None = None,
        *,
        model: LearnedModel | None = None,
        R_move: ArrayLike = 0.0,
        feed_forward: float = 0.0,
    ) -> None:
        self.plant, self.model = plant, model
        self.Q = _each_region("Q", Q, plant.regions, plant.states, definite=False)
        self.R = _each_region("R", R, plant.regions, plant.inputs, definite=True)
        if Q_e is None:
            C = plant.scaled_C
            Q_e = np.einsum("ij,rjk,ik->ri", C, self.Q, C) / INTEGRAL_SAMPLES**2
        rows, shape = numbers("Q_e", Q_e), (plant.regions, plant.outputs)
        if rows.shape != shape:
            rows = np.tile(vector("Q_e", rows, plant.outputs), (plant.regions, 1))
        if np.any(rows <= 0):
            raise ValueError("Q_e must be above 0; by default it needs Q to weigh every output")
        self.Q_e, self.R_move = rows, vector("R_move", R_move, plant.inputs)
        self.feed_forward = checks.real("feed_forward", feed_forward, 0, 100)
        if np.any(self.R_move < 0):
            raise ValueError(f"R_move must not be negative, not {self.R_move}")
        if model is None and (self.R_move.any() or self.feed_forward):
            raise ValueError("R_move and feed_forward need a learned model, which holds the past")
        if model is not None and not model.plant.same_as(plant):
            raise ValueError("model was learned for another plant")
        for weights in (self.Q, self.R, self.Q_e, self.R_move):
            weights.setflags(write=False)
        models = (model or plant).integrating_models
        self.local = [self._local_mpc(local, j % plant.regions) for j, local in enumerate(models)]

    def _local_mpc(self, local: Model, region: int) -> LinearMPC:
        states, inputs = self.plant.states, self.plant.inputs
        Q = np.diag(np.r_[np.zeros(local.plant_states), self.Q_e[region]])
        Q[:states, :states] = self.Q[region]
        if self.model is not None:
            # A move is weighed one sample late, when both of its ends are in the history.
            ends = slice(self.model.parts[1].start, self.model.parts[1].start + 2 * inputs)
            Q[ends, ends] = np.kron([[1, -1], [-1, 1]], np.diag(self.R_move))
        try:
            return LinearMPC(local, Q, self.R[region])
        except ValueError as error:
            raise NoController(
                f"region {region} has no stabilising controller: its model must be stabilisable,"
                " with inputs that can hold each output at its reference"
            ) from error

    @property
    def gains(self) -> Floats:
        """The feedback while no limit is active: a matrix for each band and region."""
        stack = np.array([mpc.K for mpc in self.local])
        return stack.reshape(-1, self.plant.regions, *stack.shape[1:])

    def with_weights(self, Q: ArrayLike, R: ArrayLike, Q_e: ArrayLike) -> GainScheduledMPC:
        """This controller with other weights, and with any learned model that it has.

        Parameters
        ----------
        Q, R, Q_e : array
            As in the constructor.

        Returns
        -------
        GainScheduledMPC
        """
        return GainScheduledMPC(
            self.plant,
            Q,
            R,
            Q_e,
            model=self.model,
            R_move=self.R_move,
            feed_forward=self.feed_forward,
        )

    def step(self, x: ArrayLike, point: ArrayLike) -> Floats:
        """Decide the input for one sample.

        Parameters
        ----------
        x : array
            The state measured now.
        point : array
            The operating point now.

        Returns
        -------
        array
            The input to hold until the next sample.
        """
        state = checks.array("x", x, nan=True, infinite=True).flatten()
        if len(state) != self.plant.states:
            raise ValueError(f"x must have length {self.plant.states}, not {len(state)}")
        law = self._running
        take_step(law, vector("point", point, len(law.memory.shares)), state)
        return law.memory.u.copy()

    @property
    def mode(self) -> str:
        """How the last step was decided: "optimal", "relaxed" or "feed-forward"."""
        return MODES[self._running.memory.status[steps.MODE]]

    @property
    def integrals(self) -> Floats:
        """The integrators' states, a row for each region."""
        return self._running.memory.integrals.copy()

    def reset(self, u: ArrayLike | None = None) -> None:
        """Start a new run from the input `u`, by default the map's value at the first step.

        Parameters
        ----------
        u : array, optional
            The input that was last applied.
        """
        self._running = self.compile(u)

    @cached_property
    def _running(self) -> Law:
        return self.compile()

    def simulate(
        self,
        advance: Callable[[Floats, Floats, Floats], ArrayLike],
        points: ArrayLike,
        x0: ArrayLike | None = None,
    ) -> Response:
        """A new run on any plant: `advance(x, u, point)` gives its state one sample later.

        Parameters
        ----------
        advance : callable
            The plant, as a function.
        points : array
            One operating point for each sample.
        x0 : array, optional
            The first state, by default the steady state of the first point.

        Returns
        -------
        Response
        """
        plant, rows = self.plant, self.plant.grid.checked(points)
        x, u = np.empty((len(rows) + 1, plant.states)), np.empty((len(rows), plant.inputs))
        x[0] = plant.maps(rows[:1])[0] if x0 is None else vector("x0", x0, plant.states)
        law, modes = self.compile(), np.empty(len(rows), np.int64)
        for k, point in enumerate(rows):
            modes[k] = take_step(law, point, x[k])
            u[k] = law.memory.u
            following = advance(x[k].copy(), u[k].copy(), point)
            x[k + 1] = checks.floats("what advance returns", following).reshape(plant.states)
        return record_run(plant, rows, x[:-1], u, modes)

    def compile(self, u: ArrayLike | None = None) -> Law:
        """The start of a run, for `scheduling.law.control_step` in a jitted loop.

        :meta private:
        """
        layout, bank = self.local[0].layout, make_bank(self.local)
        return Law(_schedule(self), layout, bank, _memory(self.plant, layout.states, u))

    def strengthen_integrator(
        self, regions: Indices = None, outputs: Indices = None, factor: float = 4.0
    ) -> GainScheduledMPC:
        """The rule for an offset that is slow to go: weigh its integrator more.

        Parameters
        ----------
        regions, outputs : int or iterable of int, optional
            Where the rule applies; by default, everywhere.
        factor : float
            What those entries of `Q_e` are multiplied by.

        Returns
        -------
        GainScheduledMPC
        """
        Q_e = self.Q_e.copy()
        rows = _indices("regions", regions, self.plant.regions)
        columns = _indices("outputs", outputs, self.plant.outputs)
        Q_e[np.ix_(rows, columns)] *= checks.positive("factor", factor)
        return self.with_weights(self.Q, self.R, Q_e)

    def damp(self, regions: Indices = None, amount: float = 1.0) -> GainScheduledMPC:
        """The rule for oscillation: weigh the inputs more.

        Parameters
        ----------
        regions : int or iterable of int, optional
            Where the rule applies; by default, everywhere.
        amount : float
            R gains the identity times this share of its mean diagonal.

        Returns
        -------
        GainScheduledMPC
        """
        R, amount = self.R.copy(), checks.positive("amount", amount)
        for region in _indices("regions", regions, self.plant.regions):
            R[region] += amount * R[region].diagonal().mean() * np.eye(self.plant.inputs)
        return self.with_weights(self.Q, R, self.Q_e)

    def adopt(self, other: GainScheduledMPC, regions: Indices) -> GainScheduledMPC:
        """This controller with the weights of `other` in some regions.

        Parameters
        ----------
        other : GainScheduledMPC
            The source of `Q`, `R` and `Q_e`.
        regions : int or iterable of int
            Their numbers, from 0.

        Returns
        -------
        GainScheduledMPC
        """
        if (other.Q.shape, other.R.shape) != (self.Q.shape, self.R.shape):
            raise ValueError("other must be a controller of the same plant")
        chosen = _indices("regions", regions, self.plant.regions)
        Q, R, Q_e = self.Q.copy(), self.R.copy(), self.Q_e.copy()
        Q[chosen], R[chosen], Q_e[chosen] = other.Q[chosen], other.R[chosen], other.Q_e[chosen]
        return self.with_weights(Q, R, Q_e)

    def to_dict(self) -> dict[str, Any]:
        """The whole controller, as `save` writes it.

        Returns
        -------
        dict
        """
        names = ("plant", "Q", "R", "Q_e", "model", "R_move", "feed_forward")
        return FORMAT.document({name: getattr(self, name) for name in names})

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> GainScheduledMPC:
        """The controller that `to_dict` describes, in any version of the format.

        :meta private:
        """
        plant, options = ScheduledPlant.from_dict(fields["plant"]), {}
        if fields["version"] > 1 and fields["model"] is not None:
            options = {name: fields[name] for name in ("R_move", "feed_forward")}
            options["model"] = LearnedModel(plant, **fields["model"])
        return cls(plant, fields["Q"], fields["R"], fields["Q_e"], **options)

    def save(self, path: FilePath) -> None:
        """Write the weights, any learned model and the plant's description as JSON.

        Parameters
        ----------
        path : str or path
            Only a new file, or an earlier controller, is written to.
        """
        FORMAT.save(path, self.to_dict())

    @classmethod
    def load(cls, path: FilePath) -> GainScheduledMPC:
        """Read a controller that `save` wrote. It starts a new run.

        Parameters
        ----------
        path : str or path
            The file that was saved.

        Returns
        -------
        GainScheduledMPC
        """
        return FORMAT.load(path, cls.from_dict)

    def __repr__(self) -> str:
        plant, learned = self.plant, "" if self.model is None else ", with a learned model"
        return (
            f"GainScheduledMPC: {plant.regions} regions, {plant.states} states,"
            f" {plant.inputs} inputs, horizon {plant.horizon}{learned}"
        )


def take_step(law: Law, point: Floats, x: Floats, *, begun: bool = False) -> int:
    """`control_step`, with DAQP deciding what it doubts. `begun` resumes an UNDECIDED step."""
    mode = steps.UNDECIDED if begun else steps.call_control_step(law, point, x, steps.UNSOLVED)
    while mode == steps.UNDECIDED:  # twice at most: with the state constraints, and without
        workspace = select(law.bank, law.memory.status[steps.MPC])
        mode = steps.call_control_step(law, point, x, ask_daqp(workspace, law.memory.move))
    return mode


def close_loop(
    loop: Callable[..., int], state: Any, controller: GainScheduledMPC, points: Floats, x: Floats
) -> Response:
    """Run a jitted closed loop to its end, settling each step that it leaves to DAQP.

    `loop(state, law, points, x, u, modes, first, decided)` fills in the signals from sample `first`
    to the end, or to an UNDECIDED step, and returns where it stopped. `decided` says that the step
    at `first` is already taken.
    """
    law, plant = controller.compile(), controller.plant
    u = np.empty((len(points), plant.inputs))
    modes: Integers = np.empty(len(points), np.int64)
    sample = loop(state, law, points, x, u, modes, 0, False)
    while sample < len(points):
        modes[sample] = take_step(law, points[sample], x[sample], begun=True)
        sample = loop(state, law, points, x, u, modes, sample, True)
    return record_run(plant, points, x, u, modes)


def _schedule(controller: GainScheduledMPC) -> Schedule:
    plant, model = controller.plant, controller.model
    return Schedule(
        regions=plant.grid.knots,
        maps=plant.maps.grid.knots,
        table=plant.maps.table,
        limits=np.array([plant.u_min, plant.u_max, plant.slew, plant.trim, plant.u_scale]),
        M=plant.M,
        f=plant.f,
        C=plant.scaled_C,
        scales=plant.scales,
        lags=0 if model is None else model.lags,
        split=plant.scaled_C[0 if model is None else model.output].copy(),
        edges=np.empty(0) if model is None else model.edges,
        change_gain=controller.feed_forward,
    )


def _memory(plant: ScheduledPlant, states: int, u: ArrayLike | None) -> Memory:
    start = np.full(plant.inputs, np.nan) if u is None else vector("u", u, plant.inputs)
    if np.any((start < plant.u_min) | (start > plant.u_max)):
        raise ValueError(f"u must lie between u_min and u_max, not at {start}")
    return Memory(
        u=start,
        integrals=np.zeros((plant.regions, plant.outputs)),
        status=np.zeros(3, np.int64),
        steady=np.zeros(plant.states + plant.inputs),
        last_steady=np.full(plant.states + plant.inputs, np.nan),
        shares=np.zeros(len(plant.grid.axes)),
        state=np.zeros(states),
        previous=np.zeros(plant.inputs),
        lower=np.zeros(plant.inputs),
        upper=np.zeros(plant.inputs),
        f=np.zeros(len(plant.f)),
        move=np.zeros(plant.inputs),
    )


def _each_region(name: str, value: ArrayLike, regions: int, size: int, *, definite: bool) -> Floats:
    stack = numbers(name, value)
    if stack.ndim < 3:
        return np.tile(weight(name, stack, size, definite=definite), (regions, 1, 1))
    if len(stack) != regions:
        raise ValueError(f"{name} has {len(stack)} matrices, but there are {regions} regions")
    return np.array(
        [weight(f"{name}[{j}]", stack[j], size, definite=definite) for j in range(regions)]
    )


def _indices(name: str, chosen: Indices, count: int) -> list[int]:
    if chosen is None:
        return list(range(count))
    listed = chosen if isinstance(chosen, Iterable) else [chosen]
    return sorted({checks.whole(name, index, 0, count - 1) for index in listed})
