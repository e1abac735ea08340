"""Every estimate that a log supports, and what they say together. Results are the JSON of outputs/bandit.json."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from pipeline.bandits import weighting
from pipeline.bandits.estimates import Json
from pipeline.bandits.policies import Recipe
from pipeline.bandits.replays import replay, require_replayable, why_not_replayable
from pipeline.bandits.trial import Trial
from pipeline.bandits.verdict import judge
from pipeline.config.params import Settings
from pipeline.intervals import Wald, mean_and_error

VERSION = 2
AUTO_REPLAY_UP_TO = 2000
FEW_STUDENTS = 10
_SOURCE_NOTES = {
    "uniform": "Probabilities were not logged: all actions are stated to have been equally likely.",
    "estimated": "Probabilities are ESTIMATED from the actions' shares. That is sound only if, within each group, "
    "nothing but the recorded contexts bore on who got which action.",
}


class EvaluationSettings(Settings):
    """How a log is evaluated."""

    replay: bool | Literal["auto"] = "auto"
    """`auto` replays a uniformly random log of up to 2,000 students. `true` fails on a log that was not uniform."""
    shuffles: int | None = Field(None, ge=1, le=1_000_000)
    """The orders that replay averages over: by default 2,000 up to 100 students, falling to 200 at 1,000."""
    resamples: int = Field(100, ge=20, le=10_000)
    """The resamples of students behind replay's intervals."""
    seed: int = Field(0, ge=0)


def why_no_replay(trial: Trial, settings: EvaluationSettings) -> str | None:
    if settings.replay is True:
        require_replayable(trial)
    elif settings.replay is False:
        return "Replay is switched off."
    elif reason := why_not_replayable(trial):
        return f"Replay is refused: it {reason}."
    elif len(trial.answered) > AUTO_REPLAY_UP_TO:
        return f"Replay is slow past {AUTO_REPLAY_UP_TO:,} students. Set `replay: true` to run it."
    return None


def evaluate(trial: Trial, recipe: Recipe, settings: EvaluationSettings) -> Json:
    """One policy's estimates."""
    replayed = None
    if not why_no_replay(trial, settings):
        replayed = replay(trial, recipe, settings.shuffles, settings.resamples, settings.seed).as_json()
    return {"replay": replayed} | weighting.weighted(trial, recipe, settings.seed).as_json()


def conclude(trial: Trial, policies: Mapping[str, Json], settings: EvaluationSettings, notes: list[str]) -> Json:
    """The verdict, and the policies' estimates beside those of giving everyone one action."""
    weighting.require_probabilities(trial)
    seen, verdict = trial.answered, judge(trial, policies)
    fixed = {
        name: weighting.weigh(seen, weighting.always(seen, at), settings.seed).as_json()
        for at, name in enumerate(trial.actions)
    }
    cautions = [why_no_replay(trial, settings), _SOURCE_NOTES.get(trial.source)]
    if thin := [name for name, each in policies.items() if each["effective_sample_size"] < FEW_STUDENTS]:
        cautions.append(f"The weighted estimates of {', '.join(thin)} rest on under {FEW_STUDENTS} effective students.")
    if seen.students < len(seen):
        cautions.append(f"{len(seen):,} results of {seen.students:,} students are pooled. Intervals are by student.")
    return {
        "version": VERSION,
        "simulated": False,
        **verdict,
        "notes": [*notes, *verdict["notes"], *filter(None, cautions)],
        "students": seen.students,
        "questions": len(trial.credit),
        "scale": trial.scale,
        "actions": {name: int((seen.action == at).sum()) for at, name in enumerate(trial.actions)},
        "probabilities": trial.source,
        "logged_credit": Wald(*mean_and_error(seen.reward, seen.student), seen.students).within(0, 1).as_json(),
        "policies": dict(policies),
        "always": {name: {key: value for key, value in each.items() if key != "curve"} for name, each in fixed.items()},
    }
