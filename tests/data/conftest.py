import polars as pl
import pytest

from pipeline.data import log
from pipeline.data.build import build_log
from pipeline.data.coding import vocabulary_of
from pipeline.data.inspection import read_answers
from pipeline.data.layout import map_columns, read_headers
from pipeline.data.settings import DataSettings
from pipeline.data.simulate import simulate
from pipeline.data.sources import locate


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file in the test's folder, and return its path."""

    def write(content, name="table.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def build(tmp_path, write):
    """Build a log. Each table is given as a path or as the file's content."""

    def build(answers, forecast=False, demographics=True, **given):
        given["answers"] = answers
        for name in given.keys() & {"answers", "details", "questions", "students", "subjects"}:
            is_content = isinstance(given[name], str | bytes)
            given[name] = str(write(given[name], f"{name}.csv") if is_content else given[name])
        settings = DataSettings(**given)
        tables = locate(settings, tmp_path).tables
        layout = map_columns(read_headers(tables, settings), settings, forecast=forecast, demographics=demographics)
        return build_log(tables, layout, settings)

    return build


@pytest.fixture(scope="session")
def decoded():
    """Coded rows with the user's ids back in place of the codes."""

    def decoded(rows, catalog):
        coded = [name for name in rows.columns if vocabulary_of(name) in catalog.ids]
        rows = rows.with_columns(catalog.ids[vocabulary_of(name)].gather(rows[name]).alias(name) for name in coded)
        return rows.with_columns(pl.col("^tags$").str.replace_all("\x1f", "+"))

    return decoded


@pytest.fixture(scope="session")
def simulation():
    return simulate(4000, seed=1)


@pytest.fixture(scope="session")
def eedi_folder(simulation, tmp_path_factory):
    folder = tmp_path_factory.mktemp("eedi")
    simulation.write(folder)
    return folder


@pytest.fixture
def read(write):
    """What `init` finds in a file's content or a table: the log under the user's ids, the findings, and the rest."""

    def read(answers, **given):
        built, found = read_answers(write(answers, "log.csv") if isinstance(answers, str | bytes) else answers, **given)
        return log.decoded(built.log), found, built

    return read
