"""Rank the questions every way, and make the tables that teachers and the challenge take."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from pipeline.compiled import Array
from pipeline.errors import UserError
from pipeline.quality.default import Assessment, assess
from pipeline.quality.evidence import Evidence
from pipeline.quality.experts import Pairs
from pipeline.quality.flags import Flags
from pipeline.quality.winners import Ranking, aidemy, ranks, sydney, tal

_SIGNALS = (
    "correlation", "mean_credit", "surprise", "group_entropy", "quiz_entropy", "confidence", "confidence_answers",
    "text",
)  # fmt: skip


@dataclass(frozen=True)
class Results:
    """`chosen` names the ranking that is handed in."""

    evidence: Evidence
    flags: Flags
    assessment: Assessment
    rankings: dict[str, Ranking]
    chosen: str

    @classmethod
    def of(cls, flags: Flags, chosen: str = "default") -> Self:
        evidence = flags.evidence
        assessment = assess(evidence, 2 * flags.withheld + flags.weak)
        rankings = {"default": assessment.ranking} | {rule.__name__: rule(evidence) for rule in (aidemy, tal, sydney)}
        if rankings[chosen].score is None:
            needs = ", ".join(rankings[chosen].missing)
            raise UserError(f"The '{chosen}' ranking needs {needs}, which the data lacks. Set another `ranking`.")
        return cls(evidence, flags, assessment, rankings, chosen)

    @property
    def ranks(self) -> dict[str, Array]:
        """Each question's rank under every ranking that the data allows."""
        return {name: ranks(ranking.score) for name, ranking in self.rankings.items() if ranking.score is not None}

    def table(self) -> pl.DataFrame:
        """A row for each question, in the order of their ids."""
        evidence, assessment, found, verdicts = self.evidence, self.assessment, self.ranks, self.flags.verdicts()
        return pl.DataFrame({
            "QuestionId": evidence.table["question"],
            "ranking": found[self.chosen],
            "score": self.rankings[self.chosen].score,
            **verdicts.drop("question").to_dict(),
            "default_rank_best": assessment.best,
            "default_rank_worst": assessment.worst,
            **{name: part for name, part in assessment.parts.items() if name in ("balance", "distractors")},
            **{f"{name}_rank": places for name, places in found.items()},
            **{name: evidence.table[name] for name in _SIGNALS if name in evidence.table.columns},
        }).fill_nan(None)  # fmt: skip

    def scores(self, pairs: Pairs | None) -> dict[str, Any]:
        """What each ranking was made from and, given pairs, how it agrees with the experts."""
        about: dict[str, Any] = {name: {"used": r.used, "missing": r.missing} for name, r in self.rankings.items()}
        summary = {"questions": self.evidence.table.height, "ranking": self.chosen, "rankings": about}
        if pairs is None:
            return summary
        for name, places in self.ranks.items():
            agreement = pairs.agreement(places)
            about[name]["agreement"] = dict(zip(pairs.experts, agreement.tolist(), strict=True))
            about[name] |= {"score": agreement.max(), "p_value": pairs.p_value(agreement.max())}
        chance = {"mean": pairs.chance.mean(), "95th percentile": np.quantile(pairs.chance, 0.95, method="higher")}
        return summary | {"pairs": pairs.sides.shape[1], "pairs_left_out": pairs.left_out, "chance": chance}

    def notes(self, scores: dict[str, Any]) -> Iterator[str]:
        if chance := scores.get("chance"):
            yield (
                f"The score is the best agreement with any expert. On these {scores['pairs']} pairs a random ranking "
                f"scores {chance['mean']:.2f} on average, and its 95th percentile is {chance['95th percentile']:.2f}."
            )
        if left_out := scores.get("pairs_left_out"):
            yield f"Pairs left out because the data lacks one of their questions: {left_out}."
        for name, ranking in self.rankings.items():
            if ranking.missing:
                outcome = "is not made" if ranking.score is None else "leaves them out"
                yield f"Signals missing for {name}: {', '.join(ranking.missing)}. The ranking {outcome}."

    def flag_counts(self) -> str:
        evidence, flags = self.evidence, self.flags
        correlated = evidence.column("correlation") is not None
        counts = {
            "Likely wrong key": (flags.likely_key >= 0, evidence.by_band.size, "each answer's option"),
            "Reversed": (flags.reversed, correlated, "correlations"),
            "Weak": (flags.weak, correlated, "correlations"),
            "Dead distractor": (flags.dead.any(axis=1), evidence.chosen.size, "options"),
            "Too few answers": (flags.thin, True, ""),
        }
        return " ".join(
            f"{name}: {raised.sum():,}." if checked else f"{name}: not checked without {need}."
            for name, (raised, checked, need) in counts.items()
        )


def score_rows(scores: dict[str, Any]) -> list[dict[str, object]]:
    """The rankings as the rows of a table, with the chance level under them."""
    made = {name: about for name, about in scores["rankings"].items() if about["used"]}
    if "chance" not in scores:
        return [{"ranking": name, "signals": ", ".join(about["used"])} for name, about in made.items()]
    rows: list[dict[str, object]] = [
        {
            "ranking": name,
            "agreement with each expert": " ".join(f"{share:.2f}" for share in about["agreement"].values()),
            "score": float(about["score"]),
            "p by chance": about["p_value"],
        }
        for name, about in made.items()
    ]
    return [*rows, dict.fromkeys(rows[0]) | {"ranking": "chance", "score": float(scores["chance"]["mean"])}]
