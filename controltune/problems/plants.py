"""The two forms in which problems hold plants: with the model's states, or with dead times."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from controltune.mpc.model import Model
from controltune.mpc.nonlinear import is_nonlinear
from controltune.mpc.nonlinear_stack import NonlinearPlants, stack_nonlinear
from controltune.mpc.plant import Plant, Realisation, as_plant, each_channel
from controltune.mpc.sampling import SampledPlants, sample, sample_stack
from controltune.mpc.systems import is_system, system_matrices, time_domain
from controltune.problems.uncertainty import (
    Draw,
    Law,
    PlantForm,
    Sampler,
    VariedPlants,
    entry_law,
)
from oocopula.toolkit.arrays import matrix, vector
from oocopula.toolkit.checks import Floats


class Matrices(NamedTuple):
    """Stacks of A and B, in the model's time domain."""

    A: Floats
    B: Floats


class StatePlants(PlantForm):
    """Plants whose states mean what the model's do, because the controller reads them."""

    def __init__(self, model: Model) -> None:
        self.model, self.nominal = model, Matrices(*(one[None] for one in model.nominal))

    def stack(self, plants: Mapping[str, Any]) -> Matrices:
        pairs = [_matrices(name, plant, self.model) for name, plant in plants.items()]
        return Matrices(*map(np.array, zip(*pairs, strict=True)))

    def law(self, law: Law) -> Draw:
        if isinstance(law, VariedPlants):
            raise TypeError("VariedPlants is for a TrackingProblem; here, use GaussianPlants")
        return entry_law(law, self.model.nominal)

    def identify(self, sampler: Sampler) -> dict[str, Any]:
        if sampler.function is not None:
            return {"sampler": sampler.examples()}
        return sampler.listed._asdict() if sampler.listed else sampler.draw.to_dict()  # type: ignore[attr-defined]


def _matrices(name: str, plant: Any, model: Model) -> tuple[Floats, Floats]:
    """A and B. Whatever else the plant says of itself must be what the model says."""
    sample_time = getattr(plant, "sample_time", None)
    if is_system(plant):
        sample_time = time_domain(name, plant, model.continuous, model.sample_time)[1]
        system_matrices(name, plant)
    if sample_time and not np.isclose(sample_time, model.sample_time or 0, atol=0):
        raise ValueError(
            f"{name} is sampled every {sample_time:g}, so the problem's sample_time must be too"
        )
    if hasattr(plant, "C"):
        _check_outputs(name, matrix(f"C of {name}", plant.C), model)
    if hasattr(plant, "A") and hasattr(plant, "B"):
        plant = plant.A, plant.B
    if not isinstance(plant, tuple | list) or len(plant) != 2:
        raise TypeError(f"{name} must be a pair (A, B) or a state-space system")
    n, m = model.plant_states, model.inputs
    return matrix(f"A of {name}", plant[0], n, n), matrix(f"B of {name}", plant[1], n, m)


def _check_outputs(name: str, C: Floats, model: Model) -> None:
    """The controller reads the plant's state, which must mean what the model's state does."""
    n = model.plant_states
    # Outputs that are the states say nothing, unless the nominal system's are something else.
    for same in (model.C[:, :n], np.eye(n) if model.system_C is None else model.system_C):
        if same.shape == C.shape and np.allclose(C, same, rtol=1e-9, atol=0):
            return
    raise ValueError(
        f"C of {name} differs from the model's. This controller reads the state, so the plants"
        " must share the model's C and differ in A and B. (control.ss puts a transfer function's"
        " gain in C.) For plants known by their inputs and outputs, use a TrackingProblem"
    )


