/* Exported by controltune. The header says how to build and call it. */
#include "${header}"

#include <daqp.h>
#include <math.h>
#include <string.h>

#ifdef __FAST_MATH__
#error "This file must see NaN and infinity, so build it without -ffast-math."
#endif

typedef ${name}_real real;
typedef ${name}_controller Controller;

/* A matrix is the list of its entries that are not zero, ended by a row of -1. */
typedef struct {
    short row, column;
    real value;
} Entry;

/* Minimise |v|^2 with each row of response p + forced v within the limits of its slot. Those rows
 * have been multiplied by scale. A soft row may pass them, at a cost of 1 / softness per square. */
typedef struct {
    int rows, variables;
    const real *response, *forced, *scale, *softness;
    const short *slot;
} Program;

enum { FAILED, UNCONSTRAINED, CONSTRAINED };

/* The counters: for how many samples the same set points have asked for a rest beyond the limits,
 * and whether the covariance has left the steady one. */
enum { WAITED, IS_PARTIAL };

/* The state p is in deviations from the working point, and ends with the last input. The slots
 * from FIRST_INPUT are the inputs, then the LIMITED outputs, then the SPARE inputs. */
${data}

enum {
    OUTPUTS = ${NAME}_OUTPUTS,
    LOADS = ${NAME}_LOADS,
    INPUTS = ${NAME}_INPUTS,
    LAST_INPUT = STATES - INPUTS,
    FIRST_LATER = FIRST_INPUT + INPUTS
};

#define SINGLE (sizeof(real) < sizeof(double))
/* No real signal is this large, and its square is still a float. */
#define LARGEST 1e18

static void add(real *out, const Entry *matrix, const real *vector)
{
    for (; matrix->row >= 0; matrix++)
        out[matrix->row] += matrix->value * vector[matrix->column];
}

/* NaN gives the least. */
static double clip(double value, double least, double most)
{
    return value > least ? (value < most ? value : most) : least;
}

static int is_number(double value)
{
    return fabs(value) < LARGEST;
}

/* Leaves the solution in c->v. DAQP starts from the rows that `sense` says were last active. */
static int solve(Controller *c, const Program *program, int *sense)
{
    real length = 0;
    memset(c->v, 0, sizeof c->v);
    for (int i = 0; i < program->rows; i++) {
        real value = 0;
        for (int j = 0; j < STATES; j++)
            value += program->response[i * STATES + j] * c->p[j];
        c->below[i] = c->lower[program->slot[i]] * program->scale[i] - value;
        c->above[i] = c->upper[program->slot[i]] * program->scale[i] - value;
        length = c->below[i] > length ? c->below[i] : length;
        length = -c->above[i] > length ? -c->above[i] : length;
    }
    if (length == 0) {
        memset(sense, 0, (size_t)program->rows * sizeof *sense);
        return UNCONSTRAINED;
    }
    /* DAQP's tolerances are absolute, so it gets unit sizes. */
    for (int i = 0; i < program->rows; i++) {
        c->below[i] /= length;
        c->above[i] /= length;
        if (!is_number(sense[i] & DAQP_LOWER ? c->below[i] : c->above[i]))
            sense[i] = 0;
        sense[i] &= DAQP_ACTIVE | DAQP_LOWER;
        sense[i] |= program->softness[i] > 0 ? DAQP_SOFT : 0;
    }

    DAQPSettings settings = {
        .primal_tol = (real)(SINGLE ? 1e-6 : 1e-11),
        .dual_tol = (real)DAQP_DEFAULT_DUAL_TOL,
        .zero_tol = (real)DAQP_DEFAULT_ZERO_TOL,
        .pivot_tol = (real)(SINGLE ? 1e-4 : DAQP_DEFAULT_PIVOT_TOL),
        .progress_tol = (real)DAQP_DEFAULT_PROG_TOL,
        .sing_tol = (real)(SINGLE ? DAQP_DEFAULT_SING_TOL : 1e-14),
        .refactor_tol = (real)DAQP_DEFAULT_REFACTOR_TOL,
        .cycle_tol = DAQP_DEFAULT_CYCLE_TOL,
        .iter_limit = ${NAME}_MAX_ITERATIONS + 1,
        .fval_bound = DAQP_INF,
    };
    /* DAQP writes to none of the constant arrays. Its factor is made afresh at each step, so that
     * no rounding builds up. */
    DAQPWorkspace work = {
        .n = program->variables,
        .m = program->rows,
        .M = (real *)program->forced,
        .rho_ls = (real *)program->softness,
        .rho_us = (real *)program->softness,
        .dlower = c->below,
        .dupper = c->above,
        .sense = sense,
        .x = c->v,
        .u = c->v,
        .xold = c->residual,
        .Mu = c->values,
        .lam = c->vectors[0],
        .lam_star = c->vectors[1],
        .D = c->vectors[2],
        .xldl = c->vectors[3],
        .zldl = c->vectors[4],
        .L = c->factor,
        .WS = c->active,
        .settings = &settings,
    };
    reset_daqp_workspace(&work);
    int solved = daqp_activate_constraints(&work) >= 0 && daqp_ldp(&work) > 0;
    for (int j = 0; j < program->variables; j++) {
        c->v[j] *= length;
        solved &= is_number(c->v[j]);
    }
    if (solved)
        return CONSTRAINED;
    memset(sense, 0, (size_t)program->rows * sizeof *sense);
    memset(c->v, 0, sizeof c->v);
    return FAILED;
}

