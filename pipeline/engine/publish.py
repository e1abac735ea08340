"""Copying results from the cache to outputs/, without ever losing a file that is the user's own."""

import glob
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.engine.hashing import file_digest, recall, stamp
from pipeline.engine.job import Outcome
from pipeline.engine.versions import SERVED, Versions
from pipeline.files import is_stream, kept_name, replacing, write_json
from pipeline.folders import SEAL

LEDGER = ".published.json"


def publish(
    outputs: Path,
    outcomes: Collection[Outcome],
    untouched: Collection[str] = (),
    origin: str = "run",
    forced: Collection[str] = (),
    known: Callable[[Path], object] = file_digest,
) -> list[str]:
    """Bring `outputs` in line with `outcomes`, and return notes for the user. The caller holds the outputs lock.

    A ledger lists what was published. Files in it that no task makes any more are removed, except those of the
    `untouched` tasks. Every copy is made before any is put in place, so a full disk leaves the earlier results whole.
    The model is a version of its own, and is put in place as a whole.
    """
    ledger = recall(outputs / LEDGER)
    of_model = {target: entry for target, entry in ledger.items() if _in_model(target)}
    before = {target: entry for target, entry in ledger.items() if target not in of_model}
    wanted = {target: (task, source, content) for target, task, source, content in _wanted(outcomes)}
    present = {target: _content(outputs / target, before.get(target, {})) for target in {*before, *wanted}}
    ours = {target for target, entry in before.items() if present[target] and present[target] in entry["digests"]}
    changed = [target for target, (_, _, content) in wanted.items() if present[target] != content]
    after = {target: entry for target, entry in ledger.items() if entry["task"] in untouched}
    notes = [set_aside(outputs / target) for target in changed if present[target] == "folder"]
    with ExitStack() as moves:
        for target in changed:
            for abandoned in (outputs / target).parent.glob(f".{'[0-9a-f]' * 8}.{glob.escape(Path(target).name)}"):
                abandoned.unlink()
            shutil.copyfile(wanted[target][1], moves.enter_context(replacing(outputs / target)))
        if model := next((each for each in outcomes if SERVED in each.task.publish.values()), None):
            notes += _publish_model(outputs, model, origin, model.task.name in forced, known)
            after[SERVED] = {"task": model.task.name, "digests": []}
        elif of_model and not any(map(_in_model, after)):
            notes += versions_of(outputs).withdraw()
        foreign = [target for target in changed if present[target] not in (None, "folder") and target not in ours]
        notes += [set_aside(outputs / target) for target in foreign]
        if changed:
            # After a kill among the moves, the old and the new content must both count as ours.
            either = {t: {"task": wanted[t][0], "digests": [wanted[t][2], present[t]]} for t in changed}
            write_json(outputs / LEDGER, ledger | either)
    for target, (task, _, content) in wanted.items():
        after[target] = {"task": task, "digests": [content], "stamp": stamp(outputs / target)}
    for target in ours - after.keys():
        _remove(outputs, target)
    if after != ledger or changed:
        write_json(outputs / LEDGER, after)
    return notes


def versions_of(outputs: Path) -> Versions:
    """Release 0.1.0 listed the model's files in the ledger."""
    listed = {name: entry for name, entry in recall(outputs / LEDGER).items() if name.startswith(f"{SERVED}/")}
    return Versions(outputs, {name.partition("/")[2]: entry["digests"][0] for name, entry in listed.items()})


def _in_model(target: str) -> bool:
    return target.partition("/")[0] == SERVED


def _publish_model(
    outputs: Path, model: Outcome, origin: str, forced: bool, known: Callable[[Path], object]
) -> list[str]:
    inside = next(inside for inside, target in model.task.publish.items() if target == SERVED)
    files = {str(name): content for name, content in _below(model, inside) if str(name) != SEAL}
    notes = [set_aside(outputs / SERVED)] if (outputs / SERVED).is_file() else []
    return notes + versions_of(outputs).publish(model.artifact.folder / inside, files, origin, forced, known)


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
            for name, content in _below(outcome, inside) if target != SERVED else ():
                yield str(target / name), outcome.task.name, outcome.artifact.folder / inside / name, content


def _below(outcome: Outcome, inside: str) -> Iterator[tuple[PurePosixPath, str]]:
    for name, content in outcome.artifact.files.items():
        if PurePosixPath(name).is_relative_to(inside):
            yield PurePosixPath(name).relative_to(inside), content


def _content(path: Path, entry: dict[str, Any]) -> str | None:
    if not path.exists() or is_stream(path):
        return None
    if path.is_dir():
        return "folder"
    return str(entry["digests"][0]) if entry.get("stamp") == stamp(path) else file_digest(path)


def set_aside(path: Path) -> str:
    """Move a user's file out of the way, and say so. A link stays, and what it leads to is moved."""
    path = path.resolve() if path.is_symlink() and path.is_file() else path
    kept = path.rename(kept_name(path))
    return f"{path} was not as chalkboost left it, so it is kept as {kept.name}."


def _remove(outputs: Path, target: str) -> None:
    (outputs / target).unlink(missing_ok=True)
    for folder in PurePosixPath(target).parents[:-1]:
        with suppress(OSError):  # not empty
            (outputs / folder).rmdir()
