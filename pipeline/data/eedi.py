"""Finding the files of the NeurIPS 2020 Education Challenge in a folder or zip, nested or flat."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import UserError
from pipeline.tables.archives import Source, members

HALVES = ("1_2", "3_4")
FILES = {
    "answers": "train_data/train_task_{half}.csv",
    "details": "metadata/answer_metadata_task_{half}.csv",
    "questions": "metadata/question_metadata_task_{half}.csv",
    "students": "metadata/student_metadata_task_{half}.csv",
    "subjects": "metadata/subject_metadata.csv",
}
_TEST = "test_data/test_private_answers_task_1.csv"
HEADERS = {
    "answers": ["QuestionId", "UserId", "AnswerId", "IsCorrect", "CorrectAnswer", "AnswerValue"],
    "details": ["AnswerId", "DateAnswered", "Confidence", "GroupId", "QuizId", "SchemeOfWorkId"],
    "questions": ["QuestionId", "SubjectId"],
    "students": ["UserId", "Gender", "DateOfBirth", "PremiumPupil"],
    "subjects": ["SubjectId", "Name", "ParentId", "Level"],
}


@dataclass(frozen=True)
class Download:
    """One half of the challenge data under `root`."""

    root: Source
    half: str

    def find(self, name: str) -> Source | None:
        """The file that the official download calls `name`, such as `metadata/subject_metadata.csv`."""
        return next((path for path in self._places(name) if path.is_file()), None)

    def tables(self) -> dict[str, Source]:
        return {table: path for table, name in FILES.items() if (path := self.find(name))}

    def missing(self) -> list[str]:
        """A line for each absent file, with the paths tried."""
        absent = [self._places(name) for name in FILES.values() if not self.find(name)]
        return [f"{paths[0].name}: tried {', '.join(map(str, paths))}" for paths in absent]

    def test(self, which: str) -> Source | None:
        return self.find(_TEST.replace("private", which)) if self.half == "1_2" else None

    def folders(self) -> set[Path]:
        """The folders on disk whose listings decide which files are found."""
        places = (path for name in (*FILES.values(), _TEST) for path in self._places(name))
        return {path.parent for path in places if isinstance(path, Path)}

    def _places(self, name: str) -> list[Source]:
        folder, _, file = name.format(half=self.half).rpartition("/")
        inside = members(self.root)
        wrapper = inside if len(inside) == 1 and inside[0].is_dir() and inside[0].name != "data" else []
        bases = [base for top in (self.root, *wrapper) for base in (top, top / "data")]
        return [path for base in bases for path in ([base / folder / file] if folder else []) + [base / file]]


def is_download(root: Source) -> bool:
    """Whether a folder or zip holds any file of the challenge, or else nothing but folders."""
    found = any(Download(root, half).find(name) for half in HALVES for name in FILES.values())
    return found or not any(path.is_file() for path in members(root))


def find_download(root: Source, half: str | None = None, prefer: str = HALVES[0]) -> Download:
    """The half asked for, or else the preferred one of those present. Only the answers file is required."""
    halves = [Download(root, each) for each in ([half] if half else sorted(HALVES, key=lambda h: h != prefer))]
    for download in halves:
        if download.find(FILES["answers"]):
            return download
    likeliest = min(halves, key=lambda download: len(download.missing()))
    missing = "\n  ".join(likeliest.missing())
    either = "" if half else " of either half (1_2 or 3_4)"
    raise UserError(
        f"{root} does not hold the Eedi answers{either}. For other data, give the file of answers itself. "
        f"Missing:\n  {missing}"
    )
