"""A JSON Schema for stages.yaml, and the reference tables that are made from it."""

import ast
import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.config.layout import BLOCKS, Entry, Layout
from pipeline.planning.kinds import Kinds

_TYPE_NAMES = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "mapping"}


def json_schema(root: Path) -> dict[str, Any]:
    """The schema of a config in `root`, the settings of its own feature files included."""
    kinds = Kinds(root)
    described = {name: _describe(kinds, name) for name in kinds.names}
    schema = Layout.model_json_schema()
    definitions = schema.pop("$defs")
    common = Entry.model_json_schema()["properties"]
    for name, block in described.items():
        definitions |= {f"{name}.{inner}": value for inner, value in block.pop("$defs", {}).items()}
        definitions[name] = block | {"type": ["object", "null"], "properties": common | block.get("properties", {})}
    names = [name for name in described if name not in BLOCKS]
    definitions["any-stage"] = {
        "type": ["object", "null"],
        "properties": common | {"kind": common["kind"] | {"examples": names}},
        "allOf": [{"if": _has_kind({"const": name}), "then": _reference(name)} for name in names],
    }
    by_name = {name: {"if": _has_kind({}), "then": _reference("any-stage"), "else": _reference(name)} for name in names}
    stages: dict[str, Any] = {
        "type": ["object", "null"],
        "properties": by_name,
        "additionalProperties": _reference("any-stage"),
    }
    for key, value in {"stages": stages, **{block: _reference(block) for block in BLOCKS}}.items():
        schema["properties"][key] = {"description": schema["properties"][key]["description"], **value}
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "chalkboost stages.yaml"}
    return head | schema | head | {"$defs": dict(sorted(definitions.items()))}


def _describe(kinds: Kinds, name: str) -> dict[str, Any]:
    schema = kinds.load(name).Params.model_json_schema(ref_template=f"#/$defs/{name}.{{model}}")
    source = kinds.files[name].path if name in kinds.files else Path(inspect.getfile(kinds.load(name).plan))
    summary = (ast.get_docstring(ast.parse(source.read_bytes())) or "").partition("\n\n")[0]
    return schema | {"title": name, "description": " ".join(summary.split())}


def _reference(name: str) -> dict[str, str]:
    return {"$ref": f"#/$defs/{name}"}


def _has_kind(condition: dict[str, str]) -> dict[str, Any]:
    return {"type": "object", "required": ["kind"], "properties": {"kind": condition}}


def reference_tables(schema: dict[str, Any]) -> str:
    """A Markdown page with a table of settings for each kind."""
    definitions = schema["$defs"]
    lines = [
        "# Stage settings",
        "",
        "`chalkboost schema --markdown` writes this page. Every stage also takes `kind`, `needs` and `enabled`:",
        "see [configuration](configuration.md).",
    ]
    for name in [*BLOCKS, *schema["properties"]["stages"]["properties"]]:
        lines += ["", f"## {name}", "", definitions[name]["description"]]
        if rows := list(_rows(definitions[name], definitions, "")):
            lines += ["", "| Setting | Takes | Default | Meaning |", "|---|---|---|---|", *rows]
    return "\n".join(lines)


def _rows(block: dict[str, Any], definitions: dict[str, Any], prefix: str) -> Iterator[str]:
    for name, field in block.get("properties", {}).items():
        if not prefix and name in Entry.model_fields:
            continue
        options = [_resolved(option, definitions) for option in field.get("anyOf", [field])]
        inner = next((option for option in options if option.get("properties")), None)
        default = "" if inner or field.get("default") is None else f"`{json.dumps(field['default'])}`"
        cells = [
            f"`{prefix}{name}`",
            _takes(field, definitions),
            "required" if name in block.get("required", ()) else default,
            " ".join(field.get("description", "").split()),
        ]
        yield f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |"
        if inner:
            yield from _rows(inner, definitions, f"{prefix}{name}.")


def _resolved(field: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    return dict(definitions[field["$ref"].rpartition("/")[2]]) if "$ref" in field else field


def _takes(field: dict[str, Any], definitions: dict[str, Any]) -> str:
    field = _resolved(field, definitions)
    if "anyOf" in field:
        kinds = (_takes(option, definitions) for option in field["anyOf"] if option.get("type") != "null")
        return " or ".join(dict.fromkeys(kinds))
    if choices := field.get("enum") or ([field["const"]] if "const" in field else []):
        return ", ".join(f"`{choice}`" for choice in choices)
    if field.get("type") == "array":
        return f"list of {_takes(field['items'], definitions)}" if field.get("items") else "list"
    return str(_TYPE_NAMES.get(field.get("type", ""), field.get("type", "anything")))
