"""The base of every typed parameter block."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Parameters set in stages.yaml. Unknown names are errors, and a field's docstring documents it."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)
