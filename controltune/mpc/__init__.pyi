from .linear import Infeasible as Infeasible
from .linear import LinearMPC as LinearMPC
from .loops import closed_loops as closed_loops
from .model import Model as Model
