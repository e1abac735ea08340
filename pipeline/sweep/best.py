"""best.yaml: the starting config with the best trial's settings."""

import io
import json
from copy import deepcopy
from pathlib import Path

from ruamel.yaml import YAML

from pipeline.config.layout import BLOCKS, Layout
from pipeline.config.overrides import Override, full_path
from pipeline.engine.hashing import digest
from pipeline.engine.publish import set_aside
from pipeline.files import replacing
from pipeline.planning.loading import load
from pipeline.sweep.subject import Point, Subject

_MARK = "# Written by `chalkboost sweep`. If you edit it, the next sweep keeps your copy under another name. "


def best_path(config: Path) -> Path:
    """Beside the config, so that relative paths, features/ and the cache are the same for both."""
    return config.with_name("best-tuned.yaml" if config.name.lower() == "best.yaml" else "best.yaml")


def write_best(subject: Subject, point: Point) -> list[str]:
    """Write the file, and return notes for the user."""
    path, body = best_path(subject.path), _render(subject, point)
    notes = []
    if path.exists():
        mark, _, earlier = path.read_text(encoding="utf-8", errors="replace").partition("\n")
        if mark != _mark(earlier):
            notes.append(set_aside(path))
    with replacing(path) as aside:
        aside.write_text(f"{_mark(body)}\n{body}", encoding="utf-8")
    return notes


def _mark(body: str) -> str:
    return f"{_MARK}{digest(body)[:8]}"


def _render(subject: Subject, point: Point) -> str:
    loaded = load(subject.path, subject.changes(point), text=subject.text)
    data = deepcopy(loaded.document.data)
    for keys in [*map(full_path, point), *(Override.parse(text).keys for text in subject.overrides)]:
        # A setting that was changed in part is written whole, because a part would displace the defaults beside it.
        depth = 1 if keys[0] in BLOCKS else 2
        if len(keys) > depth + 1:
            block = loaded.config[keys[0]] if depth == 1 else loaded.config.get(keys[0], {}).get(keys[1], {})
            if keys[depth] in block:
                Override(keys[: depth + 1], block[keys[depth]], "").apply(data)
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output, yaml.width = False, 120  # type: ignore[assignment]
    yaml.dump({key: data[key] for key in Layout.model_fields if key in data}, text)
    changed = [f"# {path}: {json.dumps(value)}\n" for path, value in sorted(point.items())]
    return "".join(changed or ["# No trial beat the starting config.\n"]) + text.getvalue()
