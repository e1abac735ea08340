"""What commands write: never over a project's own files, through links and pipes, and in the format named."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import polars as pl
import pytest

from pipeline.cli._options import refuse_overwriting
from pipeline.errors import UserError
from pipeline.files import write_json
from pipeline.pages.sheets import write_sheet, write_table

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and modes")
TABLE = pl.DataFrame({"id": ["007", "=1+1", "http://a", "é, x"], "p_a": [0.5, None, 1.0, 0.25], "P_A": [2**60 + 1] * 4})


@pytest.fixture
def project(toy):
    for name in ("log.csv", "tables/part.csv", "unused.csv"):
        toy.write(name, "1")
    toy.write("features/_helper.py", "")
    toy.stages(
        "a: {kind: toy, file: log.csv, folder: tables, publish: model}",
        "off: {kind: toy, file: unused.csv, enabled: false}",
    )
    toy.run()
    toy.write("outputs/model/model.json", "{}")
    return toy


@posix
@pytest.mark.parametrize("named", ["stages.yaml", ".", "outputs/model", "outputs/models/1"])
def test_no_output_may_replace_what_the_project_reads(project, named):
    root = project.root
    (root / "link.csv").symlink_to("log.csv")
    (root / "hard.csv").hardlink_to(root / "log.csv")
    protected = """log.csv link.csv hard.csv tables/../log.csv tables/part.csv unused.csv stages.yaml
        features/_helper.py outputs/model/value.txt outputs/model/checksums.json outputs/cache/new.csv
        outputs/runs/1/record.json outputs/models/1/value.txt outputs/sweep/study.db
        outputs/.published.json . outputs"""
    for name in protected.split():
        with pytest.raises(UserError, match="-o"):
            refuse_overwriting(root / name, root / named, None)
    for name in ("scored.csv", "outputs/scored.csv", "outputs/model/scored.csv"):
        refuse_overwriting(root / name, root / named)
        project.write(name, "from yesterday")
        refuse_overwriting(root / name, root / named)


def test_a_config_with_a_fault_still_protects_its_files(project):
    project.stages("a: {kind: toy, file: log.csv, misspelt: 1}")
    with pytest.raises(UserError, match="read by"):
        refuse_overwriting(project.root / "log.csv", project.config)


def test_a_run_does_not_replace_a_file_that_it_reads(toy):
    toy.write("outputs/out", "1")
    toy.stages("a: {kind: toy, file: outputs/out, publish: out}")
    assert "would replace" in toy.error()


@posix
def test_a_write_follows_links_and_keeps_the_mode(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    link.symlink_to(real)
    for mode in (0o600, 0o664, 0o444):
        write_json(link, 0)
        real.chmod(mode)
        write_json(link, mode)
        assert (link.is_symlink(), real.stat().st_mode & 0o777, int(real.read_text())) == (True, mode, mode)


@posix
def test_a_published_result_follows_links_and_keeps_the_mode(toy):
    toy.stages("a: {kind: toy, add: 1, publish: out}", "b: {kind: toy, needs: a, publish: model}")
    toy.write("shared/value.txt", "mine")
    (real := toy.root / "shared/value.txt").chmod(0o600)
    (toy.outputs / "out").mkdir(parents=True)
    (toy.outputs / "out/value.txt").symlink_to(real)
    (toy.outputs / "model").symlink_to(toy.root / "deployed")
    for add in (1, 2):
        toy.run("--set", f"a.add={add}")
        assert (real.read_text(), real.stat().st_mode & 0o777) == (str(add), 0o600)
        assert (toy.root / "deployed/value.txt").read_text() == str(add)
    assert real.with_name("value.kept-1.txt").read_text() == "mine"


@posix
def test_a_table_goes_down_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    (writer := threading.Thread(target=write_table, args=(TABLE, pipe))).start()
    assert pl.read_csv(pipe.read_bytes())["id"].equals(TABLE["id"])
    writer.join()
    assert pipe.is_fifo()


@posix
def test_standard_output_gets_the_table_alone_after_what_it_holds(tmp_path):
    code = """if True:
        import pathlib, polars, pipeline.cli._options as options, pipeline.pages.sheets as sheets
        options.refuse_overwriting(output := pathlib.Path("/dev/stdout"))
        sheets.write_table(polars.DataFrame({"a": [1]}), output)
        print("Wrote it.")"""
    (log := tmp_path / "all.csv").write_text("earlier\n")
    with log.open("a") as stream:
        done = subprocess.run(
            [sys.executable, "-c", code], stdout=stream, stderr=subprocess.PIPE, text=True, check=True
        )
    assert (log.read_text(), done.stderr) == ("earlier\na\n1\n", "Wrote it.\n")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("t.csv", pl.read_csv),
        ("t.out", pl.read_csv),
        ("t.TSV", lambda data: pl.read_csv(data, separator="\t")),
        ("t[1].parquet", pl.read_parquet),
        ("t.xlsx", lambda data: pl.read_excel(data).with_columns(pl.col("P_A").cast(pl.Int64))),
        ("t.json", pl.read_json),
        ("t.jsonl", pl.read_ndjson),
    ],
)
def test_a_table_is_written_as_its_name_says_with_ids_as_given(tmp_path, name, read):
    write_table(TABLE, tmp_path / name)
    assert read((tmp_path / name).read_bytes()).equals(TABLE)


@pytest.mark.parametrize("name", ["t.xls", "t.csv.gz", "stages.yaml"])
def test_another_format_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="End the name in"):
        write_table(TABLE, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_sheet_for_people_runs_no_formula(tmp_path):
    write_sheet(pl.DataFrame({"=a": ["@x"], "b": pl.Series(["+y"], dtype=pl.Enum(["+y"]))}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=a,b\n'@x,'+y\n"


def test_control_characters_are_spelled_out(toy, monkeypatch, cli):
    name = "Sums\x1b]0;title\x07\x9b2J\r"
    toy.stages('a: {kind: toy, publish: "Sums\\e[2J"}')
    monkeypatch.setattr("pipeline.cli.rollback.roll_back", lambda *_: print(name) or Path(name).read_text())
    assert "Sums\\x1b[2J" in toy.ok("run")
    _, output = cli("rollback")
    assert output.count("Sums\\x1b]0;title\\x07\\x9b2J") == 2
    assert not {"\x1b", "\x07", "\x9b"} & set(output)


@posix
@pytest.mark.parametrize("command", ["run", "versions", "rollback"])
def test_a_reader_that_has_gone_causes_no_traceback(project, command):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "pipeline", command, project.config, *["--to", "1"] * (command == "rollback")]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"})
    os.close(writer)
    assert done.returncode and not done.stderr
