"""From a YAML file and its overrides to a validated project."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pipeline.config.document import Document, Keys, parse, read_document
from pipeline.config.layout import BLOCKS, Entry, Layout, read_layout
from pipeline.config.overrides import Override, full_path
from pipeline.config.params import Settings
from pipeline.config.project import Project, Stage
from pipeline.config.validation import validate
from pipeline.engine.resources import limit_threads, thread_budget
from pipeline.errors import UserError, nearest
from pipeline.planning.kinds import Kinds


@dataclass(frozen=True)
class Loaded:
    """A project, with the file it came from. `document` has the overrides applied, and `config` the defaults too."""

    project: Project
    document: Document
    layout: Layout
    config: dict[str, Any]
    notes: list[str]


def load(
    path: Path,
    overrides: Iterable[str | Override] = (),
    watch: Callable[[Path], None] = lambda path: None,
    text: str | None = None,
    home: Path | None = None,
) -> Loaded:
    """Read and check the whole config. This imports the kinds in use, but does none of their work.

    `text` stands in for the file's content, and `home` for its folder as the one that holds features/.
    """
    document, root = read_document(path) if text is None else parse(text, str(path)), path.resolve().parent
    if not isinstance(document.data, dict):
        raise document.error("Expected `name: value` settings, starting with `version: 1`.")
    nested = _apply_outer(document, [Override.parse(each) if isinstance(each, str) else each for each in overrides])
    layout = read_layout(document)
    limit_threads(thread_budget(layout.threads))
    kinds = Kinds(home or root)
    entries = _entries(document, kinds)
    enabled = {name: entry for name, entry in sorted(entries.items()) if entry.enabled}
    _check_needs(document, enabled, entries)
    stages = {name: _stage(document, name, entry, kinds, nested) for name, entry in enabled.items()}
    _check_sweep(document, layout, entries, stages)
    used = {stage.kind: kinds.load(stage.kind) for stage in stages.values()}
    project = Project(root, layout.protocol, layout.demographics, stages, used, watch)
    replacing = [file for name, file in kinds.files.items() if file.replaces and name in used]
    notes = [f"{file.path} replaces the built-in family '{file.name}'." for file in replacing]
    return Loaded(project, document, layout, _resolved(layout, entries, stages), notes)


def keys_of(stage: str) -> Keys:
    """Where a stage is in the file."""
    return (stage,) if stage in BLOCKS else ("stages", stage)


def _apply_outer(document: Document, overrides: list[Override]) -> list[Override]:
    """Apply the overrides that need no knowledge of a stage's kind, and return those that reach inside a setting."""
    nested: list[Override] = []
    for override in overrides:
        depth = 1 if override.keys[0] in BLOCKS else 2
        if len(override.keys) > depth + 1:
            nested.append(override)
            block = document.data
            for key in override.keys[:depth]:
                if isinstance(block, dict):
                    block[key] = block.get(key) or {}
                    block = block[key]
            if override.keys[depth] not in Entry.model_fields and override.keys[0] in (*BLOCKS, "stages"):
                document.overridden[override.keys] = override.origin
                continue
        nested = [each for each in nested if each.keys[: len(override.keys)] != override.keys]
        document.overridden[override.apply(document.data)] = override.origin
    return nested


def _block(document: Document, name: str) -> dict[str, Any]:
    return dict((document.data if name in BLOCKS else document.data.get("stages") or {}).get(name) or {})


def _entries(document: Document, kinds: Kinds) -> dict[str, Entry]:
    """Every stage's kind, needs and switch: those in the file, then the user's feature files that it does not name."""
    listed = list(document.data.get("stages") or {})
    for name in listed:
        if name in BLOCKS:
            raise document.error(
                f"`{name}:` belongs at the top level of the file, not under `stages:`.", "stages", name
            )
        if not re.fullmatch(r"\w[\w-]*", name):
            raise document.error(f"The stage name '{name}' may hold only letters, digits, _ and -.", "stages", name)
    entries = {}
    for name in [*(block for block in BLOCKS if block in document.data), *listed]:
        common = {key: value for key, value in _block(document, name).items() if key in Entry.model_fields}
        entry = validate(Entry, {**common, "kind": common.get("kind") or name}, document, keys_of(name))
        if entry.kind not in kinds.names and entry.enabled:
            hint = nearest(str(entry.kind), kinds.names if "kind" in common else {*kinds.names, *listed} - {name})
            at = (*keys_of(name), "kind") if "kind" in common else keys_of(name)
            raise document.error(f"There is no stage kind or feature file '{entry.kind}'. {hint}", *at)
        if entry.kind not in kinds.names and keys_of(name) not in document.lines:
            raise document.error(f"There is no stage '{name}'. {nearest(name, {*listed} - {name})}", *keys_of(name))
        entries[name] = entry
    if "split" in entries and entries["split"].enabled:
        named = {entry.kind for entry in entries.values()}
        for name, file in kinds.files.items():
            if file.builtin or name in named:
                continue
            if name in entries:
                raise document.error(f"This stage has the same name as {file.path}. Rename one.", *keys_of(name))
            entries[name] = Entry(kind=name)
    return entries


