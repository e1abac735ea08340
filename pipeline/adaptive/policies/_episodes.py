"""The Task 4 winner's network and its episodic training. This is the only adaptive module that needs PyTorch."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, embedding, linear

from pipeline.adaptive.policies._network_params import NetworkParams
from pipeline.adaptive.policy import Answers
from pipeline.compiled import Array
from pipeline.errors import UserError

_EMBEDDING = 4
_TARGET_SHARE = 0.2
_REPEAT_WEIGHT = 0.1
_HELD_OUT, _CHECK_EVERY, _CHECK_EPISODES, _PATIENCE = 0.1, 10, 240, 8
_MOST_WEIGHTS = 100_000_000


class Net(nn.Module):
    """Each revealed question's result and option, and the questions set, through two hidden layers to a logit each."""

    def __init__(self, questions: int, options: int, width: int, side_width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.questions, self.options = questions, options
        self.result, self.option = nn.Embedding(2, _EMBEDDING), nn.Embedding(options, _EMBEDDING)
        self.side = nn.Sequential(
            *(nn.Linear(questions, side_width), nn.ReLU(), nn.Dropout(dropout)),
            *(nn.Linear(side_width, width), nn.ReLU(), nn.Dropout(dropout)),
        )
        # The first layer, in two parts. Only revealed questions have non-zero inputs, so theirs are looked up.
        bound = (2 * _EMBEDDING * questions + width) ** -0.5
        shapes = (questions, 2 * _EMBEDDING * width), (width, width), (width,)
        self.of_answers, self.of_side, self.bias = (nn.Parameter(bound * (2 * torch.rand(s) - 1)) for s in shapes)
        self.rest = nn.Sequential(
            *(nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, width)),
            *(nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, questions)),
        )

    def start(self, pool: Tensor) -> Tensor:
        """The first layer's sums before any answer."""
        return linear(self.side(pool.float()), self.of_side, self.bias)

    def reveal(self, sums: Tensor, option: Tensor, correct: Tensor, cells: Tensor) -> Tensor:
        """`sums` once the answers in `cells` are added."""
        student, question = cells.nonzero(as_tuple=True)
        chosen = option[student, question].long().clamp(max=self.options) - 1
        codes = torch.cat([self.result(correct[student, question].long()), self.option(chosen)], dim=1)
        weights = embedding(question, self.of_answers).view(len(question), 2 * _EMBEDDING, len(self.bias))
        return sums.index_add(0, student, (codes[:, :, None] * weights).sum(dim=1))

    def forward(self, option: Tensor, correct: Tensor, pool: Tensor, revealed: Tensor) -> Tensor:
        logits: Tensor = self.rest(self.reveal(self.start(pool), option, correct, revealed))
        return logits

    @torch.no_grad()
    def logits(self, option: Array, correct: Array, pool: Array) -> Array:
        parts = zip(*(torch.split(torch.from_numpy(table), 256) for table in (option, correct, pool)), strict=True)
        return torch.cat([self(*part, part[0] > 0) for part in parts]).numpy()

    def arrays(self) -> dict[str, Array]:
        return {name: weights.numpy().copy() for name, weights in self.state_dict().items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        side_width, questions = arrays["side.0.weight"].shape
        net = cls(questions, len(arrays["option.weight"]), len(arrays["bias"]), side_width)
        net.load_state_dict({name: torch.from_numpy(weights) for name, weights in arrays.items()})
        return net.eval()


@torch.no_grad()
def _choose(net: Net, option: Tensor, correct: Tensor, pool: Tensor, reveals: int) -> Tensor:
    """The cells that the network would ask for, one after another."""
    net.eval()
    sums, left = net.start(pool), pool.clone()
    for _ in range(reveals):
        nearest = net.rest(sums).abs().masked_fill(~left, torch.inf).argmin(dim=1, keepdim=True)
        cells = torch.zeros_like(left).scatter(1, nearest, True) & left
        sums, left = net.reveal(sums, option, correct, cells), left & ~cells
    return pool & ~left


def _episode(net: Net, coded: csr_array, reveals: int, by_policy: bool, learning: bool) -> Tensor:
    """Split the students' answers afresh into a pool and targets, reveal some of the pool, and return the loss."""
    table = torch.from_numpy(coded.toarray())
    option, correct = table // 2, table % 2
    targets = (option > 0) & (torch.rand(table.shape) < _TARGET_SHARE)
    pool = (option > 0) & ~targets
    if by_policy:
        revealed = _choose(net, option, correct, pool, reveals)
    else:
        luckiest = (torch.rand(table.shape) + pool).topk(min(reveals, net.questions), dim=1).indices
        revealed = torch.zeros_like(pool).scatter(1, luckiest, True) & pool
    logits = net.train(learning)(option, correct, pool, revealed)
    losses = binary_cross_entropy_with_logits(logits, correct.float(), reduction="none")
    on_targets, on_revealed = (losses[cells].sum() / cells.sum().clamp(min=1) for cells in (targets, revealed))
    return on_targets + _REPEAT_WEIGHT * on_revealed


def _check(net: Net, held_out: csr_array, reveals: int) -> float:
    """The loss on the same episodes every time."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        rows = np.resize(np.arange(held_out.shape[0]), _CHECK_EPISODES)
        return float(_episode(net, held_out[rows], reveals, by_policy=True, learning=False))


def train(answers: Answers, questions: int, params: NetworkParams, threads: int) -> dict[str, Array]:
    """The weights of the epoch that did best on a tenth of the students, who are not trained on."""
    if (weights := (2 * _EMBEDDING + 1) * questions * params.width) > _MOST_WEIGHTS:
        raise UserError(
            f"A network for {questions:,} questions would have {weights:,} weights, and the limit is "
            f"{_MOST_WEIGHTS:,}. Lower its `width`, or use the `default` policy."
        )
    torch.set_num_threads(threads)
    torch.manual_seed(params.seed)
    rng = np.random.default_rng(params.seed)
    _, student = np.unique(answers.student, return_inverse=True)
    cells = 2 * answers.option.astype(np.int16) + answers.correct
    coded = csr_array((cells, (student, answers.question)), shape=(student.max() + 1, questions))
    held_out, training = np.split(rng.permutation(coded.shape[0]), [max(1, round(_HELD_OUT * coded.shape[0]))])
    net = Net(questions, int(answers.option.max()), params.width, params.side_width, params.dropout)
    optimiser = torch.optim.Adam(net.parameters(), params.rate, weight_decay=1e-8, fused=True)
    best, lowest, stale = net.arrays(), np.inf, 0
    for epoch in range(1, params.epochs + 1):
        rng.shuffle(training)
        for first in range(0, len(training), params.batch):
            by_policy = epoch > params.random_epochs and rng.random() < params.policy_share
            optimiser.zero_grad()
            loss = _episode(
                net, coded[training[first : first + params.batch]], params.reveals, by_policy, learning=True
            )
            torch.autograd.backward(loss)
            optimiser.step()
        if epoch % _CHECK_EVERY == 0 or epoch == params.epochs:
            checked, stale = _check(net, coded[held_out], params.reveals), stale + 1
            if checked < lowest:
                best, lowest, stale = net.arrays(), checked, 0
            if stale == _PATIENCE:
                break
    return best