class DelayedPlants(PlantForm):
    """Plants of any order and dead time, which share only the model's inputs and outputs.

    They may be nonlinear. So may the `nominal` one, which `model` then linearises about (y0, u0).
    """

    def __init__(
        self, model: Plant, nominal: Any, sample_time: float, y0: Floats, u0: Floats
    ) -> None:
        self.model, self.sample_time, self._working_point = model, sample_time, (y0, u0)
        self.nominal = self.stack({"the plant": nominal})

    def stack(self, plants: Mapping[str, Any]) -> SampledPlants | NonlinearPlants:
        if any(map(is_nonlinear, plants.values())):
            return stack_nonlinear(plants, *self._working_point, self.sample_time)
        sizes = self.model.outputs, self.model.inputs
        converted = list(map(as_plant, plants.values()))
        for name, plant in zip(plants, converted, strict=True):
            if (plant.outputs, plant.inputs) != sizes:
                raise ValueError(
                    f"{name} has {plant.outputs} output(s) and {plant.inputs} input(s), but the"
                    f" model has {sizes[0]} and {sizes[1]}"
                )
        return sample(converted, self.sample_time)

    def law(self, law: Law) -> Draw:
        model = self.model
        if isinstance(self.nominal, NonlinearPlants):
            raise TypeError(
                f"{type(law).__name__} would vary only the linearisation; for a nonlinear plant,"
                " give a function that draws one, or a list of them"
            )
        if isinstance(law, VariedPlants):
            return partial(self._varied, self._checked(law))
        if model.by_channel or len(model.realisation.source) != model.inputs:
            raise ValueError(
                "errors in A and B need a state space, with one dead time for each input; for a"
                " transfer function, use VariedPlants"
            )
        return partial(self._with_entries, entry_law(law, model.realisation[:2]))

    def identify(self, sampler: Sampler) -> dict[str, Any]:
        # Rounded, because a study compares each entry with its own size, and some are 0 in theory.
        stacks = sampler.examples()._asdict()
        drawn = {name: np.round(stacks[name], 9) for name in stacks if name != "plants"}
        return {"plants" if sampler.function is None else "sampler": drawn}

    def _copies(self, size: int) -> Realisation:
        return Realisation._make(np.repeat([one], size, axis=0) for one in self.model.realisation)

    def _sampled(self, plants: Realisation) -> SampledPlants:
        return sample_stack(plants, np.full(len(plants.A), self.model.continuous), self.sample_time)

    def _with_entries(self, entries: Draw, size: int, rng: np.random.Generator) -> SampledPlants:
        A, B = entries(size, rng)
        return self._sampled(self._copies(size)._replace(A=A, B=B))

    def _checked(self, law: VariedPlants) -> dict[str, Floats]:
        """Each spread, for each tap of the model (or for each input, of the bias)."""
        model, taps = self.model, len(self.model.realisation.source)
        spreads = {"bias": np.abs(vector("bias", law.bias, model.inputs))}
        for name in ("gain", "time_constant", "dead_time", "extra_dead_time"):
            spread = each_channel(name, getattr(law, name), taps // model.inputs, model.inputs)
            if name != "extra_dead_time" and np.any(spread >= 1):
                raise ValueError(f"the uncertainty's {name} is a share below 1: for 15%, give 0.15")
            spreads[name] = spread.ravel()
        if spreads["time_constant"].any() and not (model.by_channel and model.continuous):
            raise ValueError("time constants can vary only in a continuous transfer function")
        if not any(spread.any() for spread in spreads.values()):
            raise ValueError("the uncertainty is zero; give a gain, time_constant or dead_time")
        return spreads

    def _varied(
        self, spreads: dict[str, Floats], size: int, rng: np.random.Generator
    ) -> SampledPlants:
        plants = self._copies(size)
        gain, slowing, waiting = (
            1 + spreads[name] * rng.uniform(-1, 1, plants.delay.shape)
            for name in ("gain", "time_constant", "dead_time")
        )
        delay = plants.delay * waiting + spreads["extra_dead_time"] * rng.random(waiting.shape)
        if not self.model.continuous:
            delay = self.sample_time * np.round(delay / self.sample_time)
        A, B = plants.A, plants.B * gain[:, None]
        if spreads["time_constant"].any():
            # G(s) becomes G(slowing s), with an integrator's gain kept.
            channel, integrators = _channels(self.model.realisation)
            A, B = A / slowing[:, channel, None], B * slowing[:, None] ** (integrators - 1)
        bias = plants.bias + spreads["bias"] * rng.uniform(-1, 1, plants.bias.shape)
        varied = plants._replace(A=A, B=B, D=plants.D * gain[:, None], delay=delay, bias=bias)
        return self._sampled(varied)


def _channels(plant: Realisation) -> tuple[Any, Any]:
    """In a transfer function's realisation: each state's channel, and each channel's integrators.

    A channel's tap drives its first state, and its first row of A holds its denominator.
    """
    starts, taps = np.nonzero(plant.B)
    channel = taps[np.searchsorted(starts, np.arange(len(plant.A)), side="right") - 1]
    integrators = np.zeros(plant.B.shape[1])
    for start, tap in zip(starts, taps, strict=True):
        denominator = plant.A[start, channel == tap]
        integrators[tap] = len(denominator) - len(np.trim_zeros(denominator, "b"))
    return channel, integrators
