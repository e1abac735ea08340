"""The record of runs: outputs/runs/NUMBER/ keeps each run's config, keys and headline files."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.engine.hashing import recall
from pipeline.engine.job import Outcome
from pipeline.engine.keys import Parts, changes, differences
from pipeline.errors import UserError
from pipeline.files import read_json, write_json

VERSION = 1
_RECORD = "record.json"


@dataclass(frozen=True)
class Record:
    """One earlier run."""

    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @cached_property
    def _saved(self) -> dict[str, Any]:
        saved = recall(self.folder / _RECORD)
        if saved.get("version") != VERSION:
            raise self.damaged()
        return saved

    def damaged(self) -> UserError:
        return UserError(f"{self.folder} is damaged, or was written by another version of chalkboost.")

    @property
    def finished(self) -> datetime:
        return datetime.fromisoformat(self._saved["finished"])

    @property
    def config(self) -> dict[str, Any]:
        """The run's stages.yaml, with overrides applied and defaults filled in."""
        return dict(self._saved["config"])

    @cached_property
    def parts(self) -> dict[str, Parts]:
        """What each task's cache key covered."""
        return dict(read_json(self.folder / "keys.json"))

    def file(self, task: str, name: str) -> Path | None:
        """The copy of a file that `task` lists in `Task.record`, if this run has it."""
        path = self.folder / "files" / task / name
        return path if path.is_file() else None

    def changes_since(self, earlier: "Record") -> list[str]:
        """The settings, data files, code and libraries that differ, each as a phrase."""
        found = []
        for path, was, now in differences(earlier.config, self.config):
            name = path.removeprefix("stages.")
            if isinstance(was or now, dict) and None in (was, now):
                found.append(f"{name} {'added' if was is None else 'removed'}")
            else:
                found.append(f"{name}: {was} -> {now}")
        skipped: Parts = {"params": {}, "inputs": {}}
        for task, new in self.parts.items():
            if old := earlier.parts.get(task):
                shared = old["code"].keys() & new["code"].keys()
                pair = [parts | skipped | {"code": {n: parts["code"][n] for n in shared}} for parts in (old, new)]
                found += changes(*pair)
        return list(dict.fromkeys(found))


def records(outputs: Path) -> list[Record]:
    """Every recorded run, oldest first."""
    folders = [path.parent for path in (outputs / "runs").glob(f"*/{_RECORD}") if path.parent.name.isdecimal()]
    return sorted(map(Record, folders), key=lambda record: record.number)


def keep_record(
    outputs: Path, config: Mapping[str, Any], outcomes: Mapping[str, Outcome], parts: Mapping[str, Parts], whole: bool
) -> int:
    """Record a run unless it repeats the last, and return its number. The caller holds the outputs lock."""
    results = {name: f"{done.artifact.key} {done.artifact.digest}" for name, done in outcomes.items()}
    if earlier := records(outputs):
        last = recall(earlier[-1].folder / _RECORD).get("results", {})
        if results == last or (not whole and results.items() <= last.items()):
            return earlier[-1].number
    draft = outputs / "runs" / ".draft"
    shutil.rmtree(draft, ignore_errors=True)
    for name, outcome in outcomes.items():
        for file in outcome.artifact.files.keys() & outcome.task.record:
            copy = draft / "files" / name / file
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(outcome.artifact.folder / file, copy)
    finished = datetime.now().astimezone().isoformat(timespec="seconds")
    write_json(draft / "keys.json", parts)
    write_json(draft / _RECORD, {"version": VERSION, "finished": finished, "config": config, "results": results})
    number = 1 + max((int(path.name) for path in draft.parent.iterdir() if path.name.isdecimal()), default=0)
    draft.rename(draft.with_name(str(number)))
    return number
