"""Simulated learners whose true chance on each subject is known at the end of their log."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit


@dataclass(frozen=True)
class World:
    """`change` is how far, in logits, a third of the students rise and another third fall over their answers."""

    students: int = 300
    answers: int = 60
    subjects: int = 4
    change: float = 2.0
    subject_spread: float = 0.5
    in_blocks: bool = False


def simulate(world: World, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The log, and each student's final mean chance on each subject's questions."""
    random, shape = np.random.default_rng(seed), (world.students, world.answers)
    easiness = random.normal(0.3, 0.8, (world.subjects, 20))
    start = random.normal(size=(world.students, 1)) + random.normal(0, world.subject_spread, (shape[0], world.subjects))
    kind, progress = np.arange(world.students) % 3 - 1, np.linspace(-0.5, 0.5, world.answers)
    subject, number = random.integers(world.subjects, size=shape), random.integers(20, size=shape)
    if world.in_blocks:
        subject = np.repeat(subject[:, ::10], 10, axis=1)[:, : world.answers]
    level = np.take_along_axis(start, subject, axis=1) + world.change * kind[:, None] * progress
    log = pl.DataFrame({
        "user_id": np.repeat(np.arange(world.students), world.answers),
        "item_id": (subject * 20 + number).ravel(),
        "skill_id": subject.ravel(),
        "timestamp": np.tile(1_700_000_000 + 60 * np.arange(shape[1]) + 86_400 * (np.arange(shape[1]) // 10), shape[0]),
        "correct": (random.random(shape) < expit(level + easiness[subject, number])).astype(int).ravel(),
    })  # fmt: skip
    final = expit((start + world.change * kind[:, None] / 2)[:, :, None] + easiness).mean(axis=2)
    truth = pl.DataFrame({
        "student": np.repeat(np.arange(world.students), world.subjects).astype(str),
        "subject_id": np.tile(np.arange(world.subjects), world.students).astype(str),
        "kind": np.array(["declining", "steady", "improving"])[np.repeat(kind + 1, world.subjects)],
        "truth": final.ravel(),
    })  # fmt: skip
    return log, truth
