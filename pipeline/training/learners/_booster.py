"""Which of a booster's own parameters a user may set. Each one works, or is refused before any work.

The libraries ignore much without a word, so a name is passed on only if its adapter lists it. Whether its value will do
is learned from a tiny fit.
"""

import warnings
from collections.abc import Collection, Mapping
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ConfigDict, Field, model_validator

from pipeline.config.params import Settings
from pipeline.errors import nearest
from pipeline.training.learners import Batch, Job, adapter


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class BoosterParams(Settings):
    """Declared parameters have our defaults. Those in `PASSED` and `NEEDS` go to the library as they are."""

    model_config = ConfigDict(extra="allow")
    RESERVED: ClassVar[Collection[str]] = ()
    PER_COLUMN: ClassVar[Collection[str]] = ()
    PASSED: ClassVar[Collection[str]] = ()
    NEEDS: ClassVar[Mapping[str, tuple[str, list[object]]]] = {}
    """Parameters that count only while another has one of some values. The first is taken if that one is not set."""

    rounds: int = Field(2000, ge=1)
    """The most trees."""
    patience: int = Field(30, ge=1)
    """Stop after this many trees that do not improve the tune loss."""
    keep_best: bool = True
    """Drop the trees after the best round. Keeping them costs nothing to train, and suits models that are averaged."""

    @classmethod
    def known(cls) -> Mapping[str, str]:
        """Every name that the library accepts, and the name that it is an alias of."""
        raise NotImplementedError

    @model_validator(mode="before")
    @classmethod
    def _canonical(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() <= cls.model_fields.keys():
            return given
        usable = {*cls.model_fields, *cls.PASSED, *cls.NEEDS}
        known = {**cls.known(), **{name: name for name in usable}}
        spelled: dict[str, str] = {}
        for name in given:
            if name not in known:
                raise ValueError(f"There is no parameter '{name}'. {nearest(name, usable)}")
            if known[name] not in usable:
                raise ValueError(f"'{name}' {cls._objection(known[name])}")
            if (other := spelled.setdefault(known[name], name)) != name:
                raise ValueError(f"'{name}' is another name for {other}. Keep one")
        return {canonical: given[name] for canonical, name in spelled.items()}

    @classmethod
    def _objection(cls, name: str) -> str:
        if name in cls.RESERVED:
            return "is set by the trainer, and cannot be changed here"
        if name in cls.PER_COLUMN:
            return "refers to columns by position, and those are chosen during the run. Remove it"
        return "does not apply to a yes/no model of numbers that starts from an offset. Remove it"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        settings = self.native()
        for name, (other, values) in self.NEEDS.items():
            if name in settings and settings[other] not in values:
                raise ValueError(f"'{name}' has no effect unless {other} is {' or '.join(map(str, values))}")
        return self

    def native(self) -> dict[str, Any]:
        settings = self.model_dump(exclude={"rounds", "patience", "keep_best"}, exclude_none=True)
        return {other: values[0] for name, (other, values) in self.NEEDS.items() if name in settings} | settings


@cache
def rehearse(learner: str, settings: str) -> None:
    """Fit two very small trees with these JSON settings. What is saved must load, and stay close to its offset."""
    module, random = adapter(learner), np.random.default_rng(0)
    params = module.Params.model_validate_json(settings).model_copy(update={"rounds": 2, "learning_rate": 1e-3})
    x = random.normal(size=(400, 4)).astype(np.float32)
    batch = Batch(x, (x[:, 0] > -1).astype(np.int8), x[:, 1] + 1)
    x[::5, 2] = np.nan
    try:
        with TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # A warning is all that XGBoost gives for what it ignores.
            module.fit(batch, batch, params, Job(Path(folder), list("abcd"), 0, 1))
            added = module.load(Path(folder), 1)(x, batch.offset)
    except Exception as error:
        said = " ".join(str(error).partition("Stack trace")[0].split())
        raise ValueError(f"{learner} cannot train with {', '.join(params.model_extra)} as given: {said}") from None
    if not np.abs(added).max() < 0.2:
        raise ValueError(f"With {', '.join(params.model_extra)} as given, {learner} does not start from the offset")
