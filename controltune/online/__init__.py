"""Improve weights by experiments on the real plant."""

from oocopula.optimisation.online import Optimiser, minimise

__all__ = ["Optimiser", "minimise"]
