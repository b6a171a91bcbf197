"""A regulation problem: bring a measured state to the origin, on plants like the model."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from controltune.mpc.linear import LinearMPC
from controltune.mpc.loops import Regulators, measure, regulate, regulators
from controltune.mpc.model import Model
from controltune.mpc.sampling import SampledPlants
from controltune.performance.indices import IndexLike
from controltune.performance.margins import LinearLoops, close_loops
from controltune.performance.metrics import Final
from controltune.performance.responses import Response
from controltune.performance.status import INFEASIBLE
from controltune.problems.base import (
    MAX_DRAWS,
    Problem,
    count_steps,
    feedback_gains,
    sensor_noise,
)
from controltune.problems.design import Design, Designs, after_design
from controltune.problems.files import read_problem
from controltune.problems.labels import take_labels
from controltune.problems.plants import StatePlants
from controltune.problems.requirements import TOUCHING
from controltune.problems.settings import BACK_OFF, Setting, firmness, one_of
from controltune.problems.stepped import Law, Signals, Stepped, motion, stepped_loops
from controltune.problems.tracking import TrackingProblem
from controltune.problems.uncertainty import Sampler, UncertaintyLike
from controltune.problems.weights import random_weights, typical_sizes
from oocopula.optimisation.executors import Runner, batches, gather
from oocopula.optimisation.study import Record
from oocopula.toolkit import checks
from oocopula.toolkit.arrays import matrix, positive_vector, vector, weight
from oocopula.toolkit.checks import Floats, Seed
from oocopula.toolkit.progress import progress_bar
from oocopula.toolkit.seeds import root_seed
from oocopula.toolkit.storage import FilePath

# The tag in the seeds of random pairs, so that no other use of random plants shares any.
PAIRS_STREAM = 7401
MAX_DELAY = 200
_MODEL_OPTIONS = inspect.signature(Model).parameters.keys()


class Scenarios(NamedTuple):
    """Stacks of plants as `Model.realise` gives them, and of errors in their measured states."""

    A: Floats
    B: Floats
    noise: Floats | None


class TuningProblem(Problem):
    """Regulate a plant from `x0` to the origin, with an MPC that reads the whole state.

    The MPC knows only the nominal A and B. `tune` finds a `LinearMPC` for it. A run fails if it is
    infeasible, diverges, breaks one of the `limits`, or misses a condition of safety.

    Parameters
    ----------
    A, B, C : array
        The model, as in `controltune.mpc.Model`.
    x0 : array
        The starting state.
    uncertainty : GaussianPlants, VariedParameters, list or callable
        The real plants: equally likely ones in a list, or a function of a NumPy generator that
        returns one. A plant is a pair (A, B) or a system, in the model's time domain.
    steps, duration
        The length of a run: in samples, or else in the units of `sample_time`.
    previous_input : float or array
        The input before the first move.
    disturbance : float or array
        A constant added to the state at each step.
    noise : float or array
        The standard deviation of each state's sensor.
    delay : int
        The samples by which each input arrives late. The MPC does not know of them.
    index : str, mapping, utility or callable
        What to minimise, as `PerformanceIndex` takes it. It is measured on the true outputs.
    final : float or "last"
        As in `step_metrics`.
    P : array, optional
        A fixed terminal weight, in place of the Riccati solution.
    q_mean, r_mean : float
        The random law (7.94) of `sample_weights`.
    **options
        Those of `controltune.mpc.Model`, such as `sample_time`, `horizon`, `u_min`, `u_max`,
        `slew`, `state_constraints`, `soft` and `integrate`; those that `TrackingProblem` lists
        under Other Parameters; and the labels `state_names` and `state_units`.

    Examples
    --------
    >>> import controltune as ct
    >>> lag = TuningProblem(0.9, 0.1, x0=1, steps=60, uncertainty=ct.GaussianPlants(0.02))
    >>> lag.simulate(Q=1, R=0.1).status
    'solved'
    """

    def __init__(
        self,
        A: Any,
        B: ArrayLike | None = None,
        C: ArrayLike | None = None,
        *,
        x0: ArrayLike,
        uncertainty: UncertaintyLike,
        steps: int | None = None,
        duration: float | None = None,
        previous_input: ArrayLike = 0.0,
        disturbance: ArrayLike = 0.0,
        noise: ArrayLike = 0.0,
        delay: int = 0,
        index: IndexLike = "settling_time",
        final: Final = 0.0,
        P: ArrayLike | None = None,
        q_mean: float = 1.0,
        r_mean: float = 1.0,
        **options: Any,
    ) -> None:
        of_model = {name: options.pop(name) for name in options.keys() & _MODEL_OPTIONS}
        self.model = model = Model(A, B, C, **of_model)
        self.A, self.B = model.nominal
        n, m = model.plant_states, model.inputs
        self.x0 = vector("x0", x0, n)
        self.previous_input = vector("previous_input", previous_input, m)
        self.disturbance = vector("disturbance", disturbance, n)
        if not (self.x0.any() or self.disturbance.any() or self.previous_input.any()):
            raise ValueError("x0 is the origin and there is no disturbance, so nothing would move")
        self.steps = count_steps(steps, duration, model.sample_time)
        self.noise = sensor_noise("noise (one for each state)", noise, n)
        self.delay = checks.whole("delay (in samples)", delay, 0, MAX_DELAY)
        self.P = None if P is None else weight("P", P, model.states, definite=False)
        self.q_mean = checks.positive("q_mean", q_mean)
        self.r_mean = checks.positive("r_mean", r_mean)
        self.sampler = Sampler(uncertainty, StatePlants(model))

        self.state_scale, self.input_scale = typical_sizes(model, self.x0, self.disturbance)
        reached, (M, f, penalties) = np.abs(model.C) @ self.state_scale, model.state_limits
        self.output_scale = np.where(reached > 0, reached, 1.0)
        target = 0.0 if isinstance(final, str) else checks.real("final", final)
        starts = np.abs(model.C[:, :n] @ self.x0 - target)
        self.output_steps = np.where(starts > 1e-12 * self.output_scale, starts, 0.0)
        self.tracked = np.ones(len(starts), bool)
        own_sizes = np.abs(M) @ self.state_scale[:n]
        self.limit_sizes = np.where(np.isfinite(f) & (f != 0), np.abs(f), own_sizes + 1e-300)
        self.has_limits = bool(np.isfinite(f).any())
        self.has_hard_limits = bool(np.any(np.isinf(penalties) & np.isfinite(f)))
        self.has_integral_action, self.width = model.integrators > 0, model.states + m
        self.input_limits = np.column_stack([model.layout.lower[:m], model.layout.upper[:m]])
        self.slew = model.layout.upper[m : 2 * m] if model.layout.slew_rows else np.full(m, np.inf)
        self.sample_time = model.sample_time or 1.0
        self.output_limits = np.tile([-np.inf, np.inf], (len(starts), 1))
        self.state_limits = M, f
        if model.sample_time is None:
            options["time_unit"] = "steps"
        self.labels = take_labels(options, len(starts), [False] * m, n)
        super().__init__(index, final, **options)

    @staticmethod
    def from_toml(path: FilePath, **changes: Any) -> Any:
        """Read a problem file, whose format is in docs/problems.md.

        Parameters
        ----------
        path : str or path
            The TOML file.
        **changes
            Arguments of the problem, which replace the file's.

        Returns
        -------
        TuningProblem or TrackingProblem
            The second, if the file has a set point or limits on outputs.
        """
        return read_problem(path, changes, TuningProblem, TrackingProblem)

    def __repr__(self) -> str:
        sizes = f"{self.model.plant_states} states, {self.model.inputs} inputs, {self.steps} steps"
        return f"<TuningProblem: {sizes}; minimise {self.index_name}>"

    def weights(self, Q: ArrayLike, R: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """Q and R as checked matrices, and the terminal weight P that goes with them.

        Parameters
        ----------
        Q, R : float or array
            The weights on the states or outputs, and on the inputs or moves.

        Returns
        -------
        Q, R, P : array
        """
        return self.model.weights(Q, R, self.P)

    def default_settings(self) -> dict[str, Any]:
        """The settings of a controller that keeps the state constraints as they are stated."""
        stages = self.model.constraints["state_horizon"] or self.model.layout.horizon
        return {"back_off": 0.0, "soft": self.model.state_limits[2], "state_horizon": stages}

    @property
    def setting_names(self) -> list[str]:
        """The settings that make a difference, all of which are about state constraints."""
        return list(self.default_settings()) if len(self.limit_sizes) else []

    def tuned_settings(self) -> dict[str, Setting]:
        """None, unless the plant must keep its state constraints."""
        if "crossing" not in self.requirements or not self.setting_names:
            return {}
        model, usual = self.model, self.default_settings()
        # Limits far ahead make the MPC react strongly to what it predicts, which a delay upsets.
        stages = np.geomspace(min(2, usual["state_horizon"]), usual["state_horizon"], 4)
        impulses = [model.B]
        for _ in range(model.layout.horizon - 1):
            impulses.append(model.A @ impulses[-1])
        responses = np.moveaxis(model.layout.M @ np.array(impulses), 0, 1)
        return {
            "back_off": BACK_OFF,
            "state_horizon": one_of(np.unique(stages.round())),
            "soft": firmness(model.layout.M, responses, usual["soft"]),
        }

    def weight_scales(self) -> tuple[Floats, tuple[float, float]]:
        """An R far below B'QB changes the moves no further, and only ill-conditions the program."""
        gain = np.abs(self.model.B * self.input_scale / self.state_scale[:, None]).max()
        return self.state_scale, (1e-4 * gain**2, 1e4)

    def _checked(self, Q: ArrayLike, R: ArrayLike, settings: dict[str, Any]) -> Designs:
        checked = self.weights(Q, R)
        return {"Q": checked[0][None], "R": checked[1][None], **self._settings(settings)}

    def _settings(self, given: dict[str, Any]) -> Designs:
        """One controller's checked settings, as stacks of one, if it has any of its own."""
        if not given or not self.setting_names:
            return {}
        settings = self.default_settings() | given
        checked = {
            "back_off": checks.real("back_off", settings["back_off"], 0, 0.9),
            "soft": positive_vector("soft", settings["soft"], len(self.limit_sizes), infinite=True),
            "state_horizon": checks.whole("state_horizon", settings["state_horizon"]),
        }
        return {name: np.array([value]) for name, value in checked.items()}

    def build(self, designs: Designs) -> Regulators:
        """The controllers of some designs."""
        limits = None
        if "back_off" in designs:
            f = self.model.state_limits[1]
            bounds = f * (1 - np.sign(f) * designs["back_off"][:, None])
            columns = -np.inf, bounds, 1 / designs["soft"], designs["state_horizon"][:, None]
            limits = np.stack(np.broadcast_arrays(*columns), axis=2)
        return regulators(self.model, designs["Q"], designs["R"], self.P, limits)

    def controller(
        self, Q: Design | ArrayLike, R: ArrayLike | None = None, **settings: Any
    ) -> LinearMPC:
        """The MPC of a design, to step in a loop of your own.

        Parameters
        ----------
        Q, R : Design, or floats or arrays
            One `Design` in place of both, such as the result of `tune`. Or the weights on the
            states or outputs, and on the inputs or moves. Where `tune` chooses settings too, a
            full matrix Q is refused unless they are all given.
        **settings
            `back_off`, the share by which the MPC tightens its state constraints; `soft`, its
            cost for breaking each; and `state_horizon`, for how many predicted steps it applies
            them. They replace the design's.

        Returns
        -------
        LinearMPC
        """
        model, design = self.model, self.design(Q, R, **settings)
        if "back_off" in design:
            bounds = self.build(design).limits[0, :, 1]
            changes: dict[str, Any] = {"state_constraints": (model.state_limits[0], bounds)}
            changes["state_horizon"] = int(design["state_horizon"][0])
            if np.any(design["soft"] != model.state_limits[2]):
                changes["soft"] = design["soft"][0]
            model = Model(**model.arguments() | changes)
        return LinearMPC(model, design["Q"][0], design["R"][0], P=self.P)

    def simulate(
        self,
        Q: Design | ArrayLike,
        R: ArrayLike | None = None,
        A: ArrayLike | None = None,
        B: ArrayLike | None = None,
        *,
        seed: Seed = None,
        **settings: Any,
    ) -> Response:
        """One closed loop. Check the result's `status`.

        Parameters
        ----------
        Q, R, **settings
            As in `controller`.
        A, B : array, optional
            The plant, by default the nominal one.
        seed : int, Generator or None
            For the noise.

        Returns
        -------
        Response
        """
        R, A, B = after_design(Q, R, A, B)
        plant = [one[None] for one in self._plant(A, B, stack=False)]
        return self.respond(self.design(Q, R, **settings), plant, checks.generator(seed))[0]

    def performance(
        self,
        Q: Design | ArrayLike,
        R: ArrayLike | None = None,
        A: ArrayLike | None = None,
        B: ArrayLike | None = None,
        *,
        seed: Seed = None,
        **settings: Any,
    ) -> Floats:
        """The index of each closed loop, with inf for one that fails.

        Parameters
        ----------
        Q, R, A, B, seed, **settings
            As in `simulate`, but each matrix may be a stack.

        Returns
        -------
        float or array
        """
        R, A, B = after_design(Q, R, A, B)
        Q, R, settings = self._whole(Q, R, settings)
        given = [
            weight("Q", Q, self.model.states, definite=False, stack=True),
            weight("R", R, self.model.inputs, definite=True, stack=True),
            *self._plant(A, B, stack=True),
        ]
        lengths = {len(one) for one in given if one.ndim == 3}
        if len(lengths - {1}) > 1:
            raise ValueError(f"Q, R, A and B are stacks of different lengths: {sorted(lengths)}")
        costs = self._paired_costs(given, self._settings(settings), checks.generator(seed))
        return costs if lengths else costs[0]

    def _plant(self, A: ArrayLike | None, B: ArrayLike | None, *, stack: bool) -> list[Floats]:
        return [
            nominal if given is None else matrix(name, given, *nominal.shape, stack=stack)
            for name, given, nominal in (("A", A, self.A), ("B", B, self.B))
        ]

    def _paired_costs(
        self, matrices: Sequence[Floats], settings: Designs, rng: np.random.Generator
    ) -> Floats:
        """Each Q and R on the A and B beside it. One matrix in place of a stack serves them all."""
        stacks, costs = [one.reshape(-1, *one.shape[-2:]) for one in matrices], []
        runs = max(map(len, stacks))
        for start in range(0, runs, self.chunk):
            rows = slice(start, start + self.chunk)
            Q, R, A, B = (stack[rows] if len(stack) > 1 else stack for stack in stacks)
            noise = self._noise(min(self.chunk, runs - start), rng)
            scenarios = Scenarios(*self.model.realise(A, B), noise)
            responses = self._regulate(
                self.build({"Q": Q, "R": R, **settings}), scenarios, self.delay
            )
            costs.append(self.index(self._with_crossings(responses)))
        return np.concatenate(costs)

    def sample_plants(self, size: int, seed: Seed = None) -> tuple[Floats, Floats]:
        """Stacks of A and B, drawn from the uncertainty.

        Parameters
        ----------
        size : int
            How many to draw.
        seed : int, Generator or None
            Makes the random draws repeatable.

        Returns
        -------
        A, B : array
        """
        return self.sampler(checks.whole("size", size), checks.generator(seed))

    def sample_weights(self, size: int, seed: Seed = None) -> tuple[Floats, Floats]:
        """Stacks of Q and R, drawn by the law (7.94).

        Parameters
        ----------
        size : int
            How many to draw.
        seed : int, Generator or None
            Makes the random draws repeatable.

        Returns
        -------
        Q, R : array
        """
        means = {"q_mean": self.q_mean, "r_mean": self.r_mean}
        return random_weights(self.model.states, self.model.inputs, size, seed=seed, **means)

    def sample_pairs(
        self, size: int, seed: Seed = None, *, executor: Executor | None = None
    ) -> tuple[Floats, Floats]:
        """The index of `size` random controllers, on the nominal plant and on a random one each.

        Parameters
        ----------
        size : int
            How many to draw.
        seed : int, Generator or None
            Makes the random draws repeatable.
        executor : concurrent.futures.Executor, optional
            Where the work runs.

        Returns
        -------
        nominal, perturbed : array
        """
        size, root = checks.whole("size", size, 1, MAX_DRAWS), root_seed(seed)
        with Runner(executor) as runner, progress_bar("sampling", size, unit=" pairs") as bar:
            records = runner.map("pairs", self._pairs, batches(size, root, PAIRS_STREAM))
            pairs = gather(records, size, bar.update)
        return pairs["nominal"], pairs["perturbed"]

    def pairs_task(self) -> Callable[..., Record]:
        """What draws the pairs of the thesis' Algorithm 7.2, with their weights."""
        return partial(self._pairs, keep_weights=True)

    def _pairs(self, size: int, seed: Sequence[int], keep_weights: bool = False) -> Record:
        rng = np.random.default_rng(seed)
        Q, R = self.sample_weights(size, rng)
        twice = [stack.repeat(2, axis=0) for stack in (Q, R, *self.sampler(size, rng))]
        twice[2][::2], twice[3][::2] = self.A, self.B
        costs = self._paired_costs(twice, {}, rng)
        weights = {"Q": Q, "R": R} if keep_weights else {}
        return {"nominal": costs[::2], "perturbed": costs[1::2], **weights}

    def scenarios(self, plants: Sequence[Floats], rng: np.random.Generator) -> Scenarios:
        """Stacks of A and B, sampled, with the noise that each plant meets."""
        return Scenarios(*self.model.realise(*plants), self._noise(len(plants[0]), rng))

    def _noise(self, size: int, rng: np.random.Generator) -> Floats | None:
        if not self.noise.any():
            return None
        return self.noise * rng.standard_normal((size, self.steps, len(self.x0)))

    def run(
        self,
        controllers: Regulators | Stepped,
        scenarios: Scenarios,
        *,
        extra_delay: int = 0,
        calm: bool = False,
    ) -> Response:
        """Every controller on every scenario, with the scenarios varying fastest."""
        noise, delay = None if calm else scenarios.noise, self.delay + extra_delay
        if isinstance(controllers, Stepped):
            return self._stepped(controllers, scenarios._replace(noise=noise), delay)
        A, B = (np.tile(stack, (len(controllers.Q), 1, 1)) for stack in scenarios[:2])
        repeated = Regulators(*(stack.repeat(len(scenarios.A), axis=0) for stack in controllers))
        return self._regulate(repeated, Scenarios(A, B, noise), delay)

    def _stepped(self, controller: Stepped, scenarios: Scenarios, delay: int) -> Response:
        """A user's controller reads the outputs of the measured state, with a set point of 0."""
        (A, B, noise), C, layout = scenarios, self.model.C, self.model.layout
        count, states, m = B.shape
        taps = np.tile(np.arange(m), (count, 1)), np.full((count, m), delay), np.zeros((count, m))
        x0, drift = (np.pad(x, (0, states - len(x))) for x in (self.x0, self.disturbance))
        plants = motion(SampledPlants(A, B, C[None], *taps), x0, self.previous_input, drift)
        rest, none, idle = (np.zeros((count, self.steps + 1, size)) for size in (len(C), 0, m))
        sensed = rest if noise is None else noise @ C[:, : len(self.x0)].T
        signals = Signals(rest, sensed, none, rest, idle, np.ones(m, bool))
        runs = stepped_loops(self, controller, plants, signals)
        # No one actuator can keep a constraint that joins several inputs.
        h = layout.upper[m + layout.slew_rows :][: len(layout.E)]
        slack = TOUCHING * np.abs(layout.E) @ self.input_scale
        broken = np.any(runs.u @ layout.E.T > h + slack, axis=(1, 2))
        runs = replace(runs, status=np.where(broken, INFEASIBLE, runs.status))
        before = np.tile(self.previous_input, (count, 1))
        details = {"previous_input": before, "dead_samples": np.full(count, delay)}
        return replace(runs, output_names=self.labels.output_names, details=details)

    def _regulate(self, controllers: Regulators, scenarios: Scenarios, delay: int) -> Response:
        (A, B, noise), start = scenarios, (self.x0, self.previous_input, self.disturbance)
        responses = regulate(
            self.model, controllers, A, B, *start, steps=self.steps, noise=noise, delay=delay
        )
        details = {**responses.details, "dead_samples": np.full(len(responses), delay)}
        return replace(responses, output_names=self.labels.output_names, details=details)

    def crossing(self, responses: Response) -> Floats:
        """How far each run went past a state constraint, as a share of it; below 0 if it did not.

        If some constraints are hard, only those count.
        """
        _, f, penalties = self.model.state_limits
        rows = np.isinf(penalties) if self.has_hard_limits else slice(None)
        highest = measure(self.model.layout.M[rows], responses.x)[:, :, 1:].max(axis=2)
        shares = ((highest - f[rows]) / self.limit_sizes[rows]).max(axis=1, initial=-1.0)
        return np.where(np.isnan(shares), np.inf, shares)

    def _law(self, controllers: Regulators | Stepped) -> Law:
        """The controllers as linear systems that read the state."""
        model, n = self.model, self.model.plant_states
        if isinstance(controllers, Stepped):
            A, B, C, D = controllers.laws[0]
            return A, B @ model.C[:, :n], C, D @ model.C[:, :n]
        Q, R, P, _ = controllers
        for _ in range(0 if self.P is None else model.layout.horizon - 1):
            P = Q + model.A.T @ P @ (model.A + model.B @ feedback_gains(model.A, model.B, R, P))
        K = feedback_gains(model.A, model.B, R, P)
        integrators = np.tile(model.A[n:], (len(Q), 1, 1))
        return integrators[:, :, n:], integrators[:, :, :n], K[:, :, n:], K[:, :, :n]

    def linear_loops(self, controllers: Regulators | Stepped) -> LinearLoops:
        """The controllers' loops with the nominal plant, while no limit is active."""
        model, n, m = self.model, self.model.plant_states, self.model.inputs
        # The inputs on their way are further states, from the next to arrive to the newest.
        size = n + self.delay * m
        moves = np.eye(size, size + m, k=m)
        moves[:n] = 0.0
        moves[:n, :n], moves[:n, n : n + m] = model.A[:n, :n], model.B[:n]
        sensors = np.eye(n, size)
        plant = moves[:, :size], moves[:, size:], model.C[:, :n] @ sensors
        return close_loops(plant, sensors, self._law(controllers))

    def _model_and_task(self) -> list[ArrayLike]:
        C = self.model.C[:, : len(self.x0)]
        return [self.A, self.B, C, self.model.sample_time or 0, self.x0, self.disturbance]

    def _probes(self) -> Response:
        Q, R = self.sample_weights(16, 0)
        R *= np.logspace(-4, 3, 16)[:, None, None] / self.r_mean
        plants = Scenarios(*self.model.realise(*self.sample_plants(16, 0)), None)
        return self._regulate(self.build({"Q": Q, "R": R}), plants, 0)

    def to_dict(self) -> dict[str, Any]:
        """What identifies the problem in a study."""
        shared = super().to_dict()
        waived = set(self.requirements.waived)
        if shared["index"].get("final") == "last" and waived >= {
            "crossing",
            "extra_delay",
            "offset",
        }:
            shared["waive"] = None  # the thesis' rules, which a version-1 study also leaves unsaid
        return shared | {
            "model": self.model.to_dict(),
            "x0": self.x0,
            "previous_input": self.previous_input,
            "disturbance": self.disturbance,
            "P": self.P,
            "random_law": [self.q_mean, self.r_mean],
            "noise": self.noise if self.noise.any() else None,
            "delay": self.delay or None,
        }