def _check_needs(document: Document, enabled: dict[str, Entry], entries: dict[str, Entry]) -> None:
    for name, entry in enabled.items():
        for index, need in enumerate(entry.needs):
            if need not in enabled:
                problem = "is disabled." if need in entries else f"is not a stage. {nearest(need, enabled)}"
                raise document.error(f"'{name}' needs '{need}', which {problem}", *keys_of(name), "needs", index)
    try:
        TopologicalSorter({name: entry.needs for name, entry in enabled.items()}).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        message = f"Stages need each other in a circle: {' -> '.join(circle)}."
        raise document.error(message, *keys_of(circle[0]), "needs") from None


def _check_sweep(document: Document, layout: Layout, entries: dict[str, Entry], stages: dict[str, Stage[Any]]) -> None:
    for path in layout.sweep or {}:
        keys = full_path(path)
        name, *inside = keys[keys[0] == "stages" :] or [""]
        if name not in entries or not inside:
            hint = nearest(name, entries) if inside else "Write it as stage.setting."
            raise document.error(f"'{path}' is not a setting of any stage. {hint}", "sweep", path)
        if name in stages and inside[0] not in (valid := [*_dump(stages[name].params), *Entry.model_fields]):
            raise document.error(f"'{name}' has no setting '{inside[0]}'. {nearest(inside[0], valid)}", "sweep", path)


def _stage(document: Document, name: str, entry: Entry, kinds: Kinds, nested: list[Override]) -> Stage[Any]:
    at, kind = keys_of(name), entry.kind or name
    model = kinds.load(kind).Params
    values = {key: value for key, value in _block(document, name).items() if key not in Entry.model_fields}
    if mine := [override for override in nested if override.keys[: len(at)] == at]:
        with suppress(ValueError, UserError):  # reported below, if the overrides do not mend it
            values |= _expanded(model, values, [override.keys[len(at) :] for override in mine])
        for override in mine:
            document.overridden[override.apply(values, skip=len(at))] = override.origin
        (document.data if name in BLOCKS else document.data["stages"])[name].update(values)

    def locate(keys: Sequence[str | int]) -> str:
        implicit = at not in document.lines and kind in kinds.files and not values
        return f"{kinds.files[kind].path}:1" if implicit else document.locate((*at, *keys))

    return Stage(name, kind, validate(model, values, document, at, also=Entry.model_fields), entry.needs, locate)


def _expanded(model: type[Settings], values: dict[str, Any], paths: list[tuple[str, ...]]) -> dict[str, Any]:
    """The settings that `paths` lead into, written out where the file has a default or a short form such as a list.

    Defaults two levels down stay unwritten if that means the same, so that a path can set one by its alias.
    """
    full = _dump(model.model_validate(values))
    expanded = {key: full[key] for key in {path[0] for path in paths} & full.keys()}
    for key, whole in expanded.items():
        if isinstance(whole, dict) and all(len(path) <= 3 for path in paths):
            brief: dict[str, Any] = {name: {} if isinstance(value, dict) else value for name, value in whole.items()}
            brief |= values[key] if isinstance(values.get(key), dict) else {}
            with suppress(ValueError):
                if _dump(model.model_validate(values | {key: brief})) == full:
                    expanded[key] = brief
    return expanded


def _dump(params: Settings) -> dict[str, Any]:
    return params.model_dump(mode="json", by_alias=True)


def _resolved(layout: Layout, entries: dict[str, Entry], stages: dict[str, Stage[Any]]) -> dict[str, Any]:
    config = layout.model_dump(include={"version", "protocol", "demographics"})
    blocks = {}
    for name, entry in sorted(entries.items()):
        common = entry.model_dump(mode="json", exclude_defaults=True, exclude={"kind"} if name in BLOCKS else None)
        blocks[name] = common | (_dump(stages[name].params) if name in stages else {})
    return config | {name: blocks.pop(name) for name in BLOCKS if name in blocks} | {"stages": blocks}
