"""Identification from inputs and outputs, beside SIPPY (`pip install sippy-unipi`), in CPU time.

The peer is told the orders, and for its output-error fit the dead times, and gives no uncertainty.
"""

import contextlib
import importlib
import io
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from controltune import lpv
from validation.harness import Check, Settings, duration, note, speedup
from validation.logs import WOOD_BERRY

_PEERS: dict[str, dict[str, Any]] = {
    # Four lags, and ten samples of dead time.
    "N4SID": {"SS_fixed_order": 14},
    "OE": {"OE_orders": [[[2, 2], [2, 2]], [2, 2], [[1, 3], [7, 3]]]},
}


def run(settings: Settings) -> Iterator[Check]:
    try:
        peer = importlib.import_module("sippy_unipi").system_identification
        for module in ("OLSims_methods", "io_optMIMO"):  # so that no import is timed
            importlib.import_module(f"sippy_unipi.{module}")
    except ImportError:
        peer = None
        yield note("SIPPY", "not installed")
    y, u = WOOD_BERRY.log(100, settings.rng())
    lpv.identify(y=y, u=u)  # so that no compilation is timed
    for samples in (600, 6000, 60_000)[: settings.size(1, 3)]:
        y, u = WOOD_BERRY.log(samples, settings.rng())
        ours, claim = _cpu(partial(lpv.identify, y=y, u=u)), f"Wood-Berry, {samples:,} samples"
        yield note(f"identify from outputs, {claim}", duration(ours))
        for method, orders in _PEERS.items():
            if peer and samples <= 6000:
                theirs = _cpu(partial(peer, y, u, method, centering="MeanVal", **orders))
                yield speedup(f"  against SIPPY's {method}", ours=ours, peer=theirs, wanted=2)


def _cpu(work: Callable[[], object]) -> float:
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    return time.process_time() - start
