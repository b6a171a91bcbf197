/* ${name}: a model predictive controller, exported by controltune.
 *
${description}
 *
 * Build it as C99 with DAQP 0.12 (github.com/darnstrom/daqp): its include folder, and its files
 * daqp.c, auxiliary.c and factorization.c. For single precision, define DAQP_SINGLE_PRECISION in
 * every file that includes this one or DAQP's. The arguments stay double. Nothing is allocated.
 *
${memory}
 */
#ifndef ${NAME}_CONTROLLER_H
#define ${NAME}_CONTROLLER_H

#ifdef __cplusplus
extern "C" {
#endif

#define ${NAME}_OUTPUTS ${outputs}
#define ${NAME}_INPUTS ${inputs}
#define ${NAME}_LOADS ${loads}
#define ${NAME}_PREVIEW ${preview}

/* What ${name}_step returns. */
#define ${NAME}_SOLVED 0
#define ${NAME}_FELL_BACK 1

/* The most iterations of DAQP in each of a step's one or two programs. */
#ifndef ${NAME}_MAX_ITERATIONS
#define ${NAME}_MAX_ITERATIONS ${iterations}
#endif

#ifdef DAQP_SINGLE_PRECISION
typedef float ${name}_real;
#else
typedef double ${name}_real;
#endif

/* It holds no pointers, so it may be copied. Only `missing` is yours to read. */
typedef struct {
${fields}
} ${name}_controller;

/* Call this first. It starts at rest at the outputs y and the inputs u, with the exported limits.
 * Either may be null, for the working point. */
void ${name}_reset(${name}_controller *c, const double *y, const double *u);

/* The same, but it keeps the limits from ${name}_set_limits. */
void ${name}_restart(${name}_controller *c, const double *y, const double *u);

/* Call this once in every sample, also in manual. It writes the input to hold into u, which is
 * always within the limits.
 *
 *   y              the outputs now. One that is NaN or wild is predicted.
 *   setpoint       1 + ${NAME}_PREVIEW rows of ${NAME}_OUTPUTS: for now, and each later sample.
 *                  Where it is null or not a number, the last one is kept.
 *   measured_load  the loads now. Where it is null, NaN or wild, the last one is kept.
 *   applied        the input that really acted over the last sample, or null for the command.
 *
 * It returns ${NAME}_FELL_BACK if DAQP found no move within its iterations. ${fallback} */
int ${name}_step(${name}_controller *c, const double *y, const double *setpoint,
    const double *measured_load, const double *applied, double *u);

/* Tightens limits, or releases them as far as the exported ones. Null leaves some as they are, and
 * outputs that were exported with no limit keep none. Returns 1, having changed nothing, if a limit
 * is NaN or they leave no room, and otherwise 0. */
int ${name}_set_limits(${name}_controller *c, const double *u_min, const double *u_max,
    const double *y_min, const double *y_max);

#ifdef __cplusplus
}
#endif

#endif
