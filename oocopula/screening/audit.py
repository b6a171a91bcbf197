"""An exact interval on the hits left in a pool, from a uniform sample of it.

docs/derivations.md has the derivation.
"""

import zlib

import numpy as np

from oocopula.guarantees.hits import fewest_hits
from oocopula.toolkit.seeds import stream_seed


def shuffled(pool: np.ndarray, seed: int) -> np.ndarray:
    """The pool in random order, from a stream that is this pool's own.

    A later screen may reuse the seed, and learn its pool from this audit. It must not then sample
    the same places in it.
    """
    members = np.sort(pool).astype("<i8")
    stream = stream_seed(seed, "screen audit", zlib.crc32(members.tobytes()))
    return np.random.default_rng(stream).permutation(members)


def remaining_hits(
    tested: np.ndarray, good: np.ndarray, bad: np.ndarray, sampled: int, confidence: float
) -> tuple[int, int]:
    """The least and the most hits among the untested of a pool, whose first are its sample.

    The three masks run over the pool. A test that decided nothing is neither `good` nor `bad`.
    Whatever is not known counts against each end, so the interval always holds the one that the
    whole sample would give, and it may be read at any time.
    """
    size, sampled, error = tested.size, min(sampled, tested.size), (1 - confidence) / 2
    untested = size - int(tested.sum())

    def fewest_untested(found: np.ndarray, other: np.ndarray) -> int:
        in_sample = int(found[:sampled].sum())
        beyond_sample = fewest_hits(in_sample, sampled, size, error) - in_sample
        perhaps_taken = int((tested & ~other)[sampled:].sum())
        return max(0, beyond_sample - perhaps_taken)

    return fewest_untested(good, bad), untested - fewest_untested(bad, good)
