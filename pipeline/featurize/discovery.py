"""Finding feature files. Built-in and dropped-in files are found the same way, and none is imported here."""

from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class FamilyFile:
    """`replaces` says that a user's file has the name of a built-in one, and is used instead of it."""

    name: str
    path: Path
    builtin: bool
    replaces: bool = False


def folders(root: Path) -> list[Path]:
    """The built-in folder, then features/ beside the YAML file unless it is the same one."""
    bundled = _PACKAGE / "_bundled_features"
    builtin = bundled if bundled.is_dir() else _PACKAGE.parent / "features"
    return list(dict.fromkeys([builtin, (root / "features").resolve()]))


def discover(root: Path) -> dict[str, FamilyFile]:
    """Every family, by name. Files that start with an underscore or a dot are helpers."""
    found: dict[str, FamilyFile] = {}
    for number, folder in enumerate(folders(root)):
        for path in sorted(folder.glob("[!_.]*.py")):
            builtin = number == 0 and path.stem in BUILTIN
            found[path.stem] = FamilyFile(
                path.stem, path, builtin, replaces=path.stem in found and path.stem in BUILTIN
            )
    return found


# In a checkout, the user's files lie among the built-in ones, so the folder alone cannot tell them apart.
BUILTIN = frozenset({
    "ability", "attributes", "classmates", "distractors", "history", "neighbours", "pace", "practice", "problem_sets",
    "recency", "residual_encoding", "signals", "similar_questions", "similar_students", "streaks", "subject_svd",
    "subject_tree", "svd", "target_encoding", "text", "time", "window",
})  # fmt: skip
