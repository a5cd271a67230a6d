"""Savings for a process that runs nothing but wardround. A user's own Python process is left as it is."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType

_USUAL_THRESHOLDS = gc.get_threshold()
_owned = False


def own_this_process() -> None:
    global _owned
    _owned = True
    # Imports make many objects and hardly any garbage. Looking for it takes a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def end_startup() -> None:
    """Before the first round. Flower's messages hold cycles, so only the collector frees their bytes."""
    if _owned:
        gc.freeze()
        gc.set_threshold(*_USUAL_THRESHOLDS)


def import_lightgbm() -> None:
    """LightGBM spends half a second on scikit-learn, for estimators that wardround does not use.

    It does without them if that import fails, and an entry of None makes it fail.
    """
    modules: dict[str, ModuleType | None] = sys.modules  # type: ignore[assignment]
    if _owned and not modules.keys() & {"lightgbm", "sklearn"}:
        modules["sklearn"] = None
        try:
            import_module("lightgbm")
        finally:
            del modules["sklearn"]
