"""The subjects, questions, quizzes, classes and students of a simulation."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pipeline.compiled import Array

OPTIONS = 4
QUIZ_LENGTH = 10
MISCONCEPTIONS_PER_TOPIC = 4
SMALLEST, FULL_SIZE = 600, 15_867_850


def scaled(answers: int, smallest: int, full: int) -> int:
    """A count that grows as a power of the log's size, from its value in the smallest log to the challenge's."""
    return round(float(smallest * (full / smallest) ** (np.log(answers / SMALLEST) / np.log(FULL_SIZE / SMALLEST))))


@dataclass(frozen=True)
class Bank:
    """Subject 0 is the root, and strands, topics and skills follow it. The next fields are per question.

    `misconception` and `lure` have a column for each wrong option, in the order that follows the key.
    """

    parents: Array
    levels: Array
    skill: Array
    second_skill: Array
    topic: Array
    strand: Array
    difficulty: Array
    discrimination: Array
    key: Array
    misconception: Array
    lure: Array
    quizzes: Array


@dataclass(frozen=True)
class School:
    """`scheme` (-1 for none), `rates_confidence` and `year` are per class, and the rest per student."""

    scheme: Array
    rates_confidence: Array
    year: Array
    group: Array
    activity: Array
    premium: Array
    ability: Array
    growth: Array
    by_subject: Array
    holds: Array


def make_bank(answers: int, random: Generator) -> Bank:
    questions, subjects = scaled(answers, 40, 27_613), min(388, scaled(answers, 12, 388))
    counts = [1, max(2, subjects // 43), max(3, round(subjects / 5.6))]
    counts.append(subjects - sum(counts))
    starts = np.cumsum([0, *counts])
    below = [starts[level] + np.arange(count) * counts[level] // count for level, count in enumerate(counts[1:])]
    parents = np.concatenate([[-1], *below])
    skill = starts[3] + np.sort(random.choice(counts[3], questions, p=random.dirichlet(np.full(counts[3], 2.0))))
    topic = parents[skill]
    kinds = random.random((questions, MISCONCEPTIONS_PER_TOPIC)).argsort(axis=1)[:, : OPTIONS - 1]
    return Bank(
        parents=parents,
        levels=np.repeat(np.arange(4), counts),
        skill=skill,
        second_skill=np.where(random.random(questions) < 0.15, random.integers(starts[3], subjects, questions), -1),
        topic=topic,
        strand=parents[topic],
        difficulty=random.normal(0, 0.4, subjects)[skill] + random.normal(-0.8, 0.85, questions),
        discrimination=random.lognormal(0, 0.3, questions),
        key=random.integers(0, OPTIONS, questions).astype(np.int8),
        misconception=((topic[:, None] - starts[2]) * MISCONCEPTIONS_PER_TOPIC + kinds).astype(np.int16),
        lure=random.normal(0, 0.7, (questions, OPTIONS - 1)).astype(np.float32),
        quizzes=_quizzes(questions, random),
    )


def _quizzes(questions: int, random: Generator) -> Array:
    """Runs of related questions, and half as many revision quizzes that mix the questions of a few runs."""
    runs = np.arange(0, questions, QUIZ_LENGTH)[:, None] + np.arange(QUIZ_LENGTH)
    mixed = random.random((len(runs) // 2, 4 * QUIZ_LENGTH)).argsort(axis=1)[:, :QUIZ_LENGTH]
    revision = random.integers(0, questions, (len(mixed), 1)) + mixed
    return np.concatenate([runs, revision]).astype(np.int32) % np.int32(questions)


def make_school(answers: int, bank: Bank, random: Generator) -> School:
    students = scaled(answers, 30, 118_971)
    classes = max(2, students // 15)
    group = random.choice(classes, students, p=random.dirichlet(np.full(classes, 4.0)))
    premium = random.random(students) < 0.27
    ability = random.normal(0, 0.6, classes)[group] + random.normal(0.07, 0.85, students) - 0.25 * premium
    broad = int(np.count_nonzero(bank.levels < 3))
    chance = 0.45 / (1 + np.exp(ability, dtype=np.float32))
    return School(
        scheme=np.where(random.random(classes) < 0.5, random.integers(0, scaled(answers, 2, 60), classes), -1),
        rates_confidence=random.permutation(classes) % 4 == 0,
        year=random.integers(2003, 2010, classes),
        group=group,
        activity=random.lognormal(0, 0.55, classes)[group] * random.lognormal(0, 0.55, students),
        premium=premium,
        ability=ability,
        growth=random.normal(0.2, 0.3, students),
        by_subject=0.35 * random.standard_normal((students, broad), np.float32),
        holds=random.random((students, bank.misconception.max() + 1), np.float32) < chance[:, None],
    )
