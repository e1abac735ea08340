"""One policy a file, found by listing this folder. The file's name is the policy's."""

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import ValidationError

from pipeline.bandits.policy import AnyPolicy, Policy, Problem, Seed
from pipeline.config.params import Settings, first_fault
from pipeline.errors import UserError
from pipeline.registry import choices, module_for

# Copies advance together in batches of about this size, which a processor's cache can hold.
_BATCH_BYTES = 2**24


def policy_names() -> list[str]:
    """Every policy, the default first."""
    return sorted(choices(__name__), key=lambda name: (name != "default", name == "random"))


def policy_module(name: str) -> str:
    return module_for(__name__, name, "policy")


@dataclass(frozen=True)
class Recipe:
    """A policy and its checked parameters, from which untrained copies are made."""

    kind: type[AnyPolicy]
    params: Settings

    @classmethod
    def of(cls, name: str, params: Mapping[str, object] | None = None) -> "Recipe":
        module = importlib.import_module(policy_module(name))
        (kind,) = (
            value
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, Policy) and value.__module__ == module.__name__
        )
        try:
            return cls(kind, kind.Params.model_validate(params or {}))
        except ValidationError as error:
            raise UserError(f"Policy '{name}': {first_fault(error, kind.Params)}") from None

    @classmethod
    def for_real_data(cls, name: str, params: Mapping[str, object] | None = None) -> "Recipe":
        """With an intercept, unless `params` says otherwise. Without one, no action can be best for everyone."""
        optional = "intercept" in cls.of(name, params).kind.Params.model_fields
        return cls.of(name, {"intercept": True, **(params or {})} if optional else params)

    def build(self, problem: Problem, runs: int = 1, seed: Seed = 0) -> AnyPolicy:
        return self.kind(problem, self.params, runs, seed)

    def batches(self, problem: Problem, runs: int, seed: Seed, most: int) -> Iterator[tuple[slice, AnyPolicy]]:
        """`runs` copies in all, at most `most` at a time, each with the runs that it stands for."""
        rng = np.random.default_rng(seed)
        size = max(min(_BATCH_BYTES // self.build(problem).nbytes, most), 1)
        for first in range(0, runs, size):
            last = min(first + size, runs)
            yield slice(first, last), self.build(problem, last - first, rng)
