"""The settings of the `network` policy."""

from importlib.util import find_spec

from pydantic import Field, model_validator

from pipeline.config.params import Settings


class NetworkParams(Settings):
    """The defaults are the winner's."""

    width: int = Field(1024, ge=1, le=8192)
    """Units in each hidden layer."""
    side_width: int = Field(128, ge=1, le=8192)
    """Units in the first layer that reads which questions were set."""
    dropout: float = Field(0.5, ge=0, lt=1)
    rate: float = Field(2e-5, gt=0, le=1)
    """Adam's learning rate."""
    batch: int = Field(16, ge=1)
    epochs: int = Field(500, ge=1)
    """The most passes over the students. The one that does best on held-out training students is kept."""
    random_epochs: int = Field(50, ge=0)
    """Passes in which every episode reveals random questions."""
    policy_share: float = Field(0.67, ge=0, le=1)
    """After those, the share of batches in which the network chooses."""
    reveals: int = Field(10, ge=1, le=200)
    """Questions revealed in an episode."""
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _has_torch(self) -> "NetworkParams":
        if find_spec("torch") is None:
            raise ValueError("'network' needs PyTorch: pip install '.[neural]'")
        return self
