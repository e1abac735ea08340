"""The Task 4 winner (Aritra Ghosh): one network, trained on episodes, asks what it is least sure of."""

from collections.abc import Mapping

import numpy as np

from pipeline.adaptive.bank import Bank
from pipeline.adaptive.policies._network_params import NetworkParams
from pipeline.adaptive.policy import Answers, Policy
from pipeline.compiled import Array
from pipeline.config.params import Settings


class Network(Policy):
    Params = NetworkParams

    def __init__(self, bank: Bank, learned: Mapping[str, Array], seed: int = 0) -> None:
        from pipeline.adaptive.policies._episodes import Net

        super().__init__(bank, learned, seed)
        weights = dict(learned)
        known = [(own, bank.places[q]) for own, q in enumerate(weights.pop("questions").tolist()) if q in bank.places]
        self._own, self._columns = np.array(known, int).reshape(-1, 2).T
        self._net = Net.from_arrays(weights)
        self._pool: Array | None = None

    @classmethod
    def train(cls, answers: Answers, bank: Bank, params: Settings, threads: int) -> dict[str, Array]:
        from pipeline.adaptive.policies._episodes import train

        assert isinstance(params, NetworkParams)
        return {"questions": bank.questions, **train(answers, len(bank), params, threads)}

    def select_feature(self, masked_data: Array, masked_binary_data: Array, can_query: Array) -> Array:
        self.update_model(masked_data, masked_binary_data, can_query)
        sureness = abs(self._logits(masked_data, masked_binary_data))
        return np.asarray(np.where(self.askable(can_query), sureness, np.inf).argmin(1))

    def update_model(self, masked_data: Array, masked_binary_data: Array, can_query: Array) -> None:
        self._pool = (can_query > 0) | (masked_data > 0)

    def predict(self, masked_data: Array, masked_binary_data: Array) -> Array:
        return (self._logits(masked_data, masked_binary_data) > 0).astype(np.int8)

    def _logits(self, masked_data: Array, masked_binary_data: Array) -> Array:
        """A question that the network was not trained on gets the bank's easiness."""
        pool = masked_data > 0 if self._pool is None else self._pool
        tables = np.zeros((3, len(masked_data), self._net.questions), np.int8)
        for table, given in zip(tables, (masked_data, masked_binary_data, pool), strict=True):
            table[:, self._own] = np.maximum(given[:, self._columns], 0)
        logits = np.tile(self.bank.model.easiness, (len(masked_data), 1))
        logits[:, self._columns] = self._net.logits(*tables)[:, self._own]
        return logits
