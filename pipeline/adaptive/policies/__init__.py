"""One policy a file, found by listing this folder. `most_informative.py` holds the class `MostInformative`."""

import importlib
from typing import cast

from pipeline.adaptive.policy import Policy
from pipeline.registry import module_for


def load_policy(name: str) -> type[Policy]:
    module = importlib.import_module(module_for(__name__, name, "adaptive testing policy"))
    return cast("type[Policy]", getattr(module, name.title().replace("_", "")))
