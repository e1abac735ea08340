"""Copying results from the cache to outputs/, without ever losing a file that is the user's own."""

import glob
import itertools
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.engine.hashing import file_digest, recall, stamp
from pipeline.engine.job import Outcome
from pipeline.files import replacing, write_json

LEDGER = ".published.json"


def publish(outputs: Path, outcomes: Collection[Outcome], untouched: Collection[str] = ()) -> list[str]:
    """Bring `outputs` in line with `outcomes`, and return notes for the user. The caller holds the outputs lock.

    A ledger lists what was published. Files in it that no task makes any more are removed, except those of the
    `untouched` tasks. Every copy is made before any is put in place, so a full disk leaves the earlier results whole.
    """
    before = recall(outputs / LEDGER)
    wanted = {target: (task, source, content) for target, task, source, content in _wanted(outcomes)}
    present = {target: _content(outputs / target, before.get(target, {})) for target in {*before, *wanted}}
    ours = {target for target, entry in before.items() if present[target] in entry["digests"]}
    changed = [target for target, (_, _, content) in wanted.items() if present[target] != content]
    notes = []
    if changed:
        with ExitStack() as moves:
            for target in changed:
                for abandoned in (outputs / target).parent.glob(f".{'[0-9a-f]' * 8}.{glob.escape(Path(target).name)}"):
                    abandoned.unlink()
                shutil.copyfile(wanted[target][1], moves.enter_context(replacing(outputs / target)))
            notes = [set_aside(outputs / target) for target in changed if present[target] and target not in ours]
            # After a kill among the moves, the old and the new content must both count as ours.
            either = {t: {"task": wanted[t][0], "digests": [wanted[t][2], present[t]]} for t in changed}
            write_json(outputs / LEDGER, before | either)
    after = {target: entry for target, entry in before.items() if entry["task"] in untouched}
    for target, (task, _, content) in wanted.items():
        after[target] = {"task": task, "digests": [content], "stamp": stamp(outputs / target)}
    for target in ours - after.keys():
        _remove(outputs, target)
    if after != before:
        write_json(outputs / LEDGER, after)
    return notes


def published(outcomes: Iterable[Outcome]) -> list[str]:
    """The files and folders under outputs/ that `outcomes` fill."""
    return sorted(
        target
        for outcome in outcomes
        for inside, target in outcome.task.publish.items()
        if (outcome.artifact.folder / inside).exists()
    )


def _wanted(outcomes: Iterable[Outcome]) -> Iterator[tuple[str, str, Path, str]]:
    for outcome in outcomes:
        for inside, target in outcome.task.publish.items():
            for name, content in outcome.artifact.files.items():
                if PurePosixPath(name).is_relative_to(inside):
                    place = PurePosixPath(target) / PurePosixPath(name).relative_to(inside)
                    yield str(place), outcome.task.name, outcome.artifact.folder / name, content


def _content(path: Path, entry: dict[str, Any]) -> str | None:
    if not path.exists():
        return None
    if path.is_dir():
        return "folder"
    return str(entry["digests"][0]) if entry.get("stamp") == stamp(path) else file_digest(path)


def set_aside(path: Path) -> str:
    """Move a user's file out of the way, and say so."""
    names = (path.with_name(f"{path.stem}.kept-{number}{path.suffix}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    return f"{path} was not as chalkboost left it, so it is kept as {kept.name}."


def _remove(outputs: Path, target: str) -> None:
    (outputs / target).unlink(missing_ok=True)
    for folder in PurePosixPath(target).parents[:-1]:
        with suppress(OSError):  # not empty
            (outputs / folder).rmdir()
