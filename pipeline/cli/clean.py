"""`chalkboost clean`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from pydantic import ByteSize, TypeAdapter, ValidationError
from rich.filesize import decimal

from pipeline.cli._options import Flag, Overrides
from pipeline.engine.progress import plain_console
from pipeline.engine.pruning import Entry
from pipeline.errors import UserError
from pipeline.planning.cleaning import clean, clean_models
from pipeline.planning.display import show_table
from pipeline.planning.plan import Workspace


def main(
    config: Path = Path("stages.yaml"),
    /,
    *,
    max_size: str = "0",
    keep_models: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 2,
    dry_run: Flag = False,
    overrides: Overrides = (),
) -> None:
    """Free disk space by deleting old models, and cached work that neither the config nor a live run or sweep needs.

    Args:
        config: The YAML file. Only outputs/cache/ and outputs/models/ beside it are touched.
        max_size: Stop when the cache is this small, such as 5GB. The least recently used work goes first.
        keep_models: How many of the latest models to keep. The one that is served always stays.
        dry_run: Show what would be freed, and delete nothing.
    """
    try:
        limit = TypeAdapter(ByteSize).validate_python(max_size)
    except ValidationError:
        raise UserError(f"--max-size takes a size such as 500MB or 5GB, not '{max_size}'.") from None
    pruned, console = clean(Workspace(config), overrides, limit, dry_run=dry_run), plain_console()
    stages: dict[str, list[Entry]] = {}
    for entry in sorted(pruned.removed, key=lambda entry: entry.stage):
        stages.setdefault(entry.stage, []).append(entry)
    if stages:
        show_table(
            console, [{"stage": name, "entries": len(gone), "size": _size(gone)} for name, gone in stages.items()]
        )
    freed, left, needed = _size(pruned.removed), _size(pruned.spared + pruned.needed), _size(pruned.needed)
    verb = "Would free" if dry_run else "Freed"
    console.print(f"{verb} {freed}, leaving {left}. The config and live runs need {needed}.")
    if models := clean_models(Workspace(config), keep_models, dry_run=dry_run):
        console.print(
            f"{verb} {decimal(sum(models.values()))} more, from model versions {', '.join(map(str, models))}."
        )


def _size(entries: list[Entry]) -> str:
    return decimal(sum(entry.size for entry in entries))
