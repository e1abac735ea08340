import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

from pipeline.adaptive.bank import Bank


@pytest.fixture(scope="session")
def school():
    """400 students on 60 questions in three subjects. Question 59 is answered by only five of them."""
    rng = np.random.default_rng(0)
    easiness, slope, subject = rng.normal(0, 0.8, 60), rng.uniform(0.4, 1.6, 60), np.arange(60) % 3
    ability, by_subject = rng.normal(size=(400, 1)), rng.normal(0, 0.6, (400, 3))
    right = rng.random((400, 60)) < 0.2 + 0.8 * ndtr(easiness + slope * (ability + by_subject[:, subject]))
    met = rng.random((400, 60)) < 0.8
    met[5:, 59], met[:5, 59] = False, True
    student, question = np.nonzero(met)
    option = np.where(right, 1, rng.integers(2, 5, right.shape))
    answers = pl.DataFrame({
        "UserId": student,
        "QuestionId": question,
        "IsCorrect": right[met].astype(int),
        "AnswerValue": option[met],
        "skill": np.array(["Algebra", "<b>Shape</b>", "Number"])[subject[question]],
    })  # fmt: skip
    return {"answers": answers, "easiness": easiness, "slope": slope}


@pytest.fixture(scope="session")
def project(school, cli, tmp_path_factory):
    """The preset, with a limit on exposure: 300 students train, and 100 are tested under two masks."""
    folder = tmp_path_factory.mktemp("adaptive")
    answers, rng = school["answers"], np.random.default_rng(1)
    answers.filter(pl.col("UserId") < 300).write_csv(folder / "train.csv")
    test = answers.filter(pl.col("UserId") >= 300)
    masks = {f"IsTarget_{mask}": (rng.random(test.height) < 0.2).astype(int) for mask in range(2)}
    test.with_columns(**masks).write_csv(folder / "test.csv")
    given = "--answers", folder / "train.csv", "--test", folder / "test.csv"
    assert cli("init", folder, "--preset", "adaptive", *given)[0] == 0
    config = folder / "stages.yaml"
    config.write_text(
        config.read_text().replace("session: {length: 10}", "simulated: 40\n    session: {exposure: 0.3}")
    )
    code, output = cli("run", config)
    assert code == 0, output
    return folder


@pytest.fixture(scope="session")
def bank(project):
    return Bank.load(project / "outputs" / "bank.npz")
