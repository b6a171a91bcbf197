"""The engine's balances of mass and energy, and their integration over one control sample.

The pressures are stiff at light load, so they advance by a Rosenbrock method. The actuators are
linear, and are solved exactly on a clock that divides both of their dead times.
"""

from math import exp, log, sqrt
from typing import Any

import numpy as np

from controltune.engine import components
from controltune.engine import parameters as par
from controltune.engine.components import INTAKE_SPECIFIC_ENERGY, component
from controltune.numerics.rosenbrock import GAMMA, even_step, growth, rosenbrock_step
from oocopula.toolkit.jit import kernel

TICK = 0.005
TICKS = round(par.SAMPLE_TIME / TICK)
EGR_DELAY_TICKS = round(par.EGR_DELAY / TICK)
VGT_DELAY_TICKS = round(par.VGT_DELAY / TICK)
DELAY_LINE = 16  # ticks of commands remembered, in a ring
EGR_DECAY = (exp(-TICK / par.EGR_LAGS[0]), exp(-TICK / par.EGR_LAGS[1]))
VGT_DECAY = exp(-TICK / par.VGT_LAG)

SHORTEST_STEP = 1e-5
INTAKE_STIFFNESS = INTAKE_SPECIFIC_ENERGY / par.INTAKE_VOLUME

BALANCE = np.dtype(
    [
        ("rates", "f8", 3),
        ("jacobian", "f8", (2, 3)),  # the two pressures' rates in (p_im, p_em, turbo speed)
        ("compressor_flow", "f8"),
        ("egr_flow", "f8"),
        ("cylinder_flow", "f8"),
        ("fuel_flow", "f8"),
        ("T_em", "f8"),
    ],
    align=True,
)
STATE = np.dtype(
    [
        ("gas", "f8", 3),  # p_im, p_em, turbo speed
        ("oxygen", "f8", 2),  # mass fractions in the intake and exhaust manifolds
        ("point", "f8", 2),  # engine speed, fuel
        ("lags", "f8", 3),  # the EGR actuator's two states, and the VGT's position
        ("commands", "f8", (DELAY_LINE, 2)),
        ("clock", "i8"),
        ("positions", "f8", (TICKS + 1, 2)),  # the valves at each tick of the sample
        ("step", "f8"),
        ("tolerance", "f8"),
        ("now", BALANCE),
        ("middle", BALANCE),
        ("end", BALANCE),
    ],
    align=True,
)

Record = Any
Pair = tuple[float, float]
Triple = tuple[float, float, float]
System = tuple[Record, Pair, float]  # the state, the point that it ramps to, and the time


@component
def clip(value: float, limits: Pair) -> float:
    """The value, held within (low, high)."""
    return min(max(value, limits[0]), limits[1])


@kernel(fastmath=True)
def balance(gas: Triple, point: Pair, valves: Pair, out: Record) -> None:
    """Write into `out` the flows at one state, the state's rates, and their stiff slopes."""
    # A rejected trial step may leave the physical range; it must still give finite numbers.
    p_im, p_em, turbo_speed = max(gas[0], 1e4), max(gas[1], 1e4), max(gas[2], 10.0)
    log_p_im, log_p_em = log(p_im / par.AMBIENT_PRESSURE), log(p_em / par.AMBIENT_PRESSURE)
    cylinder_flow, fuel_flow = components.cylinder_flows(p_im, point[0], point[1])
    T_em = components.exhaust_temperature(
        p_em / p_im, log_p_em - log_p_im, cylinder_flow, fuel_flow
    )
    flux = p_em / sqrt(par.EXHAUST_R * T_em)
    egr_flow, egr_slope = components.egr_valve(p_im, p_em, flux, valves[0])
    turbine_flow, turbine_slope, turbine_power = components.turbine(
        p_em, log_p_em, T_em, flux, turbo_speed, valves[1]
    )
    compressor_flow, compressor_slope, slope_in_speed, compressor_power = components.compressor(
        p_im, log_p_im, turbo_speed
    )
    exhaust_stiffness = par.EXHAUST_R * T_em / par.EXHAUST_VOLUME
    out.rates[0] = INTAKE_STIFFNESS * (compressor_flow + egr_flow - cylinder_flow)
    out.rates[1] = exhaust_stiffness * (cylinder_flow + fuel_flow - turbine_flow - egr_flow)
    out.rates[2] = (turbine_power - compressor_power) / (par.TURBO_INERTIA * turbo_speed)

    drawn_slope = egr_slope + cylinder_flow / p_im
    out.jacobian[0, 0] = INTAKE_STIFFNESS * (compressor_slope - drawn_slope)
    out.jacobian[0, 1] = INTAKE_STIFFNESS * egr_slope
    out.jacobian[0, 2] = INTAKE_STIFFNESS * slope_in_speed
    out.jacobian[1, 0] = exhaust_stiffness * drawn_slope
    out.jacobian[1, 1] = -exhaust_stiffness * (turbine_slope + egr_slope)
    out.compressor_flow, out.egr_flow, out.T_em = compressor_flow, egr_flow, T_em
    out.cylinder_flow, out.fuel_flow = cylinder_flow, fuel_flow


