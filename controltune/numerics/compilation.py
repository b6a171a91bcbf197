"""How the controllers' kernels are compiled."""

from __future__ import annotations

import math
import sys
import time
from typing import Any, TypeVar

from numba import carray, types
from numba.core import event
from numba.extending import overload

from oocopula.toolkit.jit import kernel

Value = TypeVar("Value")

# Called from Python or from other kernels.
entry = kernel(fastmath={"contract"})
# Merged into its caller's machine code, which saves a call.
merged = kernel(fastmath={"contract"}, forceinline=True)
# Copied into its caller before it is compiled. A kernel is otherwise compiled again, with all that
# it calls, inside each kernel above it.
inlined = kernel(fastmath={"contract"}, inline="always")


def borrowed(value: Value) -> Value:
    """The same array, or tuple of arrays, as views whose references a kernel does not count.

    numba otherwise counts every array of a workspace at each call that is handed one, which takes
    longer than a step. A view does not keep its memory alive, so borrow only a kernel's arguments,
    and return none of them.
    """
    return value


@overload(
    borrowed, strict=False, jit_options={"forceinline": True, "locals": {"address": types.voidptr}}
)
def _borrowed(value: Any) -> Any:
    def view(value: Any) -> Any:
        address = value.ctypes.data
        return carray(address, value.shape, value.dtype)

    def by_fours(value: Any) -> Any:  # each call is compiled apart, so that fewer take less time
        first = borrowed(value[0]), borrowed(value[1]), borrowed(value[2]), borrowed(value[3])
        return first + borrowed(value[4:])

    if isinstance(value, types.Array) and value.layout == "C":
        return view
    if isinstance(value, types.BaseNamedTuple):
        kind = value.instance_class
        return lambda value: kind(*borrowed(value[:]))
    if not isinstance(value, types.BaseTuple) or not len(value):
        return lambda value: value
    if len(value) >= 4:
        return by_fours
    return lambda value: (borrowed(value[0]),) + borrowed(value[1:])  # noqa: RUF005


def _is_ours(compiling: event.Event) -> bool:
    """Every compilation in the process is seen here, and generated functions have no module."""
    return str(compiling.data["dispatcher"].py_func.__module__).startswith("controltune.mpc.")


class _Notice(event.Listener):
    """Tells the user when a kernel here starts to compile; loading from the cache is silent."""

    def __init__(self) -> None:
        self.depth = 0
        self.last_ended = -math.inf

    def on_start(self, started: event.Event) -> None:
        ours = _is_ours(started)
        # Several kernels compile back to back, and one notice covers them.
        if ours and self.depth == 0 and time.monotonic() - self.last_ended > 5:
            notice = "controltune: compiling the MPC; later runs reuse it"
            print(notice, file=sys.stderr, flush=True)
        self.depth += ours

    def on_end(self, ended: event.Event) -> None:
        if _is_ours(ended):
            self.depth -= 1
            self.last_ended = time.monotonic()


event.register("numba:compile", _Notice())
