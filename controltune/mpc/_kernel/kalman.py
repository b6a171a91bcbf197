"""The Kalman filter while only some outputs are read.

The steady gain counts on every sensor, and without one it can be unstable. So the gain is worked
out at each sample, from a covariance that starts at the steady one.
"""

from __future__ import annotations

from controltune.mpc._kernel.sparse import Sparse
from controltune.numerics.compilation import entry
from oocopula.toolkit.arrays import Integers
from oocopula.toolkit.checks import Floats

# Places in a stack of covariances: of the steady prediction, of the drifts in one sample, of the
# prediction now, and scratch.
STEADY, DRIFT, NOW, WORK = range(4)


@entry
def correct_partly(
    state: Floats,
    A: Sparse,
    covariances: Floats,
    noise: Floats,
    surprises: Floats,
    missing: Integers,
    first_output: int,
    goes_on: bool,
) -> None:
    """Use up the outputs' `surprises` one by one, and predict the next sample's covariance."""
    size, outputs, P, work = len(state), len(noise), covariances[NOW], covariances[WORK]
    for i in range(0 if goes_on else size):
        for j in range(size):
            P[i, j] = covariances[STEADY, i, j]
    for output in range(outputs):
        place, surprise, column = first_output + output, surprises[output], work[0]
        if not missing[output]:
            variance = P[place, place] + noise[output]
            for i in range(size):
                column[i] = P[i, place]
            for i in range(size):
                state[i] += column[i] / variance * surprise
                for j in range(size):
                    P[i, j] -= column[i] * column[j] / variance
            for later in range(output + 1, outputs):
                surprises[later] -= column[first_output + later] / variance * surprise
        surprises[output] = 0.0

    for i in range(size):
        for j in range(size):
            work[i, j] = 0.0
    for k in range(len(A)):
        for j in range(size):
            work[A[k]["row"], j] += A[k]["value"] * P[A[k]["column"], j]
    for i in range(size):
        for j in range(size):
            P[i, j] = covariances[DRIFT, i, j]
    for k in range(len(A)):
        for j in range(size):
            P[A[k]["row"], j] += A[k]["value"] * work[j, A[k]["column"]]
