"""A YAML file as plain values, with the line that each came from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from pipeline.config.text import decode
from pipeline.errors import UserError

Keys: TypeAlias = tuple[str | int, ...]

MAX_BYTES = 256_000
MAX_DEPTH = 32
MAX_VALUES = 100_000

_TYPED = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_TEXT = {f"tag:yaml.org,2002:{name}" for name in ("str", "timestamp", "value")}
# Text copied from a web page often has no-break spaces, which YAML would take for part of a name or a value.
_PASTED_SPACES = re.compile(r"^[ \xa0]+|(?<=[:,-])\xa0+", re.MULTILINE)
_HINTS = {
    "'`'": "Remove the Markdown fence around the settings.",
    "'\\t'": "Indent with spaces, not tabs.",
    "escape": "Write a Windows path in single quotes, or with forward slashes.",
    "mapping values": "Check the indentation, and put quotes around a value that holds ': '.",
}


@dataclass
class Document:
    """`data` has its mappings sorted, so that the order of keys in the file decides nothing."""

    name: str
    data: Any = None
    lines: dict[Keys, int] = field(default_factory=dict)
    overridden: dict[Keys, str] = field(default_factory=dict)

    def locate(self, keys: Sequence[str | int]) -> str:
        """`file:line` for `keys` or the nearest parent that has a line, or the override that set them."""
        path = tuple(keys)
        for size in range(len(path), 0, -1):
            if path[:size] in self.overridden:
                return self.overridden[path[:size]]
        if path not in self.lines:
            for changed, origin in self.overridden.items():
                if changed[: len(path)] == path:
                    return origin
        while path and path not in self.lines:
            path = path[:-1]
        return f"{self.name}:{self.lines.get(path, 1)}"

    def error(self, message: str, *keys: str | int) -> UserError:
        return UserError(f"{self.locate(keys)}: {message}")


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UserError(f"There is no config file at {path}. `chalkboost init` writes one.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES // 1000} kB, the limit for a config. Is it the right file?")
    return decode(path.read_bytes())


def read_document(path: Path) -> Document:
    return parse(read_text(path), str(path))


def parse(text: str, name: str) -> Document:
    """Read YAML 1.2, in which `no` is text and `1e-3` is a number. Dates stay text."""
    document = Document(name)
    text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
    try:
        _check_depth(text, name)
        yaml = YAML(typ="safe", pure=True)
        if (node := yaml.compose(text)) is not None:
            document.data = _Builder(document, yaml).value(node, ())
    except MarkedYAMLError as error:
        problem = " ".join(filter(None, [error.context, error.problem]))
        opened = error.context_mark and any(word in problem for word in ("flow", "quoted", "simple key"))
        mark = error.context_mark if opened else error.problem_mark
        hint = "".join(f" {hint}" for sign, hint in _HINTS.items() if sign in problem)
        raise UserError(f"{name}:{mark.line + 1}: This is not valid YAML: {problem}.{hint}") from None
    except YAMLError as error:
        raise UserError(f"{name}: This is not valid YAML: {str(error).splitlines()[0]}.") from None
    return document


def _check_depth(text: str, name: str) -> None:
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(text):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise UserError(f"{name}:{event.start_mark.line + 1}: Values are nested more than {MAX_DEPTH} deep.")


@dataclass
class _Builder:
    """Turns nodes into values. Aliases are expanded into copies, so they count towards the limits."""

    document: Document
    yaml: YAML
    count: int = 0

    def value(self, node: Node, keys: Keys) -> Any:
        self._count(node, len(keys))
        self.document.lines.setdefault(keys, node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            return [self.value(item, (*keys, index)) for index, item in enumerate(node.value)]
        if isinstance(node, MappingNode):
            pairs = sorted(self._pairs(node, len(keys)).items())
            self.document.lines.update({(*keys, name): key.start_mark.line + 1 for name, (key, _) in pairs})
            return {name: self.value(item, (*keys, name)) for name, (_, item) in pairs}
        if node.tag in _TEXT:
            return node.value
        try:
            if node.tag in _TYPED:
                return self.yaml.constructor.construct_object(node)
        except (ValueError, KeyError, IndexError):
            pass
        raise self._error(node, f"'{node.value[:40]}' cannot be read as {node.tag}. Put it in quotes if it is text.")

    def _pairs(self, node: Node, depth: int) -> dict[str, tuple[Node, Node]]:
        self._count(node, depth)
        if not isinstance(node, MappingNode):
            raise self._error(node, "Only `name: value` blocks can be merged with `<<`.")
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, item in node.value:
            self._count(key, depth)
            if not isinstance(key.value, str):
                raise self._error(key, "A name must be plain text.")
            if key.tag == "tag:yaml.org,2002:merge":
                for source in item.value if isinstance(item, SequenceNode) else [item]:
                    merged = self._pairs(source, depth + 1) | merged
            elif key.value in own:
                raise self._error(key, f"'{key.value}' is already set on line {own[key.value][0].start_mark.line + 1}.")
            else:
                own[key.value] = key, item
        return merged | own

    def _count(self, node: Node, depth: int) -> None:
        self.count += 1
        if self.count > MAX_VALUES or depth > MAX_DEPTH:
            raise self._error(node, f"The file expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels.")

    def _error(self, node: Node, message: str) -> UserError:
        return UserError(f"{self.document.name}:{node.start_mark.line + 1}: {message}")
