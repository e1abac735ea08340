"""Saving a family's state as data: arrays, tables and JSON, never pickles."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pipeline.featurize.family import State
from pipeline.files import read_json, write_json


def unsavable(value: object) -> str | None:
    """The type of the first thing in `value` that a state may not hold."""
    if isinstance(value, dict):
        parts = (unsavable(part) if isinstance(name, str) else "name that is not text" for name, part in value.items())
        return next(filter(None, parts), None)
    if isinstance(value, np.ndarray):
        return "array of objects" if value.dtype.hasobject else None
    plain = value is None or isinstance(value, pl.DataFrame | np.number | np.bool_ | bool | int | float | str)
    return None if plain else type(value).__name__


def save_state(state: State, folder: Path) -> None:
    folder.mkdir(parents=True)
    files: list[str] = []

    def outline(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: outline(part) for name, part in value.items()}
        if isinstance(value, pl.DataFrame):
            files.append(f"{len(files)}.parquet")
            value.write_parquet(folder / files[-1], compression="lz4")
        elif isinstance(value, np.ndarray):
            files.append(f"{len(files)}.npy")
            np.save(folder / files[-1], value, allow_pickle=False)
        else:
            return value.item() if isinstance(value, np.generic) else value
        return [files[-1]]

    write_json(folder / "state.json", outline(state))


def load_state(folder: Path) -> State:
    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: filled(part) for name, part in value.items()}
        if not isinstance(value, list):
            return value
        path = folder / value[0]
        return np.load(path) if path.suffix == ".npy" else pl.read_parquet(path, glob=False)

    return dict(filled(read_json(folder / "state.json")))
