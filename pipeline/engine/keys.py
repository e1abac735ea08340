"""What a cache key covers, and how to say in words why two keys differ."""

import json
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from pipeline.engine.hashing import FORMAT, Memo, digest
from pipeline.engine.task import Task
from pipeline.errors import UserError

Parts: TypeAlias = dict[str, Any]
"""All that a key covers. Its digest is the key."""


@dataclass(frozen=True)
class Code:
    """`parts` maps each file or library reached to its digest or version. `loose` fingerprints the plug-in files."""

    parts: Mapping[str, str]
    loose: Mapping[str, str | None]


def installed() -> str:
    """A digest that changes when the interpreter does, or when a distribution is installed, upgraded or removed."""
    folders = [Path(entry) for entry in sys.path if Path(entry).is_dir()]
    names = [str(child) for folder in folders for child in folder.glob("*-info")]
    return digest([sys.version, sys.prefix, __file__, sorted(set(names))])


def key_parts(task: Task, code: Code, inputs: Mapping[str, str | None], memo: Memo) -> Parts:
    """`inputs` gives the content digest of each input alias, or None where it is not known yet."""
    files = {alias: memo.fingerprint(path) for alias, path in task.files.items()}
    for alias, path in task.files.items():
        if not path.is_file():
            raise UserError(f"Stage '{task.stage}' reads its {alias} from {path}, and there is no such file.")
    return {
        "format": FORMAT,
        "function": task.function,
        "params": task.params,
        "inputs": dict(inputs),
        "files": files,
        "sources": {alias: path.name for alias, path in task.sources.items()},
        "code": code.parts,
    }


def changes(old: Parts, new: Parts) -> list[str]:
    """One phrase for each difference between two keys."""
    found = [f"{name}: {_show(was)} -> {_show(now)}" for name, was, now in differences(old["params"], new["params"])]
    found += [f"file '{name}' changed" for name, _, _ in differences(old["files"], new["files"])]
    for name, was, now in differences(old["code"], new["code"]):
        is_library = "." not in name and was and now
        found.append(f"{name} {was} -> {now}" if is_library else f"code changed in {name.removeprefix('./')}")
    before, after = old["inputs"], new["inputs"]
    altered = {name for name in before.keys() & after.keys() if after[name] and before[name] != after[name]}
    for verb, names in {"added": after.keys() - before, "removed": before.keys() - after, "changed": altered}.items():
        if names:
            found.append(f"input '{min(names)}'{f' and {len(names) - 1} more' if len(names) > 1 else ''} {verb}")
    return found


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """(dotted path, old value, new value) wherever two nested mappings differ. An absent value is None."""
    for name in sorted({*old, *new}):
        was, now = old.get(name), new.get(name)
        if was == now and (name in old) == (name in new):
            continue
        inner = [_by_name(was), _by_name(now)]
        if all(isinstance(value, Mapping) for value in inner) and (found := list(differences(*inner))):
            yield from ((f"{name}.{path}", a, b) for path, a, b in found)
        else:
            yield name, was, now


def _by_name(value: Any) -> Any:
    """A list of named blocks as a mapping, so that a change inside one can be told."""
    if value and isinstance(value, list) and all(isinstance(item, Mapping) and "name" in item for item in value):
        return {str(item["name"]): item for item in value}
    return value


def _show(value: object) -> str:
    text = "unset" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."
