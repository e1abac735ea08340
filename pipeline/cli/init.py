"""`init`: write a stages.yaml for the user's data."""

import re
from pathlib import Path
from typing import Literal

from pipeline.cli._options import Repeated
from pipeline.errors import UserError

_FLAGS = {
    "columns": "--column ROLE=HEADER", "questions": "--questions FILE", "time_format": "--time-format",
    "birth_format": "--birth-format", "pass_mark": "--pass-mark", "decimal": "--decimal",
}  # fmt: skip


def main(
    dir: Path,
    /,
    *,
    answers: Path | None = None,
    test: Path | None = None,
    questions: Path | None = None,
    students: Path | None = None,
    subjects: Path | None = None,
    protocol: Literal["completion", "forecast"] | None = None,
    preset: str = "default",
    column: Repeated = (),
    wide: Repeated = (),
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
        answers: A table of answers, a sheet with a row per student, or the Eedi folder or zip. Without it the data is
            simulated.
        test: Rows to predict.
        questions: A table of each question's subjects or correct option, such as a sheet's answer key.
        students: A table of each student's class or attributes.
        subjects: A table of each subject's name and parent.
        protocol: The default is forecast if the answers have a time or order and are not Eedi's, or else completion.
        preset: default, fast, winner, quality, adaptive or bandit.
        column: ROLE=HEADER for a column that is not recognised, such as student=Pupil. ROLE= ignores one. Repeatable.
        wide: A header that is a question, in a sheet whose questions are not recognised. Repeatable.
        pass_mark: The lowest score that counts as correct.
        time_format: day_first, month_first, calendar, elapsed, excel or a strptime pattern.
        birth_format: The same for dates of birth.
        timezone: The zone of times that state none, such as Europe/London.
        decimal: The decimal mark, where the cells cannot tell.
        encoding: The encoding of text that is not UTF-8 or UTF-16, if not Windows-1252.
        half: Which half of the Eedi data to use.
    """
    from pipeline import presets
    from pipeline.presets._survey import InitRequest

    formats = {"time_format": time_format, "birth_format": birth_format, "timezone": timezone, "decimal": decimal}
    options = formats | {"wide": list(wide) or None, "pass_mark": pass_mark, "encoding": encoding, "half": half}
    reading = {name: value for name, value in options.items() if value is not None}
    request = InitRequest(
        dir, answers, test, questions, students, subjects, protocol, preset, _columns(column), reading
    )
    try:
        text = presets.render(request)
    except UserError as error:
        flags = [flag for setting, flag in _FLAGS.items() if re.search(rf"`{setting}\b", str(error))]
        raise UserError(f"{error}\nWith init, pass {' or '.join(flags)}." if flags else str(error)) from None
    path = dir / "stages.yaml"
    _write_new(path, text.encode())
    print(f"{text}\nWrote {path}. Next: chalkboost run {path}")


def _columns(pairs: tuple[str, ...]) -> dict[str, str | None]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise UserError(f"--column takes ROLE=HEADER, such as student=Pupil, not '{bad[0]}'.")
    return {role.strip(): header or None for role, _, header in (pair.partition("=") for pair in pairs)}


def _write_new(path: Path, content: bytes) -> None:
    from pipeline.files import replacing

    if (path.exists() or path.is_symlink()) and not (path.is_file() and path.read_bytes() == content):
        raise UserError(f"{path} already exists, and is left as it is. Use another folder, or remove it first.")
    with replacing(path) as aside:
        aside.write_bytes(content)
