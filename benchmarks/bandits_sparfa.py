"""SPARFA beside Rasch on held-out answers of a real quiz, and how well it finds planted concepts."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

import numpy as np
from cyclopts import run
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from pipeline.compiled import Array
from pipeline.latent.items import ItemSettings, abilities, fit_items, predictive_logit
from pipeline.latent.links import LINKS
from pipeline.latent.sparfa import SparfaSettings, fit_sparfa
from pipeline.tables.reading import read_table

Link = Literal["probit", "logit"]
BOTH: tuple[Link, ...] = ("probit", "logit")


def recovery(link: Link, seed: int, students: int = 300, questions: int = 30) -> tuple[float, float]:
    """Over three planted concepts, the least correlation of fitted with true loadings, and of knowledge."""
    rng = np.random.default_rng(seed)
    used = np.eye(3)[np.arange(questions) % 3] + (rng.random((questions, 3)) < 0.1) / 2
    loadings = used * rng.uniform(0.8, 1.6, used.shape) * (1.7 if link == "logit" else 1)
    knowledge = rng.standard_normal((students, 3))
    chance = LINKS[link].chance(knowledge @ loadings.T + rng.normal(0, 0.5, questions))
    student, question = np.nonzero(rng.random(chance.shape) < 0.8)
    fit = fit_sparfa(student, question, rng.random(len(student)) < chance[student, question], SparfaSettings(link=link))
    alike = np.corrcoef(loadings.T, fit.loadings.T)[:3, 3:]
    pairs = linear_sum_assignment(-alike)
    return alike[pairs].min(), np.corrcoef(knowledge.T, fit.knowledge.T)[:3, 3:][pairs].min()


def predictions(student: Array, question: Array, correct: Array, held: Array) -> dict[str, Array]:
    known = student[~held], question[~held], correct[~held]
    found = abilities(
        fit_items(*known, question.max() + 1, ItemSettings()), student, question, np.where(held, -1, correct)
    )
    means = np.bincount(known[1], known[2]) / np.bincount(known[1])
    chances = {
        "question means": means[question[held]],
        "Rasch": expit(predictive_logit(found.logit, found.variance))[held],
    }
    for link in BOTH:
        fit = fit_sparfa(*known, SparfaSettings(link=link))
        chances[f"SPARFA, {link}"] = fit.predict(fit.measure(*known), student[held], question[held])
    return chances


def main(sheet: Path, key: Path, folds: int = 5) -> None:
    """`sheet` has a row of chosen options for each student, in its first columns. `key` lists the correct ones."""
    answers = read_table(key)[:, 0].to_numpy()
    marks = (read_table(sheet)[:, : len(answers)].to_numpy() == answers).astype(int)
    (student, question), correct = np.indices(marks.shape).reshape(2, -1), marks.ravel()
    fold = np.random.default_rng(0).permutation(len(correct)) % folds
    given: dict[str, list[float]] = defaultdict(list)
    for held in (fold == each for each in range(folds)):
        for name, chance in predictions(student, question, correct, held).items():
            given[name] += np.where(correct[held], chance, 1 - chance).tolist()
    for name, chances in given.items():
        print(f"{name}: accuracy {np.mean(np.array(chances) > 0.5):.4f}, log loss {-np.log(chances).mean():.4f}")
    for link in BOTH:
        loadings, knowledge = np.min([recovery(link, seed) for seed in range(10)], axis=0)
        print(f"planted, {link}, worst of 10: loadings correlate {loadings:.2f}, knowledge {knowledge:.2f}")


if __name__ == "__main__":
    run(main)
