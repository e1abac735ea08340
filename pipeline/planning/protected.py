"""The files that a project reads, which no command may write over."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.engine.publish import LEDGER
from pipeline.engine.versions import KEPT
from pipeline.errors import UserError
from pipeline.folders import SEAL, contents
from pipeline.planning.plan import Workspace, cached_plan

_KEPT_BY_RUNS = ("cache", "runs", "sweep", KEPT, LEDGER)


def role_of(output: Path, inputs: Sequence[Path], overrides: Sequence[str] = ()) -> str | None:
    """What `output` is to `inputs` or to the projects that they belong to, in words, if it must not be written."""
    real, projects = output.resolve(), [project for path in inputs for project in _projects(path)]
    results = {folder for folder in real.parents if folder.name == "outputs" and (folder / "cache").is_dir()}
    for folder in results | {project.outputs for project in projects}:
        if any(real.is_relative_to((folder / name).resolve()) for name in _KEPT_BY_RUNS):
            return f"among the files that chalkboost keeps in {folder}"
    if not real.exists():
        return None
    if _among(real, inputs):
        return "one of the inputs"
    for folder in real.parents:
        if (folder / "model.json").is_file() and real.relative_to(folder).as_posix() in (SEAL, *contents(folder)):
            return f"part of the model in {folder}"
    return next((f"read by {each.path}" for each in projects if _among(real, _read_by(each, overrides))), None)


def _projects(path: Path) -> Iterator[Workspace]:
    """The project of a config or of its folder, or those beside the outputs/ that a model or a bank lies in."""
    if path.suffix in (".yaml", ".yml") or (path / "stages.yaml").is_file():
        yield Workspace(path)
    else:
        for folder in {*path.absolute().parents, *path.resolve().parents}:
            if folder.name == "outputs":
                yield from map(Workspace, folder.parent.glob("*.y*ml"))


def _read_by(project: Workspace, overrides: Sequence[str]) -> Iterator[Path]:
    """A config that no longer plans, and a stage that is switched off, still name their files."""
    from pipeline.config.document import read_document

    yield project.path
    yield from (project.root / "features").rglob("*.py")
    with suppress(UserError):
        yield from (project.root / text for text in _texts(read_document(project.path).data))
        yield from map(Path, cached_plan(project, overrides, save=False).watched)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _among(file: Path, others: Iterable[Path]) -> bool:
    for other in others:
        with suppress(OSError, ValueError):  # not the name of a file
            if file.samefile(other):
                return True
    return False
