"""What questions look like: their wording, or the user's own vectors. No results are used.

Each question is encoded once, and its most alike questions are found. `ability` and `similar_questions` use them if
they name this stage in `needs`, and so can judge a question that nobody has answered yet.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field

from pipeline.features import Array, Catalog, Layout, Settings, State, View
from pipeline.latent.likeness import Cells, Points, find_alike, packed, unit
from pipeline.latent.ngrams import ngram_vectors, rarities
from pipeline.latent.sentences import ENCODER_FILES, download, files_in, load_encoder, missing_extra
from pipeline.latent.subjects import question_weights

LABELS = False

# Vectors this short are taken to be measures, such as a reading age, and each is also given a linear trend.
_MOST_TRAITS = 32
_QUESTIONS_A_CALL = 8_192


class Params(Settings):
    encoder: str | None = None
    """A sentence encoder in ONNX form, to use beside the n-grams: a folder, or a name on the Hugging Face hub, such as
    `Xenova/all-MiniLM-L6-v2`. It needs the `text` extra."""
    dimensions: int = Field(1024, ge=16, le=16_384)
    """How many numbers each question's character n-grams are hashed into."""
    neighbours: int = Field(24, ge=1, le=64)
    """Alike questions kept for each question."""


def check(params: Params, layout: Layout) -> str | None:
    if not layout.text:
        return "text needs the questions' wording or vectors. Set `data.columns.text` or `data.vectors`."
    return missing_extra() if params.encoder else None


def optional_files(params: Params) -> list[str]:
    return [f"{params.encoder}/{name}" for name in ENCODER_FILES] if params.encoder else []


def provides() -> list[str]:
    return []


def fit(source: pl.DataFrame, params: Params, catalog: Catalog, files: Mapping[str, Path]) -> State:
    """Neighbours are taken from the questions that have answers."""
    every, text = np.arange(catalog.size("question")), catalog.question_text
    state: State = {"rarity": None if text is None else rarities(text), "revision": None}
    if params.encoder and text is not None and not files:
        state["revision"] = download(params.encoder).name
    measures = _measures(every, state, params, catalog, files)
    state["scales"] = {name: _scales(values) for name, values in measures.items()}
    points, traits = _encoded(every, measures, state, params, catalog)
    cells = Cells.of(points.vectors, np.unique(View(source).question))
    known = vars(find_alike(points, every, points, cells, params.neighbours)) | {"traits": traits}
    return state | {"vectors": points.vectors, "cells": vars(cells), "known": known}


def per_question(state: State, params: Params, catalog: Catalog, files: Mapping[str, Path]) -> dict[str, Array]:
    """Questions first met since `fit` are encoded here."""
    new = np.arange(len(state["vectors"]), catalog.size("question"))
    if not len(new):
        return dict(state["known"])
    points, traits = _encoded(new, _measures(new, state, params, catalog, files), state, params, catalog)
    bank = Points(state["vectors"], question_weights(catalog))
    added = vars(find_alike(points, new, bank, Cells(**state["cells"]), params.neighbours)) | {"traits": traits}
    return {name: np.concatenate([values, added[name]]) for name, values in state["known"].items()}


def transform(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select("row")


def _measures(
    codes: Array, state: State, params: Params, catalog: Catalog, files: Mapping[str, Path]
) -> dict[str, Array]:
    """Matrices with a row for each question, and NaN where it lacks text or a vector."""
    measures = {} if catalog.question_vectors is None else {"given": catalog.question_vectors[codes]}
    if catalog.question_text is not None:
        text = catalog.question_text.gather(codes)
        measures["length"] = np.log(text.str.len_chars().cast(pl.Float32).to_numpy() + 10)[:, None]
        if params.encoder:
            own = {name.removeprefix(f"{params.encoder}/"): path for name, path in files.items()}
            found = own or files_in(download(params.encoder, state["revision"]))
            measures["sentences"] = unit(load_encoder(found).vectors(text))
            measures["sentences"][text.is_null().to_numpy()] = np.nan
    return measures


def _scales(values: Array) -> Array:
    """Each column's mean and spread. Those of an embedding share one spread, which keeps its geometry."""
    known = values[np.isfinite(values).all(axis=1)]
    if not len(known):
        return np.stack([np.zeros(values.shape[1]), np.ones(values.shape[1])])
    spread = known.std(axis=0) if values.shape[1] <= _MOST_TRAITS else np.ones(values.shape[1])
    return np.stack([known.mean(axis=0), np.where(spread > 1e-6 * np.abs(known).max(axis=0), spread, 1)])


def _encoded(
    codes: Array, measures: Mapping[str, Array], state: State, params: Params, catalog: Catalog
) -> tuple[Points, Array]:
    """The questions as points, in which n-grams, sentence vectors and the user's count equally, and their traits."""
    scaled = {
        name: np.nan_to_num((measures[name] - mean) / spread, posinf=0, neginf=0).astype(np.float32)
        for name, (mean, spread) in state["scales"].items()
    }

    def vectors(rows: Array) -> Array:
        parts = [values[rows] for name, values in scaled.items() if name != "length"]
        if catalog.question_text is not None:
            parts.append(ngram_vectors(catalog.question_text.gather(codes[rows]), state["rarity"], params.dimensions))
        return packed(np.hstack([unit(part) for part in parts]))

    batches = np.array_split(np.arange(len(codes)), len(codes) // _QUESTIONS_A_CALL + 1)
    traits = [values.clip(-4, 4) for values in scaled.values() if values.shape[1] <= _MOST_TRAITS]
    points = Points(np.concatenate([vectors(rows) for rows in batches]), question_weights(catalog)[codes])
    return points, np.hstack([np.empty((len(codes), 0), np.float32), *traits])
