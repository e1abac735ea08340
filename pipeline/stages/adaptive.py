"""Replay adaptive tests on known answers to compare policies, and export one for the challenge."""

from dataclasses import replace
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from pipeline.adaptive.rules import Rules
from pipeline.config.params import ByName, Settings, first_fault
from pipeline.config.project import Project, Stage
from pipeline.engine.task import Context, Task, entry
from pipeline.errors import UserError
from pipeline.files import read_json, write_json
from pipeline.stages._downloads import given_or_official
from pipeline.stages._files import Handover, hand_over, received
from pipeline.stages._items import analysed, few_answers, items_task
from pipeline.stages.bank import bank_of

_OFFICIAL = "test_data/test_public_task_4_more_splits.csv"
_LONGEST_SIMULATED = 50
_EXAM, _TRAINING, _LEARNED = "exam.npz", "training.npz", "learned.npz"


class Params(Settings):
    """The challenge's Task 4: ask each test student a few questions, then predict their target answers."""

    test: str | None = None
    """Test students' answers, with `IsTarget_0`, `IsTarget_1`... columns if it has masks of its own. The default is the
    Eedi download's public file, or else a fifth of the log's students."""
    policies: ByName = Field({"default": {}, "random": {}}, min_length=1)
    """A list of names, or each name with its settings: default, most_informative, nearest_half, random, network."""
    targets: list[Literal["hidden", "askable"]] = Field(["hidden"], min_length=1)
    """The rules to score under: whether a policy may ask the questions that it is scored on."""
    questions: int = Field(10, ge=1, le=200)
    """How many each student is asked."""
    masks: int = Field(10, ge=1, le=100)
    """How many sets of targets to draw, when the test students come with none."""
    seed: int = Field(0, ge=0)
    """Seeds the drawn masks and the held-out students."""
    export: str = "default"
    """The policy that goes into submission_model_task_4.py."""
    session: Rules = Rules()
    """The rules of the live tests that are simulated for the page. With no `length`, it is `questions`, or 50 if
    `precision` or `cut` is set."""
    simulated: int = Field(300, ge=1, le=100_000)
    """How many of those tests."""

    @model_validator(mode="after")
    def _no_repeats(self) -> Self:
        if len(set(self.targets)) < len(self.targets):
            raise ValueError("'targets' names a rule twice")
        return self


def plan(stage: Stage[Params], project: Project) -> list[Task]:
    name, params = stage.name, stage.params
    bank = _bank_stage(stage, project)
    source = given_or_official(stage, project, "test", _OFFICIAL)
    given = hand_over({"test": source}) if source else Handover()
    exam, items, live = f"{name}/exam", items_task(bank, project), _live_task(stage, bank.name)
    drawing = {"items": items.params, "few_answers": few_answers(bank, project), "masks": params.masks}
    drawing |= {"seed": params.seed, **given.params}
    inputs, files = {"data": "data", "bank": bank.name}, {**given.files, **items.files}
    tasks = [Task(exam, entry(prepare), drawing, inputs, files), live]
    scored = {}
    for policy in sorted({*params.policies, params.export}):
        trained = f"{name}/{policy}"
        base = Task(trained, entry(train), inputs={"exam": exam}, modules=[f"pipeline.adaptive.policies.{policy}"])
        tasks.append(replace(base, params={"policy": policy, "settings": _settings(stage, policy)}))
        for rule in params.targets if policy in params.policies else ():
            scored[f"{rule} {policy}"] = f"{trained}/{rule}"
            playing = {"policy": policy, "rule": rule, "rounds": params.questions}
            inputs = {"exam": exam, "trained": trained}
            tasks.append(Task(f"{trained}/{rule}", entry(score), playing, inputs, modules=base.modules))
    inputs, file = {"bank": bank.name, "trained": f"{name}/{params.export}"}, "submission_model_task_4.py"
    tasks.append(Task(f"{name}/export", entry(export), {"policy": params.export}, inputs, publish={file: file}))
    shown = {"rules": params.targets, "policies": sorted(params.policies)}
    publish = {"adaptive.json": f"{name}.json", "adaptive.html": f"{name}.html"}
    return [*tasks, Task(name, entry(report), shown, {"exam": exam, "live": live.name, **scored}, publish=publish)]


def _live_task(stage: Stage[Params], bank: str) -> Task:
    params, rules = stage.params, stage.params.session.model_dump()
    if rules["length"] is None:
        usual = params.questions if rules["precision"] is None and rules["cut"] is None else _LONGEST_SIMULATED
        rules["length"] = max(usual, rules["min_length"])
    settings = {"rules": rules, "tests": params.simulated, "seed": params.seed}
    return Task(f"{stage.name}/sessions", entry(simulate), settings, {"bank": bank})


def _bank_stage(stage: Stage[Params], project: Project) -> Stage[Any]:
    banks = project.of_kind("bank")
    banks = [bank for bank in banks if bank.name in stage.needs] or banks
    if len(banks) != 1:
        raise stage.error("Name one stage of kind `bank` in `needs`.", "needs")
    return banks[0]


def _settings(stage: Stage[Params], policy: str) -> dict[str, Any]:
    from pipeline.adaptive.policies import load_policy

    at = ("policies", policy) if policy in stage.params.policies else ("export",)
    try:
        model = load_policy(policy).Params
        return model.model_validate(stage.params.policies.get(policy, {})).model_dump(mode="json")
    except UserError as error:
        raise stage.error(str(error), *at) from None
    except ValidationError as error:
        raise stage.error(f"{policy}: {first_fault(error, model)}", *at, *error.errors()[0]["loc"]) from None


