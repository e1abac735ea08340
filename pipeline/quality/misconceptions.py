"""Wrong options, on different questions, that the same students pick beyond what their ability explains.

Only the choice *among* wrong options is used, so being weak at a topic is not mistaken for a misconception. Options
are clustered within a topic, and only if the topic shows far more structure than its shuffled answers do.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.linalg import eigvalsh
from scipy.sparse import csr_array
from scipy.special import softmax

from pipeline.compiled import Array, in_threads
from pipeline.data.attempts import first_attempts
from pipeline.data.log import Log
from pipeline.latent.items import ItemSettings, abilities, fit_items
from pipeline.quality.clusters import NEVER, cluster
from pipeline.quality.evidence import tally
from pipeline.quality.holders import find_holders
from pipeline.quality.topics import topics_of

# The variance, in log odds, of students' leaning to a misconception that the search is tuned to.
_LEANING = 0.4
_SHUFFLES, _DEVIATIONS = 30, 3.0
_FEWEST_PICKS, _MOST_OPTIONS = 3, 5
_Member = tuple[int, int, int, float]
_SCHEMA = dict.fromkeys(["cluster", "question", "option", "picks"], pl.Int64) | {"support": pl.Float64}


def find_misconceptions(
    log: Log, seed: int = 0, progress: Callable[[int, int], None] = lambda *_: None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The clustered options, and the students who hold each cluster.

    An option's row has `cluster` (1 is the strongest), `question`, `option`, `picks` and `support`.
    """
    wrong = _with_ability(log).filter(pl.col("correct") == 0).drop_nulls("option").sort("question", "student")
    found: list[list[_Member]] = []
    chances = np.empty((0, 0))
    if wrong.height:
        student, question, option = (wrong[name].to_numpy().astype(int) for name in ("student", "question", "option"))
        picks = tally((log.catalog.size("question"), log.catalog.size("option")), question, option)
        chances = _expected(student, question, option, wrong["ability"].to_numpy(), picks)
        topic = topics_of(log.catalog, student, question)[question]
        order = np.argsort(topic, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(topic[order])) + 1)
        finished = itertools.count(1)

        def search(part: tuple[Array, Generator]) -> list[list[_Member]]:
            rows, rng = part
            clusters = list(_in_topic(student[rows], question[rows], option[rows], chances[rows], picks, rng))
            progress(next(finished), len(parts))
            return clusters

        randoms = np.random.default_rng(seed).spawn(len(parts))
        found = [members for clusters in in_threads(search, zip(parts, randoms, strict=True)) for members in clusters]
    found.sort(key=lambda members: -sum(member[-1] for member in members))
    table = [(number, *member) for number, members in enumerate(found, 1) for member in members]
    options = pl.DataFrame(table, _SCHEMA, orient="row").sort("cluster", -pl.col("support"), "question")
    return options, find_holders(options, wrong, chances)


def _with_ability(log: Log) -> pl.DataFrame:
    """First attempts, with a standardised `ability` that comes from the student's *other* answers."""
    rows = first_attempts(log.answers)
    student, question, correct = (rows[name].to_numpy() for name in ("student", "question", "correct"))
    items = fit_items(student, question, correct, log.catalog.size("question"), ItemSettings())
    ability = abilities(items, student, question, correct).logit - items.easiness[question]
    # A student with one answer has no others. Taking the answer back out would leave only rounding error.
    ability[np.bincount(student)[student] == 1] = 0
    return rows.with_columns(ability=(ability - ability.mean()) / max(ability.std(), 0.1))


def _expected(student: Array, question: Array, option: Array, ability: Array, picks: Array) -> Array:
    """Each wrong answer's chances of each option: from the question, ability, and the student's taste for a letter."""
    chosen = option[:, None] == np.arange(picks.shape[1])
    logits = np.log(np.where(picks > 0, picks, 1e-30), dtype=np.float32)[question]
    ones = np.ones(len(student))
    factors = [(question, ability, 0.1), (question, ones, 100.0), (student, ones, 0.1)]
    effects = [np.zeros((codes.max() + 1, picks.shape[1])) for codes, _, _ in factors]
    for _ in range(4):
        for effect, (codes, values, variance) in zip(effects, factors, strict=True):
            chances, design = softmax(logits, axis=1), csr_array((values, (np.arange(len(codes)), codes)))
            gradient = design.T @ (chosen - chances) - effect / variance
            step = 0.6 * gradient / (design.power(2).T @ (chances * (1 - chances)) + 1 / variance)
            effect += step
            logits += design @ step
    return np.asarray(softmax(logits, axis=1))


def _in_topic(
    student: Array, question: Array, option: Array, chances: Array, picks: Array, rng: Generator
) -> Iterator[list[_Member]]:
    """Each cluster's members. The rows are sorted by question."""
    questions, local = np.unique(question, return_inverse=True)
    usable = (picks[questions] >= _FEWEST_PICKS) & (np.count_nonzero(picks[questions], axis=1) > 1)[:, None]
    usable &= (-picks[questions]).argsort(axis=1, stable=True).argsort(axis=1) < _MOST_OPTIONS
    node_question, node_option = np.nonzero(usable)
    if len(set(node_question)) < 2:
        return
    row, column = np.nonzero(usable[local])
    node = (np.cumsum(usable) - 1).reshape(usable.shape)[local[row], column]
    owner = np.unique(student, return_inverse=True)[1]
    residual, variance = ((option[row] == column) - chances[row, column]), (chances * (1 - chances))[row, column]
    siblings = node_question[:, None] == node_question

    def products(owners: Array, values: Array) -> Array:
        table = csr_array((values, (owners[row], node)))
        return np.where(siblings, 0, (table.T @ table).toarray())

    shared, expected = products(owner, residual), products(owner, variance)
    scale = (expected.sum(axis=1) + 1) ** -0.25
    shuffles = (owner[np.argsort(local + rng.random(len(owner)))] for _ in range(_SHUFFLES))
    by_chance = [_structure(products(owners, residual), scale) for owners in shuffles]
    if _structure(shared, scale) <= np.mean(by_chance) + _DEVIATIONS * np.std(by_chance, ddof=1) + 1e-5:
        return
    weights = np.where(siblings, NEVER, _LEANING * shared - _LEANING**2 / 2 * expected)
    np.fill_diagonal(weights, 0)
    labels, support = cluster(np.ascontiguousarray(weights), rng)
    for label in np.unique(labels[labels >= 0]):
        at = labels == label
        cells = questions[node_question[at]], node_option[at]
        yield list(zip(*(part.tolist() for part in (*cells, picks[cells], support[at])), strict=True))


def _structure(shared: Array, scale: Array) -> float:
    """The two largest eigenvalues, which any group of options that go together raises."""
    size, scaled = len(shared), (shared * scale * scale[:, None]).astype(np.float32)
    return float(eigvalsh(scaled, subset_by_index=(size - 2, size - 1)).sum())
