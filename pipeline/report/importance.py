"""What the second tier's models lean on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_MOST_FEATURES = 20


@dataclass(frozen=True)
class Importance:
    """Names and shares of the total, largest first. `used` counts the features that have any share."""

    features: list[tuple[str, float]]
    families: list[tuple[str, float]]
    used: int


def importance(fits: Iterable[Mapping[str, float]], stage_of: Mapping[str, str]) -> Importance:
    """Every fit's importance.json counts equally. A family is a feature stage."""
    features = _shares(pair for fit in fits for pair in fit.items())
    # The per-option input `x@` stands for the columns `x@0`, `x@1`, ... The option's own number comes from no stage.
    families = _shares((stage_of.get(name) or stage_of.get(f"{name}0", name), share) for name, share in features)
    return Importance(features[:_MOST_FEATURES], families, len(features))


def _shares(pairs: Iterable[tuple[str, float]]) -> list[tuple[str, float]]:
    sums = defaultdict[str, float](float)
    for name, value in pairs:
        sums[name] += value
    total = sum(sums.values())
    return sorted(((name, value / total) for name, value in sums.items() if value > 0), key=lambda pair: -pair[1])
