"""The `data:` block: read the user's files into the canonical log. Other kinds ask here what the log will hold."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from pipeline.config.project import Project, Stage
from pipeline.data import eedi
from pipeline.data.layout import ColumnMap, map_columns, read_headers
from pipeline.data.settings import DataSettings, Reading
from pipeline.data.sources import Sources, locate
from pipeline.engine.room import require_room
from pipeline.engine.task import Context, Task, entry
from pipeline.errors import UserError
from pipeline.stages._files import Handover, hand_over, received
from pipeline.tables.archives import size_of
from pipeline.tables.frames import InMemory

Params = DataSettings
# Reading alone peaks at about twice the size of the files.
_MEMORY_A_BYTE = 2
_COLUMN_MAP = TypeAdapter(ColumnMap)
_SIMULATED = {table: name.format(half="1_2") for table, name in eedi.FILES.items()}


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    found = _survey(project)
    tables = {name: source for name, source in found.sources.files().items() if name.split()[0] in found.layout.tables}
    given = hand_over(tables, found.simulation, _SIMULATED if found.simulation else {})
    params = {
        "reading": stage.params.model_dump(mode="json", include=set(Reading.model_fields)),
        "layout": _COLUMN_MAP.dump_python(found.layout, mode="json"),
    }
    return [Task(stage.name, entry(read), params | given.params, inputs=given.inputs, files=given.files)]


def read(context: Context) -> None:
    from pipeline.data.build import build_log
    from pipeline.data.shapes import answer_files

    layout = _COLUMN_MAP.validate_python(context.params["layout"])
    sources = {name: received(context, name) for name in {*layout.tables, *context.files}}
    reading = Reading.model_validate(context.params["reading"])
    size = sum(map(size_of, sources.values()))
    remedy = "Point `data.answers` at fewer students, or leave columns out with `data.columns`."
    require_room("This data", remedy, memory=_MEMORY_A_BYTE * size, disk=size, folder=context.out)
    built = build_log(sources, layout, reading)
    built.save(context.out)
    stated = {*reading.columns, *reading.declared}
    guessed = [
        f"{role} is '{header}'"
        for role, header in layout.tables["answers"].items()
        if role not in stated and role != header
    ]
    notes = [f"Columns found by their usual names: {', '.join(guessed)}"] if guessed and not context.inputs else []
    if len(files := answer_files(sources)) > 1:
        notes.append(f"The log's files, in order: {', '.join(Path(str(file)).name for file in files)}")
    if layout.file_order and "order" not in reading.columns:
        notes.append("No column orders the answers, so each student's rows are taken as oldest first.")
    context.summarise("Simulated data" if context.inputs else "Data", [built.counts()], notes + built.notes.sentences())


def columns(project: Project) -> frozenset[str]:
    """The columns that the log will have."""
    return frozenset(_survey(project).layout.columns)


def column_map(project: Project) -> ColumnMap:
    """Which columns the log will have, and which of them are declared `keys`, `features` and `signals`."""
    return _survey(project).layout


def is_eedi(project: Project) -> bool:
    """Whether the data is in the challenge's layout, as simulated data is."""
    found = _survey(project)
    return bool(found.simulation or found.sources.download)


def test_source(project: Project) -> Handover | None:
    """The files, inputs and params that a task needs to be handed `test`, or None if there is nothing to predict."""
    found = _survey(project)
    if found.sources.test and not isinstance(found.sources.test, InMemory):
        return hand_over({"test": found.sources.test})
    return hand_over({}, found.simulation, {"test": "test.csv"}) if found.simulation else None


@dataclass(frozen=True)
class _Survey:
    project: Project
    sources: Sources
    layout: ColumnMap
    simulation: str


_latest: list[_Survey] = []


def _survey(project: Project) -> _Survey:
    """Many stages ask about the same project in turn, so the latest answer is kept."""
    for known in _latest[:]:
        if known.project is project:
            return known
    stage: Stage[Params] = project.stages["data"]
    simulations = [name for name in stage.needs if project.stages[name].kind == "simulate"]
    if len(simulations) + (stage.params.answers is not None) != 1:
        raise stage.error("Give either `answers`, or `needs` with one stage of kind `simulate`.", "answers")
    with _pointing_at(stage, "answers"):
        sources = locate(stage.params, project.root)
    for path in sources.consulted():
        project.watch(path)
    with _pointing_at(stage, "columns"):
        headers = read_headers(sources.tables, stage.params, simulated=_extras(project, simulations))
        forecast = project.protocol == "forecast"
        layout = map_columns(headers, stage.params, forecast=forecast, demographics=project.demographics)
    found = _Survey(project, sources, layout, "".join(simulations))
    _latest[:] = [found]
    return found


def _extras(project: Project, simulations: list[str]) -> dict[str, list[str]] | None:
    if not simulations:
        return None
    from pipeline.data.simulate.extras import extra_headers

    params = project.stages[simulations[0]].params
    return extra_headers(signals=params.signals, text=params.text)


@contextmanager
def _pointing_at(stage: Stage[Params], key: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise stage.error(str(error), key) from None