/* How far reading j is from the deviation expected, or 0 if it is missing or wild. The gate widens
 * for as long as the reading is missing, so a real jump is soon believed. */
static real surprise(Controller *c, int j, double value, real expected, real size)
{
    double difference = value - origin[j] - expected, patience = 1.0 + (double)c->missing[j];
    double largest = fabs(size) > fabs(expected) ? fabs(size) : fabs(expected);
    double gate = (gates[j] + WILD_FACTOR * largest) * patience * patience;
    if (is_number(value) && fabs(difference) <= gate) {
        c->missing[j] = 0;
        return (real)difference;
    }
    c->missing[j] += c->missing[j] < 1000000000L;
    return 0;
}

/* The steady gain L counts on every sensor, and without one it can be unstable. So the Kalman
 * filter then uses up the surprises one by one, and follows its covariance from the steady one. */
static void correct_partly(Controller *c, real *surprises)
{
    for (int i = 0; !c->counters[IS_PARTIAL] && i < COVARIED; i++)
        for (int j = 0; j < COVARIED; j++)
            c->covariance[0][i][j] = covariances[i * COVARIED + j];
    c->counters[IS_PARTIAL] = 1;
    for (int output = 0; output < OUTPUTS; output++) {
        if (!c->missing[output]) {
            real *column = c->p, variance;
            for (int i = 0; i < COVARIED; i++)
                column[i] = c->covariance[0][i][FIRST_OUTPUT + output];
            variance = column[FIRST_OUTPUT + output] + noise[output];
            for (int i = 0; i < COVARIED; i++) {
                c->state[i] += column[i] / variance * surprises[output];
                for (int j = 0; j < COVARIED; j++)
                    c->covariance[0][i][j] -= column[i] * column[j] / variance;
            }
            for (int later = output + 1; later < OUTPUTS; later++)
                surprises[later] -= column[FIRST_OUTPUT + later] / variance * surprises[output];
        }
        surprises[output] = 0;
    }

    memset(c->covariance[1], 0, sizeof c->covariance[1]);
    for (int i = 0; i < COVARIED; i++)
        add(c->covariance[1][i], A, c->covariance[0][i]);
    for (int i = 0; i < COVARIED; i++) {
        for (int j = 0; j < COVARIED; j++) {
            c->p[j] = c->covariance[1][j][i];
            c->covariance[0][i][j] = covariances[(COVARIED + i) * COVARIED + j];
        }
        add(c->covariance[0][i], A, c->p);
    }
}

