"""Quasi-random points for integrands that vanish at the edges of the unit cube."""

from functools import cache

import numpy as np

from oocopula.toolkit.checks import Floats

_CANDIDATES = 64  # multipliers that are tried for each dimension


def lattice(dimensions: int, size: int, seed: int = 0) -> Floats:
    """A rank-1 lattice of `size` points, a power of 2, shifted at random. A column is a point."""
    shift = np.random.default_rng(seed).random((dimensions, 1))
    return (np.outer(_multipliers(dimensions, size), np.arange(size)) / size + shift) % 1


@cache
def _multipliers(dimensions: int, size: int) -> tuple[int, ...]:
    """Chosen one at a time, each for the least worst-case error (Sloan and Reztsov, 2002)."""
    if dimensions <= 1:
        return (1,) * dimensions
    steps = np.arange(size)
    kernel = 1 + np.pi**2 * ((steps / size - 0.5) ** 2 - 1 / 12)
    earlier = _multipliers(dimensions - 1, size)
    product = np.prod(kernel[np.outer(earlier, steps) % size], axis=0)
    odd = 2 * np.random.default_rng(0).permutation(size // 2)[:_CANDIDATES] + 1
    return *earlier, int(min(odd, key=lambda z: product @ kernel[z * steps % size]))
