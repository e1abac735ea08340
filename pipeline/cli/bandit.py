"""`chalkboost bandit`."""

import secrets
from pathlib import Path

from cyclopts import App

from pipeline.cli._options import Flag, Output, Repeated, refuse_overwriting
from pipeline.errors import UserError

app = App(name="bandit", help="Choose learning actions for a real class, and learn from its results.")

_EXPLORED = 0.2


@app.command
def start(
    state: Path,
    roster: Path,
    /,
    *,
    actions: str,
    questions: str,
    out_of: str = "",
    contexts: str = "",
    policy: str = "default",
    param: Repeated = (),
    students: int | None = None,
    floor: float | None = None,
    student: str | None = None,
    seed: int | None = None,
) -> None:
    """Make the file that holds a class's policy and its log.

    Args:
        state: The JSON file to make.
        roster: A table with a row for each student. It sets how contexts are scaled from now on.
        actions: The learning actions, as video,text,practice.
        questions: The columns that results will have, as q1,q2. Write q2=3 for a credit other than 1.
        out_of: The full marks of questions whose results are scores, as essay=20.
        contexts: The roster's columns of what is known beforehand, as pretest,year.
        policy: The policy's name.
        param: One of the policy's parameters, as horizon=50. It may be repeated.
        students: How many actions will be assigned in all, if that is known.
        floor: The least chance of any action for any student. The default is 0.2 divided by the number of actions.
        student: The header of the students' ids, if it is not a usual one.
        seed: Makes the draws repeatable.
    """
    from pydantic import ValidationError

    from pipeline.bandits.classroom import VERSION, Classroom, lock
    from pipeline.bandits.columns import fit_features
    from pipeline.bandits.policies import Recipe
    from pipeline.bandits.rosters import read_students
    from pipeline.config.params import first_fault

    names, columns = _listed(actions, "--actions"), _listed(contexts, "--contexts")
    features = fit_features(read_students(roster, columns, student)[0], columns)
    for column in set(columns) - {feature.column for feature in features}:
        raise UserError(f"'{column}' does not vary in {roster}, so it cannot be scaled. Give a larger roster.")
    settings = {
        "actions": names,
        "questions": {name: credit or 1 for name, credit in _pairs(_listed(questions, "--questions")).items()},
        "out_of": _pairs(_listed(out_of, "--out-of")),
        "params": Recipe.for_real_data(policy, _pairs(param)).params.model_dump(),
        "floor": _EXPLORED / max(len(names), 1) if floor is None else floor,
        "seed": secrets.randbits(32) if seed is None else seed,
    }
    try:
        classroom = Classroom.model_validate(
            {"version": VERSION, "features": features, "policy": policy, "students": students, **settings}
        )
    except ValidationError as error:
        raise UserError(f"Cannot start this class: {first_fault(error)}") from None
    classroom.taught()
    with lock(state):
        if state.exists():
            raise UserError(f"{state} exists already, and may hold a class's log. Choose another name.")
        classroom.save(state)
    print(f"Started {state}. Every action will have a chance of at least {classroom.floor:.3g} for every student.")


@app.command
def assign(state: Path, roster: Path, /, *, output: Output, round: str = "1", student: str | None = None) -> None:
    """Draw an action for each student on a roster, and log its probability.

    Args:
        state: The class's file.
        roster: A table of students and their contexts.
        output: The CSV file of actions to write.
        round: A student gets one action in a round, and keeps it if asked again. Name a new round for another.
        student: The header of the students' ids, if it is not a usual one.
    """
    from pipeline.bandits.classroom import editing
    from pipeline.bandits.columns import describe_gaps, read_contexts
    from pipeline.bandits.rosters import action_table, read_students
    from pipeline.pages.sheets import write_sheet

    _guard(output, state, roster)
    with editing(state) as classroom:
        cells, ids = read_students(roster, list({feature.column: 0 for feature in classroom.features}), student)
        before = len(classroom.decisions)
        decisions = classroom.assign(ids, read_contexts(cells, classroom.features), round)
    write_sheet(action_table(decisions), output)
    new = len(classroom.decisions) - before
    print(f"Round {round}: {new:,} students assigned, and {len(ids) - new:,} kept their action. Wrote {output}.")
    gaps = describe_gaps(cells, classroom.features)
    print(*gaps, f"Every action had a chance of at least {classroom.floor:.3g}.", sep="\n")


@app.command
def update(
    state: Path, results: Path, /, *, round: str | None = None, correct: Flag = False, student: str | None = None
) -> None:
    """Teach the policy from follow-up results. An answer that is loaded again counts once.

    Args:
        state: The class's file.
        results: A table of students, with a column for each question: right, wrong, partial credit or empty.
        round: The round that the results are for. Needed once the students have been in several.
        correct: Let this file replace answers that were loaded wrongly.
        student: The header of the students' ids, if it is not a usual one.
    """
    from pipeline.bandits.classroom import editing
    from pipeline.bandits.rosters import record_results

    with editing(state) as classroom:
        counts = record_results(classroom, results, student, round, correct)
    answered = sum(each.answered for each in classroom.decisions)
    print(f"{counts['new']:,} new answers, {counts['known']:,} already loaded, {counts['changed']:,} corrected.")
    print(f"The policy has learned from {answered:,} of its {len(classroom.decisions):,} decisions.")


@app.command
def evaluate(state: Path, /, *, round: str | None = None) -> None:
    """Say which action is better, by how much, and whether personalising adds anything.

    Args:
        state: The class's file.
        round: The round to evaluate. By default all are pooled.
    """
    from pipeline.bandits import evaluation, tables
    from pipeline.bandits.classroom import load_classroom
    from pipeline.bandits.rosters import class_trial
    from pipeline.engine.progress import plain_console
    from pipeline.planning.display import show_table

    classroom, console = load_classroom(state), plain_console()
    (trial, notes), settings = class_trial(classroom, round), evaluation.EvaluationSettings()
    policies = {classroom.policy: evaluation.evaluate(trial, classroom.recipe, settings)}
    report = evaluation.conclude(trial, policies, settings, notes)
    console.print(f"{report['verdict']}\n")
    show_table(console, tables.action_rows(report))
    if not report["biased"]:
        console.print("\nDoubly robust estimates")
        show_table(console, tables.summary_rows(report))
    console.print("\n".join(report["notes"]))


@app.command
def log(state: Path, /, *, output: Output) -> None:
    """Write every decision with its context, probability and answers.

    Args:
        state: The class's file.
        output: The CSV file to write. `init --preset bandit --answers` takes it.
    """
    from pipeline.bandits.classroom import load_classroom
    from pipeline.bandits.rosters import log_table
    from pipeline.pages.sheets import write_sheet

    _guard(output, state)
    table = log_table(load_classroom(state))
    write_sheet(table, output)
    print(f"Wrote {len(table):,} decisions to {output}.")


def _guard(output: Path, state: Path, *inputs: Path) -> None:
    from pipeline.bandits.rosters import refuse_replacing_input

    beside = (path.with_name("stages.yaml") for path in (state, output) if path.name)
    refuse_overwriting(output, state, *inputs, *filter(Path.is_file, beside))
    refuse_replacing_input(output)


def _listed(text: str, option: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if len(set(names)) < len(names):
        raise UserError(f"{option} names something twice: {text}")
    return names


def _pairs(texts: list[str] | tuple[str, ...]) -> dict[str, str]:
    return {name.strip(): value.strip() for name, _, value in (text.partition("=") for text in texts)}
