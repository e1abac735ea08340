import json
import random

import pytest

from pipeline.config.document import parse
from pipeline.errors import UserError
from pipeline.planning import load_project
from pipeline.planning.loading import load

CLEAN = "version: 1\nstages:\n  a:  # é\n    kind: toy\n    label: Müller\n    steps: [3, 4]\n"


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("stages:\n  a:\n    kind: toy\n    pats: 1", 5, "Did you mean 'parts'?"),
        ("stages:\n  a:\n    kind: toy\n    need: b", 5, "Did you mean 'needs'?"),
        ("stages:\n  toy:\n    knobs:\n      first:\n        dept: 2", 6, "Did you mean 'depth'?"),
        ("stages:\n  toy:\n    knobs:\n      first: {}\n      banned: {}", 6, "'banned' is no knob."),
        ("stages:\n  toy:\n    mode: plane", 4, "Did you mean 'plain'?"),
        ("stages:\n  toy:\n    steps:\n      - 1\n      - two", 6, "valid integer"),
        ("stages:\n  a:\n    kind: tooy", 4, "Did you mean 'toy'?"),
        ("stages:\n  toy:\n  b:\n    kind: toy\n    needs: [toi]", 6, "Did you mean 'toy'?"),
        ("stages:\n  toy: {enabled: no}\n  b: {kind: toy, needs: toy}", 4, "is disabled"),
        ("stages:\n  toy: {needs: [toy]}", 3, "in a circle: toy -> toy"),
        ("stages:\n  toy: {}\n  toy: {}", 4, "already set on line 3"),
        ("stages:\n  a/b: {kind: toy}", 3, "only letters"),
        ("stages:\n  - toy", 2, "Expected `name: value`"),
        ("stage:\n  toy:", 2, "Did you mean 'stages'?"),
        ("data: {answers: x.csv}", 1, "protocol: completion"),
        ("stages:\n\ttoy:", 3, "spaces, not tabs"),
        ("stages:\n  toy: {add: 1\n\n\nthreads: 1", 3, "not valid YAML"),
        ('stages:\n  toy: {file: "C:\\Users\\x"}', 3, "Windows path"),
        ("stages:\n  toy: {label: !!python/name:os.getcwd x}", 3, "cannot be read"),
        ("stages:\n  toy:\nsweep:\n  toy.ad: [1, 2]", 5, "Did you mean 'add'?"),
        ("stages:\n  toy:\nsweep:\n  toy.add: {low: 2, high: 1}", 5, "less than high"),
        ("stages:\n  toy:\nsweep:\n  toy.add: {low: 1, hihg: 2}", 5, "Did you mean 'high'?"),
        ("x: " + "[" * 50_000, 2, "nested more than"),
        ("x: &x [*x]", 2, "expands past"),
        ("x: &x {<<: *x}", 2, "expands past"),
        ("x: [&a0 [1, 1]" + "".join(f", &a{n + 1} [*a{n}, *a{n}]" for n in range(25)) + "]", 2, "expands past"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_mistakes_give_the_line_and_a_remedy_before_any_work(toy, body, line, message):
    toy.write("stages.yaml", f"version: 1\n{body}\n")
    output = toy.error()
    assert f"stages.yaml:{line}: " in output
    assert message in output
    assert not toy.outputs.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "version: 1"), ("stages: {}", "version: 1"), ("version: 2", "Upgrade"), ("#" * 300_000, "larger than")],
    ids=["empty", "no version", "newer", "huge"],
)
def test_files_that_are_not_configs(toy, text, message):
    toy.write("stages.yaml", text)
    assert message in toy.error()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_files_as_editors_save_them(toy, encoding, ending):
    toy.root.mkdir()
    toy.config.write_bytes(CLEAN.replace("\n", ending).encode(encoding))
    params = load_project(toy.config).stages["a"].params
    assert (params.label, params.steps) == ("Müller", (3, 4))


def test_no_break_spaces_from_a_web_page_count_as_layout():
    pasted = CLEAN.replace("  ", "\xa0 ").replace(": ", ":\xa0").replace("\xa0 #", " #")
    assert parse(pasted, "x").data == parse(CLEAN, "x").data


def test_values_mean_what_they_look_like():
    text = "base: &base {a: 1e-3, b: 8:00}\nmore: {<<: *base, b: no, on: 2020-01-31}"
    assert parse(text, "x").data == {
        "base": {"a": 0.001, "b": "8:00"},
        "more": {"a": 0.001, "b": "no", "on": "2020-01-31"},
    }


