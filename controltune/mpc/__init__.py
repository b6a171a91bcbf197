"""Linear MPC: `LinearMPC`, its `Model`, and batches of closed loops."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