@component
def move_valves(state: Record, egr: float, vgt: float) -> None:
    """Fill in the valves' positions over a sample in which the commands are held."""
    fast, slow, vanes = state.lags[0], state.lags[1], state.lags[2]
    for tick in range(TICKS + 1):
        state.positions[tick, 0] = par.EGR_OVERSHOOT * fast - (par.EGR_OVERSHOOT - 1) * slow
        state.positions[tick, 1] = vanes
        if tick == TICKS:
            break
        clock = state.clock + tick
        state.commands[clock % DELAY_LINE, 0] = egr
        state.commands[clock % DELAY_LINE, 1] = vgt
        late_egr = state.commands[(clock - EGR_DELAY_TICKS) % DELAY_LINE, 0]
        late_vgt = state.commands[(clock - VGT_DELAY_TICKS) % DELAY_LINE, 1]
        fast = late_egr + (fast - late_egr) * EGR_DECAY[0]
        slow = late_egr + (slow - late_egr) * EGR_DECAY[1]
        vanes = late_vgt + (vanes - late_vgt) * VGT_DECAY
    state.lags[0], state.lags[1], state.lags[2] = fast, slow, vanes
    state.clock += TICKS


@component
def point_at(state: Record, target: Pair, time: float) -> Pair:
    """The engine speed and fuel at `time` into the sample."""
    share = time / par.SAMPLE_TIME
    speed = state.point[0] + share * (target[0] - state.point[0])
    return speed, state.point[1] + share * (target[1] - state.point[1])


@component
def position_at(state: Record, valve: int, time: float) -> float:
    """A valve's position at `time` into the sample."""
    tick = min(int(time / TICK), TICKS - 1)
    after = time / TICK - tick
    return (1 - after) * state.positions[tick, valve] + after * state.positions[tick + 1, valve]


@component
def mean_position(state: Record, valve: int, middle: float, step: float) -> float:
    """A valve can move late in a step, which its middle would miss. This is Gauss's rule."""
    reach = sqrt(0.15) * step
    ends = position_at(state, valve, middle - reach) + position_at(state, valve, middle + reach)
    return (5 * ends + 8 * position_at(state, valve, middle)) / 18


@component
def plus(_: System, x: Triple, factor: float, y: Triple) -> Triple:
    """x + factor * y."""
    return x[0] + factor * y[0], x[1] + factor * y[1], x[2] + factor * y[2]


@component
def triple(values: Record) -> Triple:
    """An array of three as a tuple, which is kept in registers."""
    return values[0], values[1], values[2]


@component
def solve_stage(system: System, step: float, right: Triple) -> Triple:
    """Solve (I - GAMMA step J) k = right. The turbo is slow, so its row of J is left as zero."""
    at, scale = system[0].now, GAMMA * step
    a, b = 1 - scale * at.jacobian[0, 0], -scale * at.jacobian[0, 1]
    c, d = -scale * at.jacobian[1, 0], 1 - scale * at.jacobian[1, 1]
    first = right[0] + scale * at.jacobian[0, 2] * right[2]
    inverse = 1 / (a * d - b * c)
    return (d * first - b * right[1]) * inverse, (a * right[1] - c * first) * inverse, right[2]


@component
def middle_rates(system: System, gas: Triple, step: float) -> Triple:
    state, target, time = system
    middle = time + step / 2
    valves = mean_position(state, 0, middle, step), mean_position(state, 1, middle, step)
    balance(gas, point_at(state, target, middle), valves, state.middle)
    return triple(state.middle.rates)


@component
def end_rates(system: System, gas: Triple, step: float) -> Triple:
    state, target, time = system
    end = time + step
    valves = position_at(state, 0, end), position_at(state, 1, end)
    balance(gas, point_at(state, target, end), valves, state.end)
    return triple(state.end.rates)


attempt = rosenbrock_step(plus, solve_stage, middle_rates, end_rates)


@component
def try_step(state: Record, target: Pair, time: float, step: float) -> tuple[Triple, float]:
    """The gas states after one Rosenbrock step, and its error as a multiple of the tolerance."""
    gas = triple(state.gas)
    moved, _, error = attempt((state, target, time), gas, triple(state.now.rates), step)
    # Flows follow the pressures above ambient, which are small at idle, so errors are set by those.
    worst = max(
        abs(error[0]) / (abs(gas[0] - par.AMBIENT_PRESSURE) + 1000),
        abs(error[1]) / (abs(gas[1] - par.AMBIENT_PRESSURE) + 1000),
        abs(error[2]) / gas[2],
    )
    return moved, worst * step / (6 * state.tolerance)


