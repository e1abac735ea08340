"""Starting points for stages.yaml. Each module here is one, with a `render(request)` that returns the file's text."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from pipeline.errors import UserError, nearest

if TYPE_CHECKING:
    from pipeline.presets._survey import InitRequest


def names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def render(request: "InitRequest") -> str:
    """The stages.yaml that the request's preset makes of its data."""
    if request.preset not in names():
        raise UserError(f"There is no preset '{request.preset}'. {nearest(request.preset, names())}")
    return str(importlib.import_module(f"{__name__}.{request.preset}").render(request))
