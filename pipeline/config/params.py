"""The base of every typed parameter block, and the short forms that blocks share."""

import ast
import inspect
import textwrap
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from pipeline.errors import nearest


def _describe(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Add the fields' docstrings. `use_attribute_docstrings` would read the source at every start."""
    for owner in model.__mro__[: model.__mro__.index(Settings)]:
        with suppress(OSError, TypeError):  # made at run time
            definition = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
            for pair in pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        field = model.model_fields.get(name)
                        described = schema["properties"].get(field and (field.alias or name), {})
                        described.setdefault("description", inspect.cleandoc(text))


class Settings(BaseModel):
    """Parameters set in stages.yaml. Unknown names are errors, and a field's docstring documents it."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, json_schema_extra=_describe)


def as_list(value: object) -> object:
    """One name may stand for a list of it."""
    return [value] if isinstance(value, str) else value or []


def by_name(value: object) -> object:
    """A list of names may stand for a mapping from each to no settings."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        value = dict.fromkeys(value)
    return {name: settings or {} for name, settings in value.items()} if isinstance(value, dict) else value


NamesOrSettings: TypeAlias = list[str] | dict[str, dict[str, Any] | None]
ByName: TypeAlias = Annotated[
    dict[str, dict[str, Any]], BeforeValidator(by_name, json_schema_input_type=NamesOrSettings)
]


def first_fault(error: ValidationError, model: type[BaseModel] | None = None) -> str:
    """The first thing that was refused, as a sentence. Given the `model`, an unknown name gets a suggestion."""
    fault = error.errors()[0]
    place = ".".join(str(key) for key in fault["loc"] if key != "[key]")
    if model and fault["type"] == "extra_forbidden":
        hint = nearest(place, model.model_fields) if model.model_fields else "It takes none."
        return f"There is no parameter '{place}'. {hint}"
    message = fault["msg"].removeprefix("Value error, ")
    return (f"'{place}': " if place else "") + message + "." * (not message.endswith((".", "?")))
