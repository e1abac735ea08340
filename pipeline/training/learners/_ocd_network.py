"""The network behind the `ocd` learner, and its training. Importing this module imports PyTorch."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.compiled import Array
from pipeline.featurize.state import load_state, save_state
from pipeline.featurize.view import MISSING, at
from pipeline.files import read_json, write_json
from pipeline.training.learners import Batch, Job, Predictor
from pipeline.training.learners._ocd_inputs import SLOTS, Params, Windows
from pipeline.training.metrics import log_loss

_SHAPE, _WEIGHTS = "network.json", "weights"
_QUESTIONS, _OPTIONS, _RESULTS = slice(1 + SLOTS), slice(1 + SLOTS, 1 + 2 * SLOTS), slice(1 + 2 * SLOTS, None)
_REPEATS, _LATE_RATE, _SCORING_BATCH = 10, 0.3, 1024


class Network(nn.Module):
    """From windows to logits. Questions that training never met share the first embedding, which stays at zero."""

    vocabulary: Tensor

    def __init__(self, params: Params, codes: int, known: int, options: int, outputs: int) -> None:
        super().__init__()
        self.options, self.outputs = options, outputs
        self.register_buffer("vocabulary", torch.zeros(codes, dtype=torch.int64))
        self.embed = nn.Embedding(known + 1, params.embedding, padding_idx=0)
        self.slot = nn.Sequential(
            nn.Linear(params.embedding + _REPEATS * (options + 2), params.channels),
            nn.Dropout(params.dropout),
            nn.Linear(params.channels, params.channels),
        )
        self.branches = nn.ModuleList(_branch(params.channels, width, params.depth) for width in params.kernels)
        self.summary = nn.Sequential(nn.Linear(params.channels, params.embedding), nn.ReLU())
        self.hidden = nn.Sequential(nn.Linear(2 * params.embedding, params.hidden), nn.ReLU())
        self.last = nn.Linear(params.hidden, outputs)
        # Embeddings start at about unit length, so the unscaled attention is not saturated; and logits at the offset.
        self.embed.weight.data *= params.embedding**-0.5
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, codes: Array) -> Tensor:
        embedded = self.embed(torch.from_numpy(at(self.vocabulary.numpy(), codes[:, _QUESTIONS].ravel(), 0)))
        target, questions = embedded.view(len(codes), 1 + SLOTS, -1).split([1, SLOTS], dim=1)
        answers = [_one_hot(codes[:, _OPTIONS], self.options), _one_hot(codes[:, _RESULTS], 2)]
        slots = self.slot(torch.cat([questions, *answers], dim=2)).transpose(1, 2).contiguous()
        scales = torch.stack([branch(slots) for branch in self.branches]).mean(dim=0)
        empty = torch.from_numpy(codes[:, 1 : 1 + SLOTS] == MISSING)
        attention = (questions * target).sum(dim=2).masked_fill(empty, -1e9).softmax(dim=1)
        pooled = (scales * attention[:, None]).sum(dim=2)
        logits: Tensor = self.last(self.hidden(torch.cat([self.summary(pooled), target[:, 0]], dim=1)))
        return logits

    @torch.no_grad()
    def predict(self, windows: Windows) -> Array:
        """Each example's logit. An option that was never a candidate in training gets 0."""
        self.eval()
        table = np.zeros((len(windows.codes), max(self.outputs, windows.output.max(initial=0) + 1)), np.float32)
        for start in range(0, len(table), _SCORING_BATCH):
            rows = slice(start, start + _SCORING_BATCH)
            table[rows, : self.outputs] = self(windows.codes[rows]).numpy()
        return np.asarray(table[windows.row, windows.output])


def _branch(channels: int, width: int, depth: int) -> nn.Module:
    def layer() -> list[nn.Module]:
        same_length = nn.ZeroPad1d(((width - 1) // 2, width // 2))
        return [nn.BatchNorm1d(channels), nn.ReLU(), same_length, nn.Conv1d(channels, channels, width)]

    return nn.Sequential(*(module for _ in range(depth) for module in layer()))


def _one_hot(values: Array, size: int) -> Tensor:
    """Repeated, to weigh against the wide embedding. A hidden answer is all zeros."""
    return torch.from_numpy(values[..., None] == np.tile(np.arange(size), _REPEATS)).float()


@contextmanager
def _isolated(threads: int, seed: int = 0) -> Iterator[None]:
    """PyTorch's thread count and generator belong to the whole process, so they are put back afterwards."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(before)


def fit(train: Batch, stop: Batch, params: Params, job: Job) -> None:
    windows = Windows.of(train.x)
    questions = np.unique(windows.codes[:, _QUESTIONS])
    known = questions[questions >= 0]
    sizes = {
        "codes": int(known.max()) + 1,
        "known": len(known),
        "options": int(windows.codes[:, _OPTIONS].max()) + 1,
        "outputs": int(windows.output.max()) + 1,
    }
    with _isolated(job.threads, job.seed):
        network = Network(params, **sizes)
        network.vocabulary.numpy()[known] = 1 + np.arange(len(known))
        weights = _best_weights(network, _epochs(network, windows, train, params), stop)
    write_json(job.folder / _SHAPE, {"params": params.model_dump(), "sizes": sizes})
    save_state({name: values.numpy() for name, values in weights.items()}, job.folder / _WEIGHTS)


def _epochs(network: Network, windows: Windows, train: Batch, params: Params) -> Iterator[None]:
    """Train with an independent sigmoid for each candidate, pausing before the first epoch and after every one."""
    table = np.zeros((3, len(windows.codes), network.outputs), np.float32)
    table[:, windows.row, windows.output] = train.y, train.offset, np.ones(len(train.y))
    y, offset, candidate = torch.from_numpy(table)
    optimiser = torch.optim.Adam(network.parameters(), params.learning_rate, fused=True)
    yield
    for epoch in range(params.epochs):
        optimiser.param_groups[0]["lr"] = params.learning_rate * (_LATE_RATE if epoch >= params.epochs * 2 / 3 else 1)
        network.train()
        for rows in torch.randperm(len(y)).tensor_split(-(-len(y) // params.batch_size)):
            optimiser.zero_grad()
            logits = network(windows.codes[rows.numpy()]) + offset[rows]
            torch.autograd.backward(nn.functional.binary_cross_entropy_with_logits(logits, y[rows], candidate[rows]))
            optimiser.step()
        yield


def _best_weights(network: Network, epochs: Iterator[None], stop: Batch) -> dict[str, Tensor]:
    watched, best, lowest = Windows.of(stop.x), {}, np.inf
    for _ in epochs:
        if (loss := log_loss(stop.y, stop.offset + network.predict(watched))) < lowest:
            best, lowest = deepcopy(network.state_dict()), loss
    return best


def load(folder: Path, threads: int) -> Predictor:
    shape = read_json(folder / _SHAPE)
    with _isolated(threads):
        network = Network(Params(**shape["params"]), **shape["sizes"])
    weights = load_state(folder / _WEIGHTS)
    network.load_state_dict({name: torch.tensor(weights[name]) for name in network.state_dict()})

    def predict(x: Array, offset: Array) -> Array:
        with _isolated(threads):
            return network.predict(Windows.of(x))

    return predict
