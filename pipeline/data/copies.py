"""Students who are in a log twice under different ids, found by how unlikely their agreement is."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.compiled import Array, in_threads
from pipeline.data import _copy_kernels as kernels
from pipeline.data.cells import Cells, count_cells
from pipeline.data.fingerprints import fingerprint_matches
from pipeline.data.log import Log

COLUMNS = ("student", "question", "correct", "option")
"""What the search reads, beside the signals."""
_STEPS_A_CELL, _LEAST_STEPS = 16, 30_000_000
_KEPT, _CHUNK = 3, 8192
# In nats, beyond what the best of all pairs reaches by chance: for a lone pair, and for one of many exact pairs.
_ALONE, _AMONG_MANY = 7.0, 3.0
_MANY = 5
# What this share of all students answered is a pattern that the questions invite.
_COMMON = 0.1
_ONE_OPTION = 0.9
_SPARE = 2 / 3
_NAMED = 3


def find_copies(answers: pl.DataFrame, cells: Cells, signals: Sequence[str]) -> Array:
    """For each student's code, the first code among them and their copies."""
    students = np.flatnonzero(np.diff(cells.starts))
    pairs = _pairs(answers, _matches(cells, students), fingerprint_matches(answers, signals), len(students) ** 2 / 2)
    one, other = pairs.to_numpy().T
    first = np.arange(len(cells.starts) - 1, dtype=np.int32)
    while (first[one] != first[other]).any():
        least = np.minimum(first[one], first[other])
        for ends in (one, other):
            np.minimum.at(first, first[ends], least)
        first = first[first]
    common = np.bincount(first)[first] > max(_MANY, _COMMON * len(students))
    return np.where(common, np.arange(len(first), dtype=np.int32), first)


def spare_students(cells: Cells, first: Array) -> Array:
    """For each student's code, whether a fuller copy holds most of their questions, so that they add little."""
    sizes, spare = np.diff(cells.starts), np.zeros(len(first), bool)
    copies = np.flatnonzero(np.bincount(first)[first] > 1)
    fullest: dict[int, Array] = {}
    for student in copies[np.argsort(-sizes[copies], kind="stable")]:
        own = cells.question[cells.starts[student] : cells.starts[student + 1]]
        held = fullest.setdefault(first[student], own)
        spare[student] = held is not own and np.isin(own, held).mean() >= _SPARE
    return spare


def copies_note(first: Array, spare: Array, ids: pl.Series) -> list[str]:
    """What `find_copies` and `spare_students` found, for the user."""
    copies = np.flatnonzero(first != np.arange(len(first)))
    what = "Students whose answers copy another's, each kept with the original in every split, block and fold"
    once = f"Copies that add little to a fuller one, left out of training so that they count once: {spare.sum():,}."
    return _listed(what, ids.gather(copies), ids.gather(first[copies])) + [once] * bool(spare.any())


def copied_from(log: Log, rows: pl.DataFrame) -> pl.DataFrame:
    """Each `student` of `rows` whose labelled answers copy another student's in the log, and that `original`.

    `rows` is coded like the log, with new ids after the log's. So is the result.
    """
    names = [name for name in (*COLUMNS, *log.catalog.signals) if name in rows and name in log.answers]
    stored, offset = log.answers.select(names), log.catalog.size("student")
    rows = rows.select(names).drop_nulls(names[:3]) if "correct" in names else stored.clear()
    if rows.is_empty():
        return rows.select("student", original="student")
    scored = rows.sort("student", maintain_order=True).with_columns(pl.col("student") + offset)
    answers = pl.concat([stored, scored], how="vertical_relaxed")
    students = scored["student"].unique().to_numpy().astype(np.int64)
    matches = _matches(count_cells(answers)[0], students)
    matches = matches.filter(pl.col("other") < offset, pl.col("other") != pl.col("student") - offset)
    marks = fingerprint_matches(answers, [name for name in log.catalog.signals if name in names])
    marks = marks.filter(pl.col("one") < offset, pl.col("other") >= offset, pl.col("one") != pl.col("other") - offset)
    pairs = _pairs(answers, matches, marks, len(students) * offset)
    found = pairs.group_by(student=pl.col("other") - offset).agg(original=pl.col("one").min())
    return found.sort("student")


def copied_note(copied: pl.DataFrame, ids: pl.Series) -> list[str]:
    """What `copied_from` found, for the user. `ids` includes those of the new students."""
    what = "Students in these rows who have a copy in training, so that their scores flatter the model"
    return _listed(what, ids.gather(copied["student"]), ids.gather(copied["original"]))


