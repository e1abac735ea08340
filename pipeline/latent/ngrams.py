"""Texts as vectors of their character n-grams, which needs no vocabulary, language or download.

Case and the values of digits are ignored, so that questions made from one template come out alike. The n-grams are
weighted by their rarity and then hashed, with signs, into a fixed number of dimensions.
"""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from pipeline.compiled import Array, kernel

_SHORTEST, _LONGEST, _MOST_CHARACTERS = 2, 5, 2_000
_BUCKET_BITS = 18


def rarities(texts: pl.Series) -> Array:
    """The inverse document frequency of each bucket of n-grams."""
    counts = np.bincount(_present(texts).indices, minlength=1 << _BUCKET_BITS)
    return np.asarray(np.log((1 + len(texts)) / (1 + counts)) + 1, np.float32)


def ngram_vectors(texts: pl.Series, rarity: Array, dimensions: int) -> Array:
    """A row for each text. One that is null or blank gives zeros."""
    present = _present(texts)
    place, sign = np.divmod(present.indices % (2 * dimensions), 2)
    weights = rarity[present.indices] * (2 * sign - 1).astype(np.float32)
    return np.asarray(csr_array((weights, place, present.indptr), shape=(len(texts), dimensions)).toarray())


def _present(texts: pl.Series) -> csr_array:
    """Text x bucket, with one entry for each bucket that a text's n-grams fall in."""
    plain = texts.fill_null("").str.head(_MOST_CHARACTERS).str.normalize("NFKC").str.to_lowercase()
    plain = plain.str.replace_all(r"\d", "0").str.replace_all(r"\s+", " ").str.strip_chars()
    characters = np.frombuffer("".join(plain.to_list()).encode("utf-32-le"), np.uint32)
    ends = np.cumsum(plain.str.len_chars().to_numpy(), dtype=np.int64)
    buckets, starts = np.empty(len(characters) * (_LONGEST - _SHORTEST + 1), np.int32), np.zeros(len(ends) + 1, int)
    _hash_ngrams(characters, ends, np.full(1 << _BUCKET_BITS, -1, np.int32), buckets, starts)
    found = buckets[: starts[-1]]
    return csr_array((np.ones(len(found), bool), found, starts), shape=(len(texts), 1 << _BUCKET_BITS))


@kernel
def _hash_ngrams(characters: Array, ends: Array, last_text: Array, buckets: Array, starts: Array) -> None:
    count = 0
    for text in range(len(ends)):
        for first in range(ends[text - 1] if text else 0, ends[text]):
            hashed = np.uint64(0)
            for last in range(first, min(first + _LONGEST, ends[text])):
                hashed = (hashed ^ (hashed >> np.uint64(29)) ^ np.uint64(characters[last])) * np.uint64(
                    0x9E3779B97F4A7C15
                )
                bucket = hashed >> np.uint64(64 - _BUCKET_BITS)
                if last - first + 1 >= _SHORTEST and last_text[bucket] != text:
                    last_text[bucket], buckets[count] = text, bucket
                    count += 1
        starts[text + 1] = count
