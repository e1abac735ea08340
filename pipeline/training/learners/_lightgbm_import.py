"""Importing LightGBM without scikit-learn and pandas, which it would load for its wrappers at a second's cost."""

import importlib.util
import sys
import threading
from functools import cache
from types import ModuleType

_PRIVATE = "_lightgbm_alone"
_lock = threading.Lock()


class _Absent:
    """An import hook that hides the optional libraries from the thread that made it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in ("sklearn", "pandas", "joblib", "dask") and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name, name=name)


@cache
def import_lightgbm() -> ModuleType:
    """A copy under another name, so that a feature file or a notebook that imports `lightgbm` gets the whole of it."""
    found = None if {"lightgbm", "sklearn"} & sys.modules.keys() else importlib.util.find_spec("lightgbm")
    spec = found and importlib.util.spec_from_file_location(_PRIVATE, found.origin)
    if not spec or not spec.loader:
        import lightgbm

        return lightgbm
    with _lock:
        if _PRIVATE not in sys.modules:
            sys.modules[_PRIVATE] = importlib.util.module_from_spec(spec)
            sys.meta_path.insert(0, hook := _Absent())
            try:
                spec.loader.exec_module(sys.modules[_PRIVATE])
            except BaseException:
                del sys.modules[_PRIVATE]
                raise
            finally:
                sys.meta_path.remove(hook)
    return sys.modules[_PRIVATE]
