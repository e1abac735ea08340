import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from pipeline.planning.loading import load
from pipeline.presets import default
from pipeline.presets._survey import InitRequest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(sh|python|yaml)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, cli, tmp_path, monkeypatch):
    if page.name == "ocd.md" and not find_spec("torch"):
        pytest.skip("needs the neural extra")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("outputs"))

    def succeed(*arguments):
        code, output = cli(*arguments)
        assert code == 0, output

    for language, text in examples(page):
        if language == "sh":
            for line in text.splitlines():
                succeed(*shlex.split(line, comments=True)[1:])
        elif language == "python" and text.startswith("# features/"):
            Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "python":
            exec(text, {})
        elif text.startswith("version:"):
            Path("example.yaml").write_text(text)
            # A config that names the reader's own files can be validated, but not run.
            succeed("run", "example.yaml") if "simulate" in text else load(Path("example.yaml"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(("name", "options"), [("stages.schema.json", ()), ("stages.md", ("--markdown",))])
def test_the_generated_reference_is_current(cli, tmp_path, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    code, output = cli("schema", *options)
    assert code == 0
    assert output == (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_starter_config_is_the_default_preset():
    assert (ROOT / "stages.yaml").read_text() == default.render(InitRequest(ROOT))