static void observe(Controller *c, const double *y, const double *loads, const double *applied)
{
    real changes[INPUTS], surprises[OUTPUTS] = {0};
    if (applied) {
        for (int i = 0; i < INPUTS; i++)
            changes[i] = surprise(c, OUTPUTS + LOADS + i, applied[i], c->state[LAST_INPUT + i], 0);
        add(c->state, B, changes);
    }
    for (int i = 0; i < LOADS; i++) {
        int is_first = isnan(c->loads[i]);
        real last = is_first ? 0 : c->loads[i];
        real change = surprise(c, OUTPUTS + i, loads ? loads[i] : NAN, last, 0);
        if (!c->missing[OUTPUTS + i]) {
            c->state[i] = is_first ? 0 : change;
            c->loads[i] = last + change;
        }
    }
    int lost = 0;
    add(surprises, C, c->state);
    for (int i = 0; i < OUTPUTS; i++) {
        surprises[i] = surprise(c, i, y[i], surprises[i], c->setpoints[i]);
        if (READS_STATE && !c->missing[i])
            c->state[i] = (real)y[i];
        lost += c->missing[i] > 0;
    }
    if (!lost)
        c->counters[IS_PARTIAL] = 0;
    else if (lost < OUTPUTS && COVARIED > 0)
        correct_partly(c, surprises);
    add(c->state, L, surprises);
}

/* If the set points ask for a rest beyond the limits, aim at the best one within them. An output is
 * forgiven what that passes its limits by. Once the plant should have settled, a soft limit leads
 * the spare inputs there. */
static void retarget(Controller *c)
{
    real steady[LIMITED + SPARE + 1] = {0}, change[LIMITED + SPARE + 1] = {0};
    int outcome = target.rows ? solve(c, &target, c->target_sense) : UNCONSTRAINED;
    int found = outcome == CONSTRAINED;
    long waited = c->counters[WAITED] + (c->counters[WAITED] <= SETTLING);
    c->counters[WAITED] = outcome == UNCONSTRAINED ? 0 : waited;
    if (found) {
        add(steady, later_steady, c->p);
        add(change, later_effect, c->v);
        add(c->p, shift, c->v);
    }
    for (int i = 0; i < LIMITED + SPARE; i++) {
        real *lower = &c->lower[FIRST_LATER + i], *upper = &c->upper[FIRST_LATER + i];
        real value = steady[i] + change[i];
        if (i >= LIMITED) {
            *lower = waited > SETTLING && change[i] > 0 ? 0 : -INFINITY;
            *upper = waited > SETTLING && change[i] < 0 ? 0 : INFINITY;
        } else {
            value -= (real)clip(value, *lower, *upper);
        }
        if (found)
            c->p[LAST_INPUT - LIMITED - SPARE + i] = value;
    }
}

