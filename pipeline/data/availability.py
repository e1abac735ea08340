"""When each column of the log becomes known. Label hiding, the audit, planning and scoring all ask here."""

from dataclasses import dataclass

_LABELS = ("correct", "option")
# Stated while answering: part of a row that completion fills in, but still to come for a forecast.
_WHILE_ANSWERING = ("confidence",)
# Beside a chosen option it gives the result away, so only `fit` is shown it.
ANSWER_KEY = "key"


@dataclass(frozen=True)
class Availability:
    """Any column that is not named here is known before the student answers."""

    protocol: str
    signals: tuple[str, ...] = ()

    @property
    def outcomes(self) -> tuple[str, ...]:
        """Known only after the answer. They are hidden together, wherever a label is."""
        return (*_LABELS, *self.signals)

    @property
    def unknown(self) -> tuple[str, ...]:
        """What a row's prediction may not take from that row itself."""
        return (*self.outcomes, *(_WHILE_ANSWERING if self.protocol == "forecast" else ()))

    @property
    def revealing(self) -> tuple[str, ...]:
        """What a label-free family is never given."""
        return (*self.outcomes, ANSWER_KEY)
