"""Options that several subcommands share."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import controltune as ct
from controltune.examples import FILES


def problem(name: str) -> Any:
    """The example of this name, or else the problem in this file."""
    if name == "reactor":  # nonlinear, so written in Python
        from controltune.examples import reactor

        return reactor.problem()
    return ct.TuningProblem.from_toml(FILES.get(name, name))


def executor(scheduler: str | None) -> AbstractContextManager[Any]:
    from oocopula.optimisation import dask_executor

    return nullcontext() if scheduler is None else dask_executor(scheduler)