int ${name}_step(${name}_controller *c, const double *y, const double *setpoint,
    const double *measured_load, const double *applied, double *u)
{
    real move[INPUTS] = {0};
    for (int i = 0; setpoint && i < (1 + ${NAME}_PREVIEW) * OUTPUTS; i++) {
        if (tracked[i % OUTPUTS] && is_number(setpoint[i])) {
            real wanted = (real)(setpoint[i] - origin[i % OUTPUTS]);
            if (wanted != c->setpoints[i])
                c->counters[WAITED] = 0;
            c->setpoints[i] = wanted;
        }
    }
    observe(c, y, measured_load, applied);

    int diverged = 0; /* as when an unstable plant is predicted for too long without a reading */
    for (int j = 0; j < STATES; j++)
        diverged |= !is_number(c->state[j]);
    if (diverged)
        memcpy(c->state, start, LAST_INPUT * sizeof(real));
    memcpy(c->p, c->state, sizeof c->p);
    add(c->p, S, c->setpoints);
    /* An input that is beyond its limits is taken to be near enough to slew back within them. */
    for (int i = 0; i < INPUTS; i++)
        c->p[LAST_INPUT + i] = (real)clip(c->p[LAST_INPUT + i],
            c->lower[FIRST_INPUT + i] - slew[i] / 2, c->upper[FIRST_INPUT + i] + slew[i] / 2);

    retarget(c);
    int failed = solve(c, &plan, c->plan_sense) == FAILED;
    if (!diverged && !(failed && HOLDS_IF_FAILED)) {
        add(move, move_response, c->p);
        add(move, move_forced, c->v);
    }

    for (int i = 0; i < INPUTS; i++) {
        double last = origin[OUTPUTS + LOADS + i] + c->state[LAST_INPUT + i];
        double change = isfinite(move[i]) ? clip(move[i], -slew[i], slew[i]) : 0;
        u[i] = clip(last + change, c->bounds[0][i], c->bounds[1][i]);
        move[i] = (real)(u[i] - last);
    }
    memset(c->p, 0, sizeof c->p);
    add(c->p, A, c->state);
    add(c->p, B, move);
    /* On some processors, subnormals slow a settled loop a hundredfold. */
    for (int j = 0; j < STATES; j++)
        c->state[j] = fabs(c->p[j]) < (SINGLE ? 1e-30 : 1e-140) ? 0 : c->p[j];
    return failed || diverged ? ${NAME}_FELL_BACK : ${NAME}_SOLVED;
}

void ${name}_restart(${name}_controller *c, const double *y, const double *u)
{
    for (int i = 0; i < (1 + ${NAME}_PREVIEW) * OUTPUTS; i++) {
        int j = i % OUTPUTS;
        c->setpoints[i] = y && is_number(y[j]) ? (real)(y[j] - origin[j]) : 0;
    }
    memcpy(c->state, start, sizeof c->state);
    add(c->state, rest, c->setpoints);
    for (int i = 0; u && i < INPUTS; i++)
        if (is_number(u[i]))
            c->state[LAST_INPUT + i] = (real)(u[i] - origin[OUTPUTS + LOADS + i]);
    /* Away from the working point, the next measured loads are taken to be at rest too. */
    for (int i = 0; i < LOADS; i++)
        c->loads[i] = y || u ? NAN : 0;
    memset(c->missing, 0, sizeof c->missing);
    memset(c->counters, 0, sizeof c->counters);
    memset(c->plan_sense, 0, sizeof c->plan_sense);
    memset(c->target_sense, 0, sizeof c->target_sense);
}

void ${name}_reset(${name}_controller *c, const double *y, const double *u)
{
    memcpy(c->bounds[0], exported_least, sizeof exported_least);
    memcpy(c->bounds[1], exported_most, sizeof exported_most);
    memcpy(c->lower, exported_lower, sizeof exported_lower);
    memcpy(c->upper, exported_upper, sizeof exported_upper);
    ${name}_restart(c, y, u);
}

int ${name}_set_limits(${name}_controller *c, const double *u_min, const double *u_max,
    const double *y_min, const double *y_max)
{
    double least[INPUTS + LIMITED], most[INPUTS + LIMITED];
    for (int i = 0; i < INPUTS + LIMITED; i++) {
        const double *low = i < INPUTS ? u_min : y_min, *high = i < INPUTS ? u_max : y_max;
        least[i] = low ? low[bounded[i]] : c->bounds[0][i];
        most[i] = high ? high[bounded[i]] : c->bounds[1][i];
        least[i] = least[i] < exported_least[i] ? exported_least[i] : least[i];
        most[i] = most[i] > exported_most[i] ? exported_most[i] : most[i];
        if (!(most[i] + to_upper[i] - (least[i] + to_lower[i]) >= 0))
            return 1;
    }
    for (int i = 0; i < INPUTS + LIMITED; i++) {
        c->bounds[0][i] = least[i];
        c->bounds[1][i] = most[i];
        c->lower[FIRST_INPUT + i] = (real)(least[i] + to_lower[i]);
        c->upper[FIRST_INPUT + i] = (real)(most[i] + to_upper[i]);
    }
    return 0;
}
