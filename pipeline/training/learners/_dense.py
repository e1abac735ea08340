"""What the linear models and the MLP share: scaled inputs, and layers of weights saved as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.compiled import Array, in_threads, kernel
from pipeline.training.learners import Batch, Predictor

_SAMPLE, _BATCH = 8_000, 2_048


@dataclass(frozen=True)
class Scaler:
    """Centres each input and tames its tails. A missing value becomes the centre. The offset is the last input."""

    centre: Array
    scale: Array

    @classmethod
    def fit(cls, x: Array) -> "Scaler":
        sample = x[:: len(x) // _SAMPLE + 1].astype(np.float64)
        sample[:, np.isnan(sample).all(axis=0)] = 0
        centre = np.nanmedian(sample, axis=0)
        gaps = np.abs(sample - centre)
        # A column that is mostly one value has no median gap, so the mean gap stands in.
        usual, mean = np.nanmedian(gaps, axis=0), np.nanmean(gaps, axis=0)
        scale = np.where(usual > 0, 2 * usual, 4 * mean)
        return cls(centre.astype(np.float32), np.where(scale > 1e-20, scale, 1).astype(np.float32))

    def __call__(self, x: Array, offset: Array) -> Array:
        """The arcsinh of each standardised input, as a kernel and a logarithm, since those vectorise."""
        scaled = np.ones((x.shape[1] + 1, len(x)), np.float32)
        _exp_arcsinh(np.ascontiguousarray(x.T, np.float32), self.centre, self.scale, scaled)
        np.log(scaled, out=scaled)
        scaled[-1] = offset
        return scaled.T


@kernel
def _exp_arcsinh(columns: Array, centre: Array, scale: Array, out: Array) -> None:
    zero, one, most = np.float32(0), np.float32(1), np.float32(1e4)
    for column in range(len(columns)):
        values, results, middle, unit = columns[column], out[column], centre[column], scale[column]
        for row in range(len(values)):
            z = (values[row] - middle) / unit
            size = abs(z) if abs(z) > zero else zero  # NaN fails the test.
            size = size if size < most else most
            size += np.sqrt(size * size + one)
            results[row] = one / size if z < zero else size


def forward(x: Array, layers: Sequence[Array]) -> Array:
    """`layers` alternates weights and biases, with ReLU between."""
    for number in range(0, len(layers), 2):
        x = (np.maximum(x, 0) if number else x) @ layers[number] + layers[number + 1]
    return np.asarray(x[:, 0])


def save(folder: Path, scaler: Scaler, layers: Sequence[Array]) -> Array:
    """Save a network whose output is the whole logit, and return the weight that it puts on each input."""
    np.savez(folder / "model.npz", scaler.centre, scaler.scale, *(layer.astype(np.float32) for layer in layers))
    return np.asarray(np.linalg.norm(layers[0][:-1], axis=1))


def load(folder: Path, threads: int) -> Predictor:
    with np.load(folder / "model.npz") as arrays:
        centre, scale, *layers = arrays.values()
    scaler = Scaler(centre, scale)

    def predict(x: Array, offset: Array) -> Array:
        spans = [slice(start, start + _BATCH) for start in range(0, len(x), _BATCH)]
        logits = in_threads(lambda span: forward(scaler(x[span], offset[span]), layers), spans)
        return np.asarray(np.concatenate(logits) - offset)

    return predict


def scaled(train: Batch) -> tuple[Scaler, Array]:
    scaler = Scaler.fit(train.x)
    return scaler, np.ascontiguousarray(scaler(train.x, train.offset))
