/* Closed loops of the export "mpc" on a stack of plants that have ORDER states and TAPS taps.
 *
 * Tap k reads input source[k] of lag[k] samples ago. `offsets` adds to what is measured, and each
 * run records its states in x, of which the first is given, and its inputs in u. */
#include "mpc.h"

static mpc_controller controller;

int closed_loops(int runs, int steps, const double *A, const double *B, const double *C,
    const double *source, const double *lag, const double *offsets, const double *setpoints,
    double *x, double *u)
{
    int fallbacks = 0;
    for (int run = 0; run < runs; run++) {
        mpc_reset(&controller, 0, 0);
        for (int k = 0; k < steps; k++) {
            double y[MPC_OUTPUTS], taps[TAPS];
            for (int i = 0; i < MPC_OUTPUTS; i++) {
                y[i] = offsets[i];
                for (int j = 0; j < ORDER; j++)
                    y[i] += C[i * ORDER + j] * x[j];
            }
            fallbacks += mpc_step(&controller, y, setpoints, 0, 0, u);
            for (int j = 0; j < TAPS; j++)
                taps[j] = k < lag[j] ? 0 : u[(int)source[j] - (int)lag[j] * MPC_INPUTS];
            for (int i = 0; i < ORDER; i++) {
                double next = 0;
                for (int j = 0; j < ORDER; j++)
                    next += A[i * ORDER + j] * x[j];
                for (int j = 0; j < TAPS; j++)
                    next += B[i * TAPS + j] * taps[j];
                x[ORDER + i] = next;
            }
            x += ORDER, u += MPC_INPUTS, offsets += MPC_OUTPUTS, setpoints += MPC_OUTPUTS;
        }
        x += ORDER, A += ORDER * ORDER, B += ORDER * TAPS, C += MPC_OUTPUTS * ORDER;
        source += TAPS, lag += TAPS;
    }
    return fallbacks;
}
