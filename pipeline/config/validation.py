"""Checking a block against its typed settings, with errors that give the line and the nearest valid name."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from pipeline.config.document import Document, Keys
from pipeline.errors import UserError, nearest

M = TypeVar("M", bound=BaseModel)

_MAX_SHOWN = 10


def validate(model: type[M], value: object, document: Document, at: Keys, also: Iterable[str] = ()) -> M:
    """Check `value`, found at `at` in `document`. `also` names other keys that are allowed beside the model's."""
    try:
        return model.model_validate(value)
    except UserError as error:
        raise document.error(str(error), *at) from None
    except ValidationError as error:
        found: dict[Keys, str] = {}
        for detail in sorted(error.errors(), key=lambda detail: detail["type"] not in _TELLING):
            keys, message = _describe(detail, model, value, list(also))
            path = _quoted_key(document, (*at, *keys), message) if detail["type"] == "value_error" else (*at, *keys)
            # Each alternative of a union fails in its own way, and the one that got furthest says most.
            if not any(other[: len(path)] == path for other in found):
                name = ".".join(map(str, (*at, *keys))).removeprefix("stages.")
                found[path] = f"{document.locate(path)}: {name + ': ' if name else ''}{message}"
        raise UserError("\n".join(list(found.values())[:_MAX_SHOWN])) from None


_TELLING = ("extra_forbidden", "value_error", "literal_error")


def _describe(detail: ErrorDetails, model: type[BaseModel], value: object, also: list[str]) -> tuple[Keys, str]:
    where, given = detail["loc"], detail["input"]
    keys = _present(value, where)
    match detail["type"]:
        case "extra_forbidden":
            valid = _names(model, where[:-1]) + (also if len(where) == 1 else [])
            hint = nearest(str(where[-1]), valid) if valid else "There are no settings here."
            return keys if keys[-1:] == where[-1:] else (*keys, where[-1]), f"Unknown setting '{where[-1]}'. {hint}"
        case "missing":
            return (*keys, where[-1]), "This setting is required."
        case "literal_error" if isinstance(given, str) and (choices := re.findall("'(.*?)'", detail["msg"])):
            return keys, f"'{given}' is not allowed. {nearest(given.lower(), choices)}"
        case "value_error" | "assertion_error":
            return keys, detail["msg"].partition(", ")[2]
        case "model_type" | "dict_type":
            return keys, f"Expected `name: value` settings, not {given!r:.60}."
    return keys, f"{detail['msg']}, not {given!r:.60}."


def _present(value: Any, where: Sequence[str | int]) -> Keys:
    """The steps of `where` that are in the file. pydantic adds others, such as the names of a union's members."""
    keys: list[str | int] = []
    for key in where:
        in_list = isinstance(value, list) and isinstance(key, int) and key < len(value)
        if in_list or (isinstance(value, dict) and key in value):
            keys.append(key)
            value = value[key]
    return tuple(keys)


def _names(model: type[BaseModel], where: Sequence[str | int]) -> list[str]:
    models = [model]
    for key in where:
        if fields := [each.model_fields[key] for each in models if isinstance(key, str) and key in each.model_fields]:
            models = [inner for field in fields for inner in _models(field.annotation)]
    return [field.alias or name for each in models for name, field in each.model_fields.items()]


def _models(annotation: object) -> list[type[BaseModel]]:
    if arguments := get_args(annotation):
        return [model for argument in arguments for model in _models(argument)]
    return [annotation] if isinstance(annotation, type) and issubclass(annotation, BaseModel) else []


def _quoted_key(document: Document, path: Keys, message: str) -> Keys:
    """A validator sees a whole block. If its message quotes a key in that block, point at that key."""
    quoted = re.findall("'(.*?)'", message)[:1]
    inside = [keys for keys in [*document.overridden, *document.lines] if keys[: len(path)] == path]
    return next((keys for keys in inside if list(keys[-1:]) == quoted), path)