def _listed(what: str, copies: pl.Series, originals: pl.Series) -> list[str]:
    named = [f"{copy!r} is {original!r}" for copy, original in zip(copies[:_NAMED], originals[:_NAMED], strict=True)]
    return [f"{what}: {len(copies):,} ({', '.join(named)}{', ...' * (len(copies) > _NAMED)})."] if named else []


def _matches(cells: Cells, students: Array) -> pl.DataFrame:
    """Each of `students`' few likeliest copies. The work is linear in the log, beyond a floor that small logs get."""
    sizes = np.diff(cells.starts)
    edges = np.zeros((cells.question.max() + 1) * kernels.OUTCOMES + 1, np.int32)
    index = kernels.Index(np.empty_like(cells.question), edges, np.empty_like(cells.question))
    digests = np.zeros(len(sizes), np.int64)
    kernels.tokenise(cells, index.token, edges, digests)
    np.cumsum(edges, out=edges)
    kernels.fill_holders(cells.starts, index.token, edges.copy(), index.holders)
    _, first, kind = np.unique(digests, return_index=True, return_inverse=True)
    twins = np.where(first[kind] == np.arange(len(sizes)), -1, first[kind])
    budgets = sizes * max(_STEPS_A_CELL, _LEAST_STEPS // max(sizes[students].sum(), 1))
    shape = (len(sizes), _KEPT)
    found = kernels.Matches(np.full(shape, -1, np.int32), np.zeros(shape), np.zeros(shape, np.int32))
    chunks = np.array_split(students, len(students) // _CHUNK + 1)
    in_threads(lambda chunk: kernels.search(cells, index, chunk, budgets, twins, found), chunks)
    columns = {name: values.ravel() for name, values in found._asdict().items()}
    return pl.DataFrame({"student": np.arange(len(sizes)).repeat(_KEPT), **columns}).filter(pl.col("other") >= 0)


def _pairs(answers: pl.DataFrame, matches: pl.DataFrame, marks: pl.DataFrame, n_pairs: float) -> pl.DataFrame:
    """The matches of results, and of fingerprints, that chance would not give among `n_pairs`. `one` is lower."""
    chance = math.log(max(n_pairs, 1))
    by_results = _without_guessers(_convincing(matches, chance), answers)
    return pl.concat([by_results, marks.filter(pl.col("evidence") >= chance + _ALONE).drop("evidence")])


def _convincing(matches: pl.DataFrame, chance: float) -> pl.DataFrame:
    ends = {"one": pl.min_horizontal("student", "other"), "other": pl.max_horizontal("student", "other")}
    pairs = matches.with_columns(**ends).group_by("one", "other").agg(pl.col("evidence", "clashes").min())
    evidence, clashes = pairs["evidence"].to_numpy(), pairs["clashes"].to_numpy()
    # Real students who share a habit can agree closely, though seldom exactly.
    close = evidence - kernels.CLASH_COST * clashes >= 2 * (chance + _ALONE)
    exact = (clashes == 0) & (evidence >= _bar(evidence[clashes == 0], evidence[clashes == 1], chance))
    return pairs.filter(close | exact).select("one", "other")


def _bar(exact: Array, near: Array, chance: float) -> float:
    """The evidence that an exact pair needs. Many such pairs lower it, as in Benjamini and Hochberg's procedure.

    Chance gives more pairs that differ on one question than on none, so those `near` misses check the model.
    """
    exact, counts = np.sort(exact)[::-1], np.arange(1, len(exact) + 1)
    misses = len(near) - np.searchsorted(np.sort(near), exact)
    passed = (exact >= chance - np.log(counts) + _AMONG_MANY) & (counts >= _MANY + 3 * misses)
    return float(exact[passed].min(initial=chance + _ALONE))


def _without_guessers(pairs: pl.DataFrame, answers: pl.DataFrame) -> pl.DataFrame:
    """Students who pick one option throughout agree with each other, and are not copies."""
    if "option" not in answers or pairs.is_empty():
        return pairs
    picks = answers.filter(pl.col("student").is_in(pairs["one"].cast(pl.Int32).implode())).drop_nulls("option")
    shares = picks.group_by("student").agg(share=pl.col("option").unique_counts().max() / pl.len())
    guessers = shares.filter(pl.col("share") >= _ONE_OPTION)["student"].cast(pairs["one"].dtype)
    return pairs.filter(~pl.col("one").is_in(guessers.implode()))
