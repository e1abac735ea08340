"""The usual script for Task 1: pandas, scikit-learn's TargetEncoder on many keys, SVD and 5-fold LightGBM.

    python -m benchmarks.usual EEDI_FOLDER PREDICTIONS.csv KEY ... [--budget JSON]

It uses nothing of chalkboost. Keys whose columns the folder lacks are left out. With a budget it fits one small
LightGBM to the same features. benchmarks.baseline runs it both ways.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cyclopts
import lightgbm
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import KFold
from sklearn.preprocessing import MultiLabelBinarizer, TargetEncoder

NAMES = {
    "UserId": "student",
    "QuestionId": "question",
    "GroupId": "group",
    "QuizId": "quiz",
    "SchemeOfWorkId": "scheme",
}
NAMES |= {"Gender": "gender", "PremiumPupil": "premium", "Confidence": "confidence"}
SETTINGS = {"objective": "binary", "learning_rate": 0.1, "max_depth": 10, "num_leaves": 256, "feature_fraction": 0.8}
SETTINGS |= {"min_child_weight": 0, "verbosity": -1}


def read(folder: Path) -> tuple[Any, Any]:
    """Training rows then test rows, with their metadata, and the subject list x subject matrix."""
    train = pd.read_csv(
        next(folder.glob("train_data/*.csv")), usecols=["QuestionId", "UserId", "AnswerId", "IsCorrect"]
    )
    log = pd.concat([train, pd.read_csv(folder / "test.csv")], ignore_index=True)
    questions = pd.read_csv(next(folder.glob("metadata/question_*.csv")))
    questions["tags"], lists = pd.factorize(questions.pop("SubjectId"))
    students = pd.read_csv(next(folder.glob("metadata/student_*.csv")), parse_dates=["DateOfBirth"])
    log = log.merge(questions, on="QuestionId", how="left").merge(students, on="UserId", how="left")
    for path in folder.glob("metadata/answer_*.csv"):
        details = pd.read_csv(path, parse_dates=["DateAnswered"], date_format="ISO8601").dropna(subset="AnswerId")
        log = log.merge(details.drop_duplicates("AnswerId").astype({"AnswerId": "int64"}), on="AnswerId", how="left")
    return log.rename(columns=NAMES), MultiLabelBinarizer(sparse_output=True).fit_transform(map(json.loads, lists))


def history(log: Any) -> Any:
    log = log.sort_values(["student", "DateAnswered"])
    time, student, quiz = log["DateAnswered"].dt, log.groupby("student"), log.groupby(["student", "quiz"])
    days = (log["DateAnswered"] - log["DateOfBirth"].fillna(log["DateOfBirth"].median())).dt.days
    made = pd.DataFrame({"weekday": time.day_of_week, "hour": time.hour, "day": time.day, "age_days": days})
    made["week_of_month"] = (time.day + (time.day_of_week - time.day + 1) % 7 + 6) // 7
    made["age"], made["school_age"] = (days // 365).clip(7, 18), (days // 365).between(7, 18)
    made["no_birth_date"] = log["DateOfBirth"].isna()
    made["gap"], made["next_gap"] = (quiz["DateAnswered"].diff(step).dt.total_seconds() for step in (1, -1))
    for name, groups in (("position", student), ("quiz_position", quiz)):
        made[name] = groups.cumcount()
        made[f"{name}_by_5"], made[f"{name}_share"] = made[name] // 5, made[name] / groups["question"].transform("size")
    made["_previous_question"], made["_previous_tags"] = student["question"].shift(), student["tags"].shift()
    made["same_subjects"], made["seen_subjects"] = (
        made["_previous_tags"] == log["tags"],
        log.duplicated(["student", "tags"]),
    )
    for name in ("quiz", "group", "tags"):
        made[f"{name}_so_far"] = (~log.duplicated(["student", name])).groupby(log["student"]).cumsum()
    return made.sort_index()


def encodings(log: Any, labelled: int, named: Sequence[str]) -> Any:
    """A cross-fitted target encoding and a count for each key."""
    keys = [key.split("+") for key in named if set(key.split("+")) <= set(log.columns)]
    columns = {
        name: pd.factorize(log[name], use_na_sentinel=False)[0] for name in {name for key in keys for name in key}
    }
    shapes = [([columns[name] for name in key], [columns[name].max() + 1 for name in key]) for key in keys]
    codes = np.column_stack([pd.factorize(np.ravel_multi_index(*shape))[0] for shape in shapes])
    encoder = TargetEncoder(smooth=5, target_type="binary", cv=KFold(5, shuffle=True, random_state=42))
    encoded = [
        encoder.fit_transform(codes[:labelled], log["IsCorrect"][:labelled]),
        encoder.transform(codes[labelled:]),
    ]
    counts = [np.bincount(column[:labelled], minlength=column.max() + 1)[column] for column in codes.T]
    return np.column_stack([np.vstack(encoded), *counts]).astype(np.float32)


def factors(log: Any, subjects: Any) -> Any:
    student, tags = pd.factorize(log["student"])[0], log["tags"].fillna(0).to_numpy(int)
    met = csr_array((np.ones(len(log)), (student, tags)), shape=(student.max() + 1, subjects.shape[0])) @ subjects
    svd = TruncatedSVD(5, random_state=46)
    return np.hstack(
        [
            svd.fit_transform(subjects)[tags],
            svd.fit_transform(TfidfTransformer(sublinear_tf=True).fit_transform(met))[student],
        ]
    )


def five_folds(x: Any, y: Any) -> list[lightgbm.Booster]:
    data, boosters = lightgbm.Dataset(x, y, params=SETTINGS).construct(), []
    for fitting, stopping in KFold(5, shuffle=True, random_state=46).split(y):
        stop = lightgbm.early_stopping(50, verbose=False)
        boosters.append(lightgbm.train(SETTINGS, data.subset(fitting), 2000, [data.subset(stopping)], callbacks=[stop]))
    return boosters


def within_budget(x: Any, y: Any, rows: int, rounds: int, patience: int, **given: Any) -> list[lightgbm.Booster]:
    """As in the fast preset, four fifths of the rows train and a tenth say when to stop, up to `rows` and half that."""
    order, settings = np.random.default_rng(46).permutation(len(y)), {"objective": "binary", "verbosity": -1} | given
    fitting, stopping = order[: min(rows, len(y) * 4 // 5)], order[-min(rows // 2, len(y) // 10) :]
    data, stop = lightgbm.Dataset(x[fitting], y[fitting]), lightgbm.early_stopping(patience, verbose=False)
    return [lightgbm.train(settings, data, rounds, [data.create_valid(x[stopping], y[stopping])], callbacks=[stop])]


def main(folder: Path, predictions: Path, *keys: str, budget: str = "") -> None:
    """`budget` holds rows, rounds, patience and any of LightGBM's settings."""
    log, subjects = read(folder)
    labelled, plain = int(log["IsCorrect"].count()), log.filter(["gender", "premium", "confidence", "scheme", "tags"])
    if "DateAnswered" in log:
        made = history(log)
        log, plain = log.join(made), plain.join(made)
    parts = [encodings(log, labelled, keys), plain.to_numpy(np.float32), factors(log, subjects)]
    x, y = np.hstack(parts, dtype=np.float32), log["IsCorrect"].to_numpy()[:labelled]
    del parts
    boosters = within_budget(x[:labelled], y, **json.loads(budget)) if budget else five_folds(x[:labelled], y)
    each = [np.asarray(booster.predict(x[labelled:])) for booster in boosters]
    pd.DataFrame({"p_correct": np.mean(each, axis=0)}).to_csv(predictions, index=False)


if __name__ == "__main__":
    cyclopts.run(main)
