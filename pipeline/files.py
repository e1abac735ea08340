"""Writing files so that a reader, or a crash, never sees half of one."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write beside `path`. It replaces `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield aside
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as aside:
        aside.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_zip(path: Path, text: str) -> None:
    """A zip that holds `text` as a CSV file of the same name. It carries no date, so equal text gives equal bytes."""
    import zipfile

    member = zipfile.ZipInfo(path.with_suffix(".csv").name)
    member.external_attr = 0o644 << 16
    with replacing(path) as aside, zipfile.ZipFile(aside, "w") as archive:
        archive.writestr(member, text, zipfile.ZIP_DEFLATED, compresslevel=1)