def prepare(context: Context) -> None:
    """Write the exam, and the answers and bank of everyone who is not in it."""
    import numpy as np
    import polars as pl

    from pipeline.adaptive.bank import BANK, Bank, save_arrays
    from pipeline.adaptive.exams import hold_out, read_exam
    from pipeline.adaptive.policy import Answers
    from pipeline.data.attempts import first_attempts
    from pipeline.data.log import load_log
    from pipeline.data.rows import RowReader

    log, drawing = load_log(context.inputs["data"]), (context.params["masks"], context.params["seed"])
    rows = first_attempts(log.answers)
    if "test" in context.files:
        exam, tested = read_exam(received(context, "test"), RowReader.load(context.inputs["data"]), *drawing)
    else:
        exam, tested = hold_out(rows, log.catalog, *drawing)
    others = rows.filter(~pl.col("student").is_in(tested.tolist()))
    if others.is_empty():
        raise UserError("Every student in the log is also a test student, so nobody is left to calibrate on.")
    training, left_out = Answers.of(others), rows["student"].n_unique() - others["student"].n_unique()
    bank = Bank.load(context.inputs["bank"] / BANK)
    if left_out:
        analysis = analysed(others, log.catalog, context.params["items"], context.files)
        bank = bank_of(analysis, log.catalog, context.params["few_answers"], context.files)
    bank.save(context.out / BANK)
    save_arrays(vars(training), context.out / _TRAINING)
    exam.save(context.out / _EXAM)
    counts = {"students": exam.students, "masks": len(exam.masks), "masks_drawn": exam.drawn}
    counts |= {"training_answers": others.height}
    unseen = int((~np.isin(exam.questions, bank.questions))[exam.answers.question].sum())
    write_json(context.out / "about.json", counts | {"left_out": left_out, "answers_to_unseen_questions": unseen})


def train(context: Context) -> None:
    from pipeline.adaptive.bank import BANK, Bank, load_arrays, save_arrays
    from pipeline.adaptive.policies import load_policy
    from pipeline.adaptive.policy import Answers

    kind, folder = load_policy(context.params["policy"]), context.inputs["exam"]
    answers, settings = Answers(**load_arrays(folder / _TRAINING)), kind.Params(**context.params["settings"])
    save_arrays(kind.train(answers, Bank.load(folder / BANK), settings, context.threads), context.out / _LEARNED)


def score(context: Context) -> None:
    from pipeline.adaptive.bank import BANK, Bank, load_arrays
    from pipeline.adaptive.evaluate import Exam, evaluate
    from pipeline.adaptive.policies import load_policy

    params, exam = context.params, Exam.load(context.inputs["exam"] / _EXAM)
    bank = Bank.load(context.inputs["exam"] / BANK).select(exam.questions.tolist())
    kind, learned = load_policy(params["policy"]), load_arrays(context.inputs["trained"] / _LEARNED)
    result = evaluate(lambda seed: kind(bank, learned, seed), exam, params["rule"], params["rounds"])
    curves = {"accuracy": result.accuracy.mean(axis=0).tolist(), "by_mask": result.accuracy[:, -1].tolist()}
    write_json(context.out / "result.json", curves | {"margin": result.margin})


def simulate(context: Context) -> None:
    """Under the rules as given and, if they limit exposure, without that limit too."""
    from pipeline.adaptive.bank import BANK, Bank
    from pipeline.adaptive.report import live_rows
    from pipeline.adaptive.simulation import simulate_tests

    params, bank = context.params, Bank.load(context.inputs["bank"] / BANK)
    found = []
    for limit in dict.fromkeys([params["rules"]["exposure"], None]):
        rules = Rules.model_construct(**params["rules"] | {"exposure": limit})
        found.append({"rules": rules.model_dump(), **simulate_tests(bank, rules, params["tests"], params["seed"])})
    write_json(context.out / "sessions.json", found)
    context.summarise(f"Live tests of {params['tests']:,} simulated students", live_rows(found))


def export(context: Context) -> None:
    from pipeline.adaptive.bank import BANK, Bank, load_arrays
    from pipeline.adaptive.submission import SUBMISSION, write_submission

    bank, learned = Bank.load(context.inputs["bank"] / BANK), load_arrays(context.inputs["trained"] / _LEARNED)
    write_submission(context.out / SUBMISSION, context.params["policy"], bank, learned)


def report(context: Context) -> None:
    from pipeline.adaptive.report import notes_on, published_note, rows_of, write_report

    params, about = context.params, read_json(context.inputs["exam"] / "about.json")
    results = {
        rule: {name: read_json(context.inputs[f"{rule} {name}"] / "result.json") for name in params["policies"]}
        for rule in params["rules"]
    }
    live = read_json(context.inputs["live"] / "sessions.json")
    write_json(context.out / "adaptive.json", about | {"targets": results, "sessions": live})
    published = published_note(about["training_answers"]) if "askable" in results and not about["masks_drawn"] else None
    write_report(context.out / "adaptive.html", results, live, notes_on(about), published)
    notes = [*notes_on(about), *([published] if published else [])]
    context.summarise("Adaptive testing: accuracy on the targets", rows_of(results), notes)
