"""A real class: every decision made for it, and the answers that came back.

The saved policy is this record. Each command teaches a new policy from it, so a result counts once however often it is
loaded, in whatever order, and can be corrected.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, Self

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pipeline.bandits.columns import Feature
from pipeline.bandits.policies import Recipe
from pipeline.bandits.policy import AnyPolicy, Contexts, Problem
from pipeline.config.params import first_fault
from pipeline.errors import UserError, nearest
from pipeline.files import replacing

VERSION: Literal[2] = 2


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


class Decision(_Saved):
    """`probability` is the chance that the student had of `action`. `covariance` is None for an exact context."""

    student: str
    round: str
    context: list[float]
    covariance: list[list[float]] | None
    action: str
    probability: float = Field(gt=0, lt=1)
    answers: list[Annotated[float, Field(ge=0, le=1)] | None]

    @property
    def answered(self) -> bool:
        return any(answer is not None for answer in self.answers)


class Classroom(_Saved):
    """`questions` maps each follow-up question to its credit. `floor` is the least chance that any action has.

    `out_of` has the full marks of the questions whose results are given as scores. Answers are kept as shares of them.
    """

    version: Literal[1, 2]
    actions: list[str]
    questions: dict[str, float]
    out_of: dict[str, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    features: list[Feature]
    policy: str
    params: dict[str, bool | float | str | None]
    students: int | None = Field(ge=1)
    floor: float
    seed: int = Field(ge=0)
    decisions: list[Decision] = Field(default_factory=list)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if len({action.casefold() for action in self.actions}) < len(self.actions):
            raise ValueError("an action is named twice")
        if not 0 < self.floor <= 1 / self.problem.actions:
            raise ValueError(f"the floor must be above 0 and at most 1/{len(self.actions)}")
        for name in self.out_of.keys() - self.questions.keys():
            raise ValueError(f"'{name}' has full marks but is not a question. {nearest(name, self.questions)}")
        shape = len(self.features), len(self.questions)
        for each in self.decisions:
            if each.action not in self.actions or (len(each.context), len(each.answers)) != shape:
                raise ValueError(f"the decision for '{each.student}' does not fit the actions, contexts or questions")
        return self

    @property
    def problem(self) -> Problem:
        return Problem(len(self.actions), tuple(self.questions.values()), len(self.features), self.students)

    @property
    def recipe(self) -> Recipe:
        return Recipe.of(self.policy, self.params)

    def taught(self) -> AnyPolicy:
        """The policy, having learned every answer so far."""
        policy = self.recipe.build(self.problem, seed=[self.seed, len(self.decisions)])
        for each in self.decisions:
            if each.answered:
                policy.update(each.context, self.actions.index(each.action), each.answers, each.covariance)
        return policy

    def of_round(self, name: str) -> dict[str, Decision]:
        return {each.student: each for each in self.decisions if each.round == name}

    def check_round(self, name: str) -> None:
        if name not in (rounds := {each.round for each in self.decisions}):
            raise UserError(
                f"There is no round '{name}'. {nearest(name, rounds) if rounds else 'Assign actions first.'}"
            )

    def assign(self, students: Sequence[str], contexts: Contexts, round: str) -> list[Decision]:
        """Each student's decision in this round. One that has been made is never drawn again."""
        made, policy = self.of_round(round), self.taught()
        new = [at for at, student in enumerate(students) if student not in made]
        # Students of one batch cannot learn from each other, so only those after it are worth exploring for.
        policy.seen = len(self.decisions) + len(new) - 1
        for at in new:
            mean, covariance = contexts.mean[at], contexts.covariance[at]
            chances = policy.probabilities(mean, covariance, self.floor)
            action = int(policy.rng.choice(len(chances), p=chances))
            made[students[at]] = Decision(
                student=students[at],
                round=round,
                context=mean.tolist(),
                covariance=covariance.tolist() if covariance.any() else None,
                action=self.actions[action],
                probability=chances[action],
                answers=[None] * len(self.questions),
            )
            self.decisions.append(made[students[at]])
        return [made[student] for student in students]

    def save(self, path: Path) -> None:
        self.version = VERSION
        with replacing(path) as aside:
            aside.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")


def load_classroom(path: Path) -> Classroom:
    try:
        return Classroom.model_validate_json(_existing(path).read_bytes())
    except ValidationError as error:
        for fault in error.errors():
            if (fault["loc"], fault["type"]) == (("version",), "literal_error"):
                raise UserError(
                    f"{path} is in format {fault['input']!r}, and this release reads up to {VERSION}."
                ) from None
        raise UserError(f"{path} is not a class file, or is damaged: {first_fault(error)}") from None


def lock(path: Path) -> FileLock:
    return FileLock(path.with_name(f".{path.name}.lock"))


@contextmanager
def editing(path: Path) -> Iterator[Classroom]:
    """The class, held against other commands, and saved in one step if the block ends without an error."""
    with lock(_existing(path)):
        classroom = load_classroom(path)
        yield classroom
        classroom.save(path)


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"There is no class file {path}. Make one with `chalkboost bandit start`.")
    return path