@component
def mix_oxygen(state: Record, step: float) -> None:
    """Advance the oxygen fractions, which nothing feeds back from, by the midpoint rule."""
    flows = state.middle
    intake, exhaust = state.oxygen[0], state.oxygen[1]
    per_flow = step * INTAKE_STIFFNESS / state.gas[0]
    recirculated, fresh = per_flow * flows.egr_flow, per_flow * flows.compressor_flow
    change = recirculated * (exhaust - intake) + fresh * (par.AMBIENT_OXYGEN - intake)
    state.oxygen[0] += change / (1 + (recirculated + fresh) / 2)

    outflow = flows.cylinder_flow + flows.fuel_flow
    supplied = flows.cylinder_flow * (intake + state.oxygen[0]) / 2
    left = max(0.0, supplied - flows.fuel_flow * par.STOICHIOMETRIC_RATIO * par.AMBIENT_OXYGEN)
    per_flow = step * par.EXHAUST_R * flows.T_em / (state.gas[1] * par.EXHAUST_VOLUME)
    state.oxygen[1] += per_flow * (left - outflow * exhaust) / (1 + per_flow * outflow / 2)


@kernel(fastmath=True)
def advance(state: Record, speed: float, fuel: float, egr: float, vgt: float) -> None:
    """Run one sample, with the valve commands held and a ramp to the given speed and fuel."""
    target = clip(speed, par.SPEED_RANGE), clip(fuel, par.FUEL_RANGE)
    move_valves(state, clip(egr, par.EGR_RANGE), clip(vgt, par.VGT_RANGE))
    time = 0.0
    while time < par.SAMPLE_TIME * (1 - 1e-9):
        step = even_step(par.SAMPLE_TIME - time, state.step)
        moved, error = try_step(state, target, time, step)
        state.step = clip(step * growth(error), (SHORTEST_STEP, par.SAMPLE_TIME))
        if error <= 1 or step <= SHORTEST_STEP:
            mix_oxygen(state, step)
            state.gas[0], state.gas[1], state.gas[2] = moved
            state.now = state.end
            time += step
    state.point[0], state.point[1] = target


@kernel
def settle(state: Record, speed: float, fuel: float, egr: float, vgt: float) -> None:
    """Start the engine, and hold its inputs until it is steady."""
    point = clip(speed, par.SPEED_RANGE), clip(fuel, par.FUEL_RANGE)
    egr, vgt = clip(egr, par.EGR_RANGE), clip(vgt, par.VGT_RANGE)
    state.point[0], state.point[1] = point
    state.gas[0], state.gas[1], state.gas[2] = 1.1e5, 1.2e5, 5000.0
    state.oxygen[0] = state.oxygen[1] = par.AMBIENT_OXYGEN
    state.lags[0], state.lags[1], state.lags[2] = egr, egr, vgt
    for tick in range(DELAY_LINE):
        state.commands[tick, 0], state.commands[tick, 1] = egr, vgt
    state.clock, state.step = 0, TICK
    balance(triple(state.gas), point, (egr, vgt), state.now)
    for _ in range(round(par.SETTLING_TIME / par.SAMPLE_TIME)):
        advance(state, speed, fuel, egr, vgt)


@component
def read_sensors(state: Record) -> tuple[float, float, float, float]:
    """p_im and p_em in kPa, the compressor flow in kg/s, and the EGR rate, without noise."""
    fresh, recirculated = state.now.compressor_flow, state.now.egr_flow
    return state.gas[0] / 1000, state.gas[1] / 1000, fresh, recirculated / (fresh + recirculated)


@kernel
def run_open_loop(state: Record, inputs: Record, signals: Record) -> None:
    """Record every signal before each row of (speed, fuel, EGR, VGT) is applied."""
    for sample in range(len(inputs)):
        row = signals[sample]
        row[0], row[1], row[2], row[3] = read_sensors(state)
        needed = state.now.fuel_flow * par.STOICHIOMETRIC_RATIO * par.AMBIENT_OXYGEN
        oxygen_ratio = state.now.cylinder_flow * state.oxygen[0] / needed
        row[4], row[5], row[6] = state.gas[2], state.now.T_em, oxygen_ratio
        row[7] = components.torque(
            state.gas[0], state.gas[1], state.point[0], state.point[1], oxygen_ratio
        )
        advance(state, inputs[sample, 0], inputs[sample, 1], inputs[sample, 2], inputs[sample, 3])
