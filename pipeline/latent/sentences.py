"""Sentence encoders in ONNX form, from the Hugging Face hub or from a folder. They need the `text` extra."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pipeline.compiled import Array, in_threads
from pipeline.errors import UserError

_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")
_TOKENIZER, _NETWORKS = "tokenizer.json", ("onnx/model.onnx", "model.onnx")
ENCODER_FILES = (_TOKENIZER, *_NETWORKS)
_MOST_TOKENS = 128


def missing_extra() -> str | None:
    """What to install, if anything, before an encoder can be loaded."""
    absent = [name for name in _LIBRARIES if find_spec(name) is None]
    return f'A sentence encoder needs {absent[0]}. Install it with: pip install ".[text]"' if absent else None


def download(name: str, revision: str | None = None) -> Path:
    """The folder of the hub's cache that holds the model. The folder's name is its revision."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(ENCODER_FILES)))
    except (OSError, HFValidationError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(
            f"The encoder '{name}' is no folder with a model in it, and could not be fetched from the hub: {reason}"
        ) from error


def files_in(folder: Path) -> dict[str, Path]:
    return {name: folder / name for name in ENCODER_FILES if (folder / name).is_file()}


@dataclass(frozen=True)
class SentenceEncoder:
    """A transformer whose token vectors are averaged."""

    tokenizer: Any
    network: Any

    def vectors(self, texts: pl.Series) -> Array:
        """A row for each text, or NaN where it is null. Each is run alone, so it does not depend on the others."""
        distinct = texts.drop_nulls().unique().to_list()
        found = dict(zip(distinct, in_threads(self._vector, distinct), strict=True))
        table = np.full((len(texts), len(self._vector(""))), np.nan, np.float32)
        for row, text in enumerate(texts):
            table[row] = found.get(text, np.nan)
        return table

    def _vector(self, text: str) -> Array:
        ids = np.array([self.tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self.network.run(None, {each.name: inputs[each.name] for each in self.network.get_inputs()})[0]
        return np.asarray(output.reshape(-1, output.shape[-1]).mean(axis=0))


def load_encoder(files: Mapping[str, Path]) -> SentenceEncoder:
    """`files` has the path of each of `ENCODER_FILES` that the model has."""
    networks = [files[name] for name in _NETWORKS if name in files]
    if not networks or _TOKENIZER not in files:
        raise UserError(f"A sentence encoder needs the files {_TOKENIZER}, and {' or '.join(_NETWORKS)}.")
    paths = files[_TOKENIZER], networks[0]
    return _load(*paths, changed=tuple(path.stat().st_mtime_ns for path in paths))


@lru_cache(maxsize=2)
def _load(tokenizer_file: Path, network: Path, changed: tuple[int, ...]) -> SentenceEncoder:
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    tokenizer, options = Tokenizer.from_file(str(tokenizer_file)), onnxruntime.SessionOptions()
    tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
    options.intra_op_num_threads = 1
    return SentenceEncoder(tokenizer.compile(), onnxruntime.InferenceSession(network, options))
