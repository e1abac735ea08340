"""One policy a file, found by listing this folder. `most_informative.py` holds the class `MostInformative`."""

import importlib
import pkgutil
from typing import cast

from pipeline.adaptive.policy import Policy
from pipeline.errors import UserError, nearest


def load_policy(name: str) -> type[Policy]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    if name not in names:
        raise UserError(f"There is no adaptive testing policy '{name}'. {nearest(name, names)}")
    return cast("type[Policy]", getattr(importlib.import_module(f"{__name__}.{name}"), name.title().replace("_", "")))