def test_overrides_reach_defaults_short_forms_lists_and_new_stages(toy):
    toy.stages("a: &a {kind: toy}", "twin: *a", "b: {kind: toy, knobs: [x, y], needs: [a]}")
    overrides = [
        "a.knobs.first.depth=4",
        "a.steps.0=7",
        "a.steps.2=9",
        "stages.b.knobs.y.rate=1e-3",
        "b.needs.1=twin",
        "toy.label=x=y",
        "demographics=false",
    ]
    project = load_project(toy.config, overrides)
    a, b, twin = (project.stages[name].params for name in ("a", "b", "twin"))
    assert {name: knob.depth for name, knob in a.knobs.items()} == {"first": 4, "second": 1}
    assert {name: knob.rate for name, knob in b.knobs.items()} == {"x": 0.5, "y": 0.001}
    assert (a.steps, twin.steps, project.stages["b"].needs) == ((7, 2, 9), (1, 2), ("a", "twin"))
    assert (project.stages["toy"].params.label, project.demographics) == ("x=y", False)


def test_an_override_leaves_defaults_unwritten_unless_they_would_be_lost(toy):
    toy.stages("a: {kind: toy, knobs: [x, y]}", "b: {kind: toy, knobs: {x: {rate: 1}}}")
    stages = load(toy.config, ["a.knobs.x.depth=2", "b.knobs.x.depth=3"]).document.data["stages"]
    assert stages["a"]["knobs"] == {"x": {"depth": 2}, "y": {}}
    assert stages["b"]["knobs"] == {"x": {"depth": 3, "rate": 1}}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("alpha.add", "path.to.key=value"),
        ("alpah.add=1", "Did you mean 'alpha'?"),
        ("alpah.enabled=false", "Did you mean 'alpha'?"),
        ("alpha.knobs.first.dept=1", "Did you mean 'depth'?"),
        ("alpha.steps.5=1", "an index from 0 to 2"),
        ("alpha.add.x=1", "has no 'x' inside it"),
        ("alpha.add=[", "not valid YAML"),
        ("thread=1", "Did you mean 'threads'?"),
    ],
)
def test_a_bad_override_is_named(toy, override, message):
    toy.stages("alpha: {kind: toy}")
    output = toy.error("run", "--set", override)
    assert output.startswith(f"Error: --set {override}")
    assert message in output


def test_any_value_survives_a_round_trip_with_its_lines():
    rng = random.Random(0)

    def draw(depth):
        if depth and rng.random() < 0.7:
            items = [draw(depth - 1) for _ in range(rng.randrange(4))]
            return items if rng.random() < 0.4 else {f"k{rng.randrange(99)}": item for item in items}
        return rng.choice([None, True, -3, 2.5e-7, "no", "007", "a: b", "é#"])

    for _ in range(60):
        value = {"top": draw(4)}
        text = json.dumps(value, indent=1)
        document = parse(text, "x")
        assert document.data == value
        for keys, line in document.lines.items():
            if keys and isinstance(keys[-1], str):
                assert f'"{keys[-1]}"' in text.splitlines()[line - 1]


def test_a_mangled_file_loads_or_gives_a_user_error(toy):
    rng, outcomes = random.Random(0), set()
    text = CLEAN + "    knobs: {x: {depth: 2}}\nsweep:\n  a.add: {low: 1, high: 3}\n"
    pieces = [*"[]{}:,-&*!|>'\"%@#?\t\n \0", ": ", "- ", "null", "1e999", "<<: ", "---\n", "0x", "!!int ", "stages"]
    for _ in range(120):
        at = rng.randrange(len(text))
        toy.write("stages.yaml", text[:at] + rng.choice(pieces) + text[at + rng.randrange(8) :])
        try:
            outcomes.add(len(load_project(toy.config).stages))
        except UserError as error:
            assert "stages.yaml" in str(error)
            outcomes.add("refused")
    assert {1, "refused"} <= outcomes


def test_the_schema_describes_every_kind(toy):
    toy.stages("toy:")
    text = toy.ok("schema")
    schema = json.loads(text)
    assert schema["$defs"]["toy"]["additionalProperties"] is False
    assert {"kind", "needs", "enabled", "add", "knobs"} <= schema["$defs"]["toy"]["properties"].keys()
    references = {part.partition('"')[0] for part in text.split('"#/$defs/')[1:]}
    assert {"toy", "toy.Knobs", "data", "split"} <= references <= schema["$defs"].keys()
    assert "| `add` | whole number | `0` |" in toy.ok("schema", "--markdown")
