"""`init`: write a stages.yaml for the user's data."""

import re
from pathlib import Path
from typing import Literal

from pipeline.cli._options import Flag, Repeated
from pipeline.errors import UserError

_FLAGS = {
    "columns": "--column ROLE=HEADER", "questions": "--questions FILE", "no_answer": "--no-answer CODE",
    "results": "--result WORD=SCORE", "time_format": "--time-format", "birth_format": "--birth-format",
    "pass_mark": "--pass-mark", "decimal": "--decimal", "encoding": "--encoding",
}  # fmt: skip


def main(
    dir: Path,
    /,
    *,
    answers: Repeated = (),
    test: Path | None = None,
    questions: Path | None = None,
    students: Path | None = None,
    subjects: Path | None = None,
    vectors: Path | None = None,
    protocol: Literal["completion", "forecast"] | None = None,
    preset: str = "default",
    column: Repeated = (),
    wide: Repeated = (),
    where: Repeated = (),
    first_attempts: Flag = False,
    result: Repeated = (),
    no_answer: Repeated = (),
    no_answer_as: Literal["drop", "wrong"] | None = None,
    subject_separator: str | None = None,
    pass_mark: float | None = None,
    time_format: str | None = None,
    birth_format: str | None = None,
    timezone: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    half: Literal["1_2", "3_4"] | None = None,
) -> None:
    """Write DIR/stages.yaml for your data, ready to run. An existing one is never replaced.

    Args:
        dir: The project's folder.
        answers: A table of answers, a platform's export, a sheet with a row per student, a folder or glob of them, or
            the Eedi folder or zip. Repeatable. Without it the data is simulated.
        test: Rows to predict.
        questions: A table of each question's subjects or correct option, such as a sheet's answer key.
        students: A table of each student's class or attributes.
        subjects: A table of each subject's name and parent.
        vectors: A table of question ids and your own numbers for each, such as embeddings.
        protocol: The default is forecast if the answers have a time or order and are not Eedi's, or else completion.
        preset: default, fast, winner, quality, adaptive or bandit.
        column: ROLE=HEADER for a column that is not recognised, such as student=Pupil. ROLE= ignores one, and a role
            given twice is an id of both columns. Repeatable.
        wide: A header that is a question, in a sheet whose questions are not recognised. Repeatable.
        where: HEADER=VALUE, to keep only the rows that hold it. Repeatable.
        first_attempts: Keep only each student's first answer to each question.
        result: WORD=SCORE for a word in the column of results, such as hint=0. Repeatable.
        no_answer: A code that means that no answer was given, such as 9. Repeatable.
        no_answer_as: Whether those answers are dropped, which is the default, or scored wrong.
        subject_separator: What separates several subjects in a cell, or none.
        pass_mark: The lowest score that counts as correct.
        time_format: day_first, month_first, calendar, elapsed, elapsed_ms, excel or a strptime pattern.
        birth_format: The same for dates of birth.
        timezone: The zone of times that state none, such as Europe/London.
        decimal: The decimal mark, where the cells cannot tell.
        encoding: The encoding of text that is not UTF-8 or UTF-16, if not Windows-1252.
        half: Which half of the Eedi data to use.
    """
    from pipeline import presets
    from pipeline.presets._survey import InitRequest

    scores = _pairs("--result", "WORD=SCORE", result)
    options = {
        "wide": list(wide), "where": _pairs("--where", "HEADER=VALUE", where), "first_attempts": first_attempts or None,
        "results": {word: given[-1] or None for word, given in scores.items()}, "no_answer": list(no_answer),
        "no_answer_as": no_answer_as, "subject_separator": subject_separator, "pass_mark": pass_mark,
        "time_format": time_format, "birth_format": birth_format, "timezone": timezone, "decimal": decimal,
        "encoding": encoding, "half": half,
    }  # fmt: skip
    reading = {name: value for name, value in options.items() if value not in (None, [], {})}
    roles = _pairs("--column", "ROLE=HEADER, such as student=Pupil", column)
    columns = {role: headers[-1] or None for role, headers in roles.items()}
    joined = {role: headers for role, headers in roles.items() if len(headers) > 1}
    files = [Path(name) for name in answers]
    tables = (files[0] if files else None, test, questions, students, subjects)
    request = InitRequest(dir, *tables, protocol, preset, columns, reading, vectors, files[1:], joined)
    try:
        text = presets.render(request)
    except UserError as error:
        flags = [flag for setting, flag in _FLAGS.items() if re.search(rf"`{setting}\b", str(error))]
        raise UserError(f"{error}\nWith init, pass {' or '.join(flags)}." if flags else str(error)) from None
    path = dir / "stages.yaml"
    _write_new(path, text.encode())
    print(f"{text}\nWrote {path}. Next: chalkboost run {path}")


def _pairs(flag: str, form: str, given: tuple[str, ...]) -> dict[str, list[str]]:
    """The values given for each name."""
    found: dict[str, list[str]] = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"{flag} takes {form}, not '{pair}'.")
        found.setdefault(name.strip(), []).append(value)
    return found


def _write_new(path: Path, content: bytes) -> None:
    from pipeline.files import replacing

    if (path.exists() or path.is_symlink()) and not (path.is_file() and path.read_bytes() == content):
        raise UserError(f"{path} already exists, and is left as it is. Use another folder, or remove it first.")
    with replacing(path) as aside:
        aside.write_bytes(content)
