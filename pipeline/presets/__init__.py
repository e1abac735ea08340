"""Starting points for stages.yaml. Each module here is one, with a `render(request)` that returns the file's text."""

import importlib
from typing import TYPE_CHECKING

from pipeline.errors import UserError
from pipeline.registry import module_for

if TYPE_CHECKING:
    from pipeline.presets._survey import InitRequest, Survey


def render(request: "InitRequest") -> str:
    """The stages.yaml that the request's preset makes of its data."""
    return str(importlib.import_module(module_for(__name__, request.preset, "preset")).render(request))


def for_survey(preset: str, survey: "Survey") -> str:
    """The same for data that is already read. Only presets that train a model can do this."""
    module = importlib.import_module(module_for(__name__, preset, "preset"))
    if not hasattr(module, "for_survey"):
        raise UserError(f"The preset '{preset}' trains no model. Use `chalkboost init --preset {preset}`.")
    return str(module.for_survey(survey))
