"""Who answers what and when, and which option they choose."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pipeline.compiled import Array
from pipeline.data.simulate.world import OPTIONS, QUIZ_LENGTH, Bank, School

START = 1_535_760_000  # 1 September 2018
DAYS = 600
GUESS = 0.12
_DAY = 86_400


@dataclass(frozen=True)
class Sittings:
    """Each is one student at one quiz, sorted by student and time. `asked` marks the questions that they answered."""

    student: Array
    quiz: Array
    start: Array
    asked: Array


@dataclass(frozen=True)
class Responses:
    """One row per answer. `chances` are those of each option, given all that the simulator knew beforehand."""

    sitting: Array
    position: Array
    question: Array
    time: Array
    option: Array
    confidence: Array
    chances: Array


def schedule(total: int, bank: Bank, school: School, random: Generator) -> Sittings:
    """Sittings with exactly `total` answers, in which no student meets a question twice."""
    wanted = 1.25 * total / QUIZ_LENGTH
    while np.count_nonzero((sittings := _sittings(wanted, bank, school, random)).asked) < total:
        wanted *= 1.15
    places = np.flatnonzero(sittings.asked)
    sittings.asked.flat[random.choice(places, len(places) - total, replace=False)] = False
    return sittings


def _sittings(wanted: float, bank: Bank, school: School, random: Generator) -> Sittings:
    """Each class works through a stretch of its scheme's quizzes, and each student sits some of those."""
    quizzes, classes = len(bank.quizzes), len(school.scheme)
    counts = np.clip(np.rint(wanted * school.activity / school.activity.sum()), 1, quizzes).astype(np.int64)
    set_count = np.ones(classes, np.int64)
    np.maximum.at(set_count, school.group, counts)
    student = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    group = school.group[student]
    nth = np.arange(len(student)) - np.repeat(np.cumsum(counts) - counts, counts)
    week = ((nth + random.random(len(counts))[student]) * set_count[group] / counts[student]).astype(np.int64)
    topic_ranks = random.random((school.scheme.max() + 2, len(bank.parents)))[:, bank.topic[bank.quizzes[:, 0]]]
    courses = (topic_ranks + random.normal(0, 0.1, topic_ranks.shape)).argsort(axis=1)
    first = (quizzes * random.random(classes) ** 2).astype(np.int64)
    quiz = courses[school.scheme[group], (first[group] + week) % quizzes]
    pace = np.clip(DAYS // set_count, 1, 7)
    day = (random.random(classes) * np.maximum(DAYS - pace * set_count, 0)).astype(np.int64)[group] + week * pace[group]
    homework = random.random(len(student)) < 0.6
    at_home = (random.random(len(student)) * np.minimum(pace[group], 3)).astype(np.int64) * 24 + 16
    hour = np.where(homework, at_home + 5 * random.random(len(student)), random.integers(9, 15, classes)[group])
    start = START + day * _DAY + (hour * 3600).astype(np.int64) + random.integers(0, 240, len(student))
    return Sittings(student, quiz, start, _asked(student, bank.quizzes[quiz], len(bank.key), random))


def _asked(student: Array, questions: Array, bank_size: int, random: Generator) -> Array:
    """Some students stop early, and questions that they have met are skipped."""
    stop = np.where(random.random(len(student)) < 0.15, random.integers(1, QUIZ_LENGTH, len(student)), QUIZ_LENGTH)
    _, firsts = np.unique(student[:, None].astype(np.int64) * bank_size + questions, return_index=True)
    asked = np.zeros(questions.shape, bool)
    asked.flat[firsts] = True
    asked &= np.arange(QUIZ_LENGTH) < stop[:, None]
    return asked


def respond(sittings: Sittings, bank: Bank, school: School, order_effect: float, random: Generator) -> Responses:
    """Answer every sitting's first question, then every second one, so that each can depend on the one before."""
    form = _form(sittings, school, random)
    clock = sittings.start.copy()
    primed = np.full(len(clock), -1, np.int16)
    parts = []
    for position in range(QUIZ_LENGTH):
        sitting = np.flatnonzero(sittings.asked[:, position]).astype(np.int32)
        student, question = sittings.student[sitting], bank.quizzes[sittings.quiz[sitting], position]
        offered = bank.misconception[question]
        pull = 1.2 * school.holds[student[:, None], offered] + order_effect * (offered == primed[sitting, None])
        ability = form[sitting] + school.by_subject[student, bank.strand[question]]
        ability += school.by_subject[student, bank.topic[question]] + random.normal(0, 0.4, len(sitting))
        logit = bank.discrimination[question] * (ability - bank.difficulty[question]) - 0.4 * pull.sum(axis=1)
        chances = _chances(logit, bank.lure[question] + pull)
        past_key = (random.random((len(sitting), 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        primed[sitting] = np.where(past_key > 0, offered[np.arange(len(sitting)), past_key - 1], -1)
        clock[sitting] += random.lognormal(3.6, 0.7, len(sitting)).astype(np.int64)
        key = bank.key[question]
        parts.append((
            sitting,
            np.full(len(sitting), position, np.int8),
            question,
            clock[sitting],
            ((key + past_key) % OPTIONS).astype(np.int8),
            25 * np.clip(np.rint(2.8 + 0.6 * logit + random.normal(0, 1, len(sitting))), 0, 4).astype(np.int8),
            np.take_along_axis(chances, (np.arange(OPTIONS) - key[:, None]) % OPTIONS, axis=1),
        ))  # fmt: skip
    return Responses(*map(np.concatenate, zip(*parts, strict=True)))


def _form(sittings: Sittings, school: School, random: Generator) -> Array:
    """General ability at each sitting: it grows, wanders, and has good and bad days."""
    student = sittings.student
    walk = random.normal(0, 0.07, len(student)).cumsum()
    walk -= walk[np.searchsorted(student, student)]
    years = (sittings.start - START) / (365 * _DAY) - DAYS / 730
    form: Array = school.ability[student] + school.growth[student] * years + walk + random.normal(0, 0.3, len(student))
    return form


def _chances(logit: Array, lures: Array) -> Array:
    """The chance of the key, and then of each option after it."""
    correct = GUESS + (1 - GUESS) / (1 + np.exp(-logit))
    weights = np.exp(lures)
    wrong = (1 - correct)[:, None] * weights / weights.sum(axis=1, keepdims=True)
    return np.column_stack([correct, wrong]).astype(np.float32)
