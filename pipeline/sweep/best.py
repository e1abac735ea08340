"""best.yaml: the starting config with the best trial's settings."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML

from pipeline.config.layout import Layout
from pipeline.engine.hashing import digest
from pipeline.engine.publish import set_aside
from pipeline.files import replacing
from pipeline.planning.loading import load
from pipeline.sweep.features import added_keys
from pipeline.sweep.subject import Point, Subject

_MARK = "# Written by `chalkboost sweep`. If you edit it, the next sweep keeps your copy under another name. "


def best_path(config: Path) -> Path:
    """Beside the config, so that relative paths, features/ and the cache are the same for both."""
    return config.with_name("best-tuned.yaml" if config.name.lower() == "best.yaml" else "best.yaml")


def write_best(subject: Subject, point: Point, remarks: Sequence[str] = ()) -> list[str]:
    """Write the file, with `remarks` at its top, and return notes for the user."""
    path, body = best_path(subject.path), "".join(f"# {remark}\n" for remark in remarks) + _render(subject, point)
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
    data = load(subject.path, subject.changes(point), text=subject.text).document.data
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output, yaml.width = False, 120  # type: ignore[assignment]
    yaml.dump({key: data[key] for key in Layout.model_fields if key in data}, text)
    changed = [f"# {path}: {json.dumps(value)}\n" for path, value in sorted(point.items())]
    if added := added_keys(point):
        changed.insert(0, f"# Added features: encodings of {json.dumps(added)}\n")
    return "".join(changed or ["# No trial beat the starting config.\n"]) + text.getvalue()
