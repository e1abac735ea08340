"""A project's models. outputs/models/NUMBER/ keeps the last few, and outputs/model/ is a copy of the one served."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from pipeline.engine.hashing import digest, recall
from pipeline.errors import UserError
from pipeline.files import keep_access, write_json
from pipeline.folders import SEAL, altered, contents, drafting, files_in, put_in_place, read_whole, seal

SERVED, KEPT = "model", "models"
_ABOUT, _STATE = "version.json", "served.json"


@dataclass(frozen=True)
class Version:
    """One kept model. Its folder never changes, and loads like any other."""

    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def about(self) -> dict[str, str]:
        """When it was `made`, and its `origin`, such as "run 3"."""
        return recall(self.folder / _ABOUT)

    @cached_property
    def files(self) -> dict[str, str]:
        return contents(self.folder)


@dataclass(frozen=True)
class Versions:
    """The caller of a method that writes holds the outputs lock. Those that serve a model return notes for the user.

    `older` gives the digests of a model that was published file by file, which tell the user's edits apart.
    """

    outputs: Path
    older: Mapping[str, str] | None = None

    def all(self) -> list[Version]:
        """Oldest first."""
        folders = [path for path in (self.outputs / KEPT).glob("*") if path.name.isdecimal() and path.is_dir()]
        return sorted(map(Version, folders), key=lambda version: version.number)

    def get(self, number: int) -> Version:
        kept = {version.number: version for version in self.all()}
        if number not in kept:
            choices = f"Choose from: {', '.join(map(str, kept))}." if kept else "`chalkboost run` makes one."
            raise UserError(f"There is no version {number} in {self.outputs / KEPT}. {choices}")
        return kept[number]

    def served(self) -> Version | None:
        """Known by its content, so that no kill can make the answer wrong. The state only chooses among equals."""
        files, hint = self._written(), recall(self._state).get("served")
        order = sorted(self.all(), key=lambda version: (version.number != hint, -version.number))
        return next((version for version in order if files and version.files == files), None)

    def publish(
        self, source: Path, files: Mapping[str, str], origin: str, forced: bool, known: Callable[[Path], object]
    ) -> list[str]:
        """Serve a run's model, unless the user has rolled back from that very one. `known` is a quick digest."""
        served, state = self.served(), recall(self._state)
        held = served and state.get("served") == served.number and state.get("left") == digest(files) and not forced
        if served and (served.files == files or held) and not altered(served.folder, served.files, known):
            notes = self._serve(served, state.get("left")) if altered(self._place, served.files, known) else []
            if served.files != files:
                notes.append(
                    f"The model stays rolled back to version {served.number}, since this run made no newer one. "
                    "The other results describe the run's own model, which `run CONFIG model --force` serves again."
                )
            return notes
        version = self._add(lambda draft: _copy(source, files, draft), origin)
        notes = self._serve(version, trained=digest(files))
        return [*notes, f"The model is version {version.number}. `chalkboost rollback` goes back."] if served else notes

    def install(self, write: Callable[[Path], None], origin: str) -> tuple[Version, list[str]]:
        """Serve the model that `write` puts in an empty folder. One equal to the newest is no new version."""
        version = self._add(write, origin)
        return version, self._serve(version)

    def roll_back(self, number: int | None) -> tuple[Version, list[str]]:
        """Serve version `number`, or else the one before the one served."""
        self._adopt()
        if number is None:
            served = self.served()
            if not (earlier := [each for each in self.all() if not served or each.number < served.number]):
                raise UserError(f"{self.outputs / KEPT} holds no earlier model to go back to.")
            number = earlier[-1].number
        version = self.get(number)
        return version, self._serve(version, left=recall(self._state).get("trained"))

    def withdraw(self) -> list[str]:
        """Serve no model. It is still among the versions."""
        self._adopt()
        with drafting(self._place) as draft:
            notes = put_in_place(draft, self._place, self._written())
        with suppress(OSError):  # it holds the user's files
            self._place.rmdir()
        return notes

    def surplus(self, keep: int) -> list[Version]:
        """All but the newest `keep`, the one served, and any in which the user has added or changed a file."""
        if not (old := self.all()[:-keep]):
            return []
        served = self.served()
        return [
            version
            for version in old
            if version != served
            and {*files_in(version.folder)} <= {*version.files, _ABOUT}
            and not any((version.folder / name).exists() for name in altered(version.folder, version.files))
        ]

    def delete(self, versions: Iterable[Version]) -> None:
        for version in versions:
            with drafting(self.outputs / KEPT / "next") as doomed:
                version.folder.rename(doomed / version.folder.name)

    @property
    def _place(self) -> Path:
        return (self.outputs / SERVED).resolve()

    @property
    def _state(self) -> Path:
        return self.outputs / KEPT / _STATE

    def _written(self) -> Mapping[str, str]:
        return self.older if self.older and not (self._place / SEAL).exists() else contents(self._place)

    def _adopt(self) -> None:
        """Keep a served model that is not among the versions, such as one from before there were any."""
        with drafting(self._place):
            files = self._written()
        if files and not self.served() and not altered(self._place, files):
            self._keep(lambda draft: _copy(self._place, files, draft), "found in outputs/model")

    def _add(self, write: Callable[[Path], None], origin: str) -> Version:
        self._adopt()
        return self._keep(write, origin)

    def _keep(self, write: Callable[[Path], None], origin: str) -> Version:
        newest = self.all()[-1:]
        with drafting(self.outputs / KEPT / "next") as work:
            (draft := work / SERVED).mkdir()
            write(draft)
            seal(draft)
            if newest and newest[0].files == contents(draft) and not altered(newest[0].folder, newest[0].files):
                return newest[0]
            if self._place.is_dir():
                keep_access(self._place.stat(), draft)
            made = datetime.now().astimezone().isoformat(timespec="seconds")
            write_json(draft / _ABOUT, {"version": 1, "made": made, "origin": origin})
            return Version(draft.rename(self.outputs / KEPT / str(newest[0].number + 1 if newest else 1)))

    def _serve(self, version: Version, left: str | None = None, trained: str | None = None) -> list[str]:
        """`trained` is the digest of the last model that a run made, and `left` of one that a rollback set aside."""
        with drafting(self._place) as draft:
            read_whole(version.folder, lambda folder: _copy(folder, [*version.files, SEAL], draft))
            trained = trained or recall(self._state).get("trained")
            write_json(self._state, {"served": version.number, "trained": trained, "left": left})
            return put_in_place(draft, self._place, self._written())


def _copy(source: Path, names: Iterable[str], target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
