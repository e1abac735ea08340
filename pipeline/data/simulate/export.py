"""A simulation as the challenge's tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from pipeline.compiled import Array
from pipeline.data.eedi import FILES, HEADERS
from pipeline.data.log import write_frame
from pipeline.data.simulate.answers import Responses, Sittings, respond, schedule
from pipeline.data.simulate.extras import extra_headers, with_signals, wording
from pipeline.data.simulate.world import OPTIONS, SMALLEST, Bank, School, make_bank, make_school
from pipeline.errors import UserError
from pipeline.files import replacing

LARGEST = 100_000_000
_IDS = ["QuestionId", "UserId", "AnswerId"]
_TRUTH = [*_IDS, "IsCorrect", "AnswerValue", "position", "p_correct", *(f"p_{n + 1}" for n in range(OPTIONS))]


@dataclass(frozen=True)
class Simulation:
    """The tables of a simulated log, under the challenge's headers.

    Attributes:
        train: The columns of the answers file and of the answer metadata, the `position` in the quiz, and the true
            chances `p_correct` and `p_1` to `p_4`. The rows are shuffled.
        test: The same for an eighth as many hidden answers.
        questions: The question metadata, with each true `difficulty` and `discrimination`.
        students: The student metadata, with each true general `ability`.
        subjects: The subject tree.
        misconceptions: The `misconception` planted behind each `QuestionId` and wrong `AnswerValue`.
    """

    train: pl.DataFrame
    test: pl.DataFrame
    questions: pl.DataFrame
    students: pl.DataFrame
    subjects: pl.DataFrame
    misconceptions: pl.DataFrame

    def write(self, folder: Path) -> None:
        """Write the challenge's layout, an unlabelled test.csv, and truth/. No file is ever replaced."""
        tables = {"answers": self.train, "details": self._details(), "questions": self.questions}
        tables |= {"students": self.students, "subjects": self.subjects}
        files = {FILES[name].format(half="1_2"): table[HEADERS[name]] for name, table in tables.items()}
        for name, extras in extra_headers(signals=True, text=True).items():
            made = [column for column in tables[name] if column.name in extras]
            files[FILES[name].format(half="1_2")].hstack(made, in_place=True)
        half = self.test.height // 2
        for which, rows in {"public": self.test[:half], "private": self.test[half:]}.items():
            files[f"test_data/test_{which}_answers_task_1.csv"] = rows[[*_IDS, "IsCorrect"]]
            files[f"test_data/test_{which}_answers_task_2.csv"] = rows[[*_IDS, "AnswerValue"]]
        files |= {"test.csv": self.test[_IDS], "truth/misconceptions.parquet": self.misconceptions}
        files |= {"truth/train.parquet": self.train[_TRUTH], "truth/test.parquet": self.test[_TRUTH]}
        files |= {"truth/questions.parquet": self.questions, "truth/students.parquet": self.students}
        if taken := [folder / name for name in files if (folder / name).exists()]:
            raise UserError(f"{taken[0]} already exists. Simulate into a new folder.")
        for name, table in files.items():
            with replacing(folder / name) as aside:
                if name.endswith(".parquet"):
                    write_frame(table, aside)
                else:
                    table.write_csv(aside, datetime_format="%Y-%m-%d %H:%M:%S%.3f", float_precision=1)

    def _details(self) -> pl.DataFrame:
        """As in the real file, the ids are written as floats, and a very few are repeated or empty."""
        rows = pl.concat([self.train, self.test], rechunk=False)[HEADERS["details"]].cast({"AnswerId": pl.Float64})
        faulty = rows.head(rows.height // 2_000_000)
        return pl.concat([rows, faulty, faulty.with_columns(AnswerId=pl.lit(None, pl.Float64))], rechunk=False)


def simulate(
    answers: int, seed: int = 0, order_effect: float = 0.5, *, signals: bool = False, text: bool = False
) -> Simulation:
    """Simulate a log in memory.

    Args:
        answers: How many training answers. At 15.9 million the log has the challenge's shape.
        seed: The same seed gives the same log.
        order_effect: How much a wrong answer raises the log odds of the same misconception, against the other wrong
            options, in the next question of the quiz. Holding the misconception raises them by 1.2.
        signals: Add each answer's `ResponseTime` and `Hints`, which say more of the student than the result does.
        text: Add each question's `QuestionText`, which hints at its difficulty.
    """
    if not SMALLEST <= answers <= LARGEST or seed < 0:
        raise UserError(f"A simulation takes {SMALLEST} to {LARGEST:,} answers, and a seed of 0 or more.")
    random = np.random.default_rng(seed)
    bank = make_bank(answers, random)
    school = make_school(answers, bank, random)
    sittings = schedule(answers + answers // 8, bank, school, random)
    question_ids = random.permutation(len(bank.key)).astype(np.int32)
    rows = _rows(respond(sittings, bank, school, order_effect, random), sittings, bank, school, question_ids, random)
    wrong = (bank.key[:, None] + np.arange(1, OPTIONS)) % OPTIONS + 1
    planted = {"QuestionId": question_ids.repeat(OPTIONS - 1), "AnswerValue": wrong.ravel()}
    misconceptions = pl.DataFrame(planted | {"misconception": bank.misconception.ravel()}).sort(*planted)
    if signals:
        rows = with_signals(rows, len(bank.key), np.random.default_rng([seed, 1]))
    questions = _questions(bank, question_ids)
    if text:
        questions = questions.with_columns(wording(bank, np.random.default_rng([seed, 2]))[np.argsort(question_ids)])
    tables = questions, _students(school, random), _subjects(bank)
    return Simulation(rows[:answers], rows[answers:], *tables, misconceptions)


def _rows(
    made: Responses, sittings: Sittings, bank: Bank, school: School, ids: Array, random: Generator
) -> pl.DataFrame:
    student, key = sittings.student[made.sitting], bank.key[made.question]
    group = school.group.astype(np.int32)[student]
    columns = {
        "QuestionId": ids[made.question],
        "UserId": student,
        "IsCorrect": (made.option == key).astype(np.int8),
        "CorrectAnswer": key + 1,
        "AnswerValue": made.option + 1,
        "DateAnswered": (made.time // 60 * 60_000).view("datetime64[ms]"),
        "Confidence": np.where(school.rates_confidence[group], made.confidence, np.float32("nan")),
        "GroupId": group,
        "QuizId": sittings.quiz.astype(np.int32)[made.sitting],
        "SchemeOfWorkId": np.where(school.scheme < 0, np.nan, school.scheme).astype(np.float32)[group],
        "position": made.position,
        "p_correct": made.chances[np.arange(len(key)), key],
        **{f"p_{option + 1}": made.chances[:, option] for option in range(OPTIONS)},
    }
    shuffle = random.permutation(len(key))
    rows = pl.DataFrame([pl.Series(name, columns.pop(name)[shuffle], nan_to_null=True) for name in list(columns)])
    return rows.insert_column(2, pl.Series("AnswerId", random.permutation(len(key)).astype(np.int32)))


def _questions(bank: Bank, ids: Array) -> pl.DataFrame:
    parents = bank.parents.tolist()
    skills = (
        [skill for skill in pair if skill >= 0] for pair in np.column_stack([bank.skill, bank.second_skill]).tolist()
    )
    lists = [
        sorted({0, *(s for skill in each for s in (parents[parents[skill]], parents[skill], skill))}) for each in skills
    ]
    truth = {"difficulty": bank.difficulty, "discrimination": bank.discrimination}
    return pl.DataFrame({"QuestionId": ids, "SubjectId": list(map(str, lists)), **truth}).sort("QuestionId")


def _students(school: School, random: Generator) -> pl.DataFrame:
    count = len(school.group)
    month = (school.year[school.group] - 1970) * 12 + random.integers(8, 20, count)
    birth = pl.Series(month.astype("datetime64[M]").astype("datetime64[ms]"))
    columns = {
        "UserId": np.arange(count, dtype=np.int32),
        "Gender": random.choice(4, count, p=[0.35, 0.323, 0.325, 0.002]),
        "DateOfBirth": birth.set(pl.Series(random.random(count) < 0.4), None),
        "PremiumPupil": pl.Series(school.premium.astype(float)).set(pl.Series(random.random(count) < 0.55), None),
    }
    return pl.DataFrame(columns | {"ability": school.ability})


def _subjects(bank: Bank) -> pl.DataFrame:
    kinds = ("Maths", "Strand {}", "Topic {}", "Skill {}")
    return pl.DataFrame({
        "SubjectId": np.arange(len(bank.parents)),
        "Name": [kinds[level].format(subject) for subject, level in enumerate(bank.levels)],
        "ParentId": [str(parent) if parent >= 0 else "NULL" for parent in bank.parents],
        "Level": bank.levels,
    })  # fmt: skip
