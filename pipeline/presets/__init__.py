"""Starting points for stages.yaml. Each module here is one, with a `render(request)` that returns the file's text."""

import importlib
from typing import TYPE_CHECKING

from pipeline.registry import module_for

if TYPE_CHECKING:
    from pipeline.presets._survey import InitRequest


def render(request: "InitRequest") -> str:
    """The stages.yaml that the request's preset makes of its data."""
    return str(importlib.import_module(module_for(__name__, request.preset, "preset")).render(request))
