"""When a session stops, and what it must ask. Planning uses this, so it loads no data library."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from pipeline.config.params import Settings


class Rules(Settings):
    """The limits of one adaptive test."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)

    length: int | None = Field(None, ge=0)
    """Stop after this many answers."""
    precision: float | None = Field(None, gt=0)
    """Stop once the standard error of ability is this small. It starts at 1."""
    cut: float | None = Field(None, ge=-5, le=5)
    """The ability that passes. The test stops once it is clear on which side the student is."""
    certainty: float = Field(0.95, gt=0.5, lt=1)
    """How likely a pass or a fail must be to count as clear."""
    min_length: int = Field(0, ge=0)
    """`precision` and `cut` stop nothing before this many answers."""
    quotas: dict[str, Annotated[float, Field(gt=0)]] = Field({})
    """The least that subjects get: a number of questions, or below 1 a share of the test."""
    exposure: float | None = Field(None, gt=0, le=1)
    """The largest share of tests that may ask any one question."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        counts = [quota for quota in self.quotas.values() if quota >= 1]
        shares = sum(quota for quota in self.quotas.values() if quota < 1)
        if any(quota % 1 for quota in counts):
            raise ValueError("a quota is a whole number of questions, or a share below 1")
        if self.length is not None and self.min_length > self.length:
            raise ValueError(f"the minimum length, {self.min_length}, is more than the length, {self.length}")
        if shares + (sum(counts) / max(self.length, 1) if self.length is not None else 0) > 1 + 1e-9:
            raise ValueError("the quotas add up to more than the whole test")
        return self
