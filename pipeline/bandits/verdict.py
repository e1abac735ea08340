"""What a log says: first which action is better, then whether personalising adds anything."""

from collections.abc import Mapping
from dataclasses import asdict

from pipeline.bandits import checks
from pipeline.bandits.comparison import ACTIONS_SHARE, Arm, Pair, compare
from pipeline.bandits.estimates import Json
from pipeline.bandits.trial import Trial
from pipeline.intervals import Wald

_PAIRS_SHOWN = 3
_JUDGED_BY = ("replay", "doubly_robust")
# Only a gain is claimed, so all of personalising's share goes to one tail.
_PERSONALISING = 0.5 / (1 - ACTIONS_SHARE)


def judge(trial: Trial, policies: Mapping[str, Json]) -> Json:
    """The verdict and its grounds. Nothing is claimed of a log that fails a check."""
    balances, (arms, pairs) = checks.balance(trial), compare(trial)
    biases = checks.bias(trial, balances)
    doubts = biases + checks.shortage(trial)
    if not doubts and not pairs:
        doubts = ["the contexts predict the action, so no students who were alike had different actions."]
    overturned = [] if doubts else [_overturned(trial, pair) for pair in pairs if pair.apparent and not pair.clear]
    clear = [] if doubts else [pair for pair in pairs if pair.clear]
    doubts = doubts or ([] if clear else overturned[:1])
    trusted = not doubts and not overturned
    personalising = _personalising(trial, policies, trusted)
    # A policy can differ from random only if the actions differ, so this adds no false alarms of its own.
    better, worse = _against_random(policies) if trusted and (clear or personalising.get("helps")) else ([], [])
    sentences = [
        *_about_actions(trial, pairs, clear),
        *(f"No more can be said: {reason}" for reason in overturned[:1]),
        *(
            [_about_personalising(trial, personalising), *_about_random(better, worse)]
            if trusted and personalising
            else []
        ),
        f"That is on {trial.answered.students:,} students, at 95% confidence across all the comparisons made.",
    ]
    return {
        "verdict": f"No verdict: {' Also, '.join(doubts)}" if doubts else " ".join(sentences),
        "best_action": arms[0].name if sum(pair.first is arms[0] for pair in clear) == len(arms) - 1 else None,
        "doubts": doubts,
        "biased": bool(biases),
        "differences": [_pair_json(pair, pair in clear) for pair in pairs],
        "personalising": personalising or None,
        "better_than_random": better,
        "worse_than_random": worse,
        "by_action": {arm.name: _arm_json(arm) for arm in arms},
        "balance": [asdict(each) for each in balances],
        "notes": _about_missing(trial, arms, pairs),
    }


def _personalising(trial: Trial, policies: Mapping[str, Json], trusted: bool) -> Json:
    """The first policy against its closest rival among the single actions. To help, it must beat every one."""
    if not (name := next((name for name in policies if name != "random"), None)):
        return {}
    gains = {action: Wald.from_json(gain).within(-1, 1) for action, gain in policies[name]["gain_over"].items()}
    lows = {action: gain.interval(_PERSONALISING)[0] for action, gain in gains.items()}
    helps = trusted and trial.problem.features > 0 and all(low > 1e-9 for low in lows.values())
    unbeaten = [action for action, low in lows.items() if not low > 1e-9]
    rival = min(unbeaten or gains, key=lambda action: gains[action].value)
    return {"policy": name, "over": rival, "gain": gains[rival].as_json(_PERSONALISING), "helps": helps}


def _against_random(policies: Mapping[str, Json]) -> tuple[list[str], list[str]]:
    gains = [
        (name, Wald.from_json(each[method]["gain"]))
        for name, each in policies.items()
        for method in _JUDGED_BY
        if each[method] and name != "random"
    ]
    bounds = [(name, *gain.interval(comparisons=len(gains))) for name, gain in gains]
    better = dict.fromkeys(name for name, low, _ in bounds if low > 1e-9)
    return list(better), list(dict.fromkeys(name for name, _, high in bounds if high < -1e-9))


def _about_actions(trial: Trial, pairs: list[Pair], clear: list[Pair]) -> list[str]:
    def sentence(pair: Pair, verb: str) -> str:
        size = _amount(trial, pair.difference.value, *pair.interval)
        return f"{trial.label(pair.first.name)} {verb} {trial.label(pair.second.name)} by {size}"

    if not clear:
        widest = sorted(pairs, key=lambda pair: -pair.interval[0])[:1]
        return [f"No action can be told from another: {sentence(pair, 'leads')}." for pair in widest]
    said = [f"{sentence(pair, 'is better than')}." for pair in clear[:_PAIRS_SHOWN]]
    return said if pairs[0].apparent else [*said, f"Between the top two it is unclear: {sentence(pairs[0], 'leads')}."]


def _about_personalising(trial: Trial, found: Json) -> str:
    if not trial.problem.features:
        return "There are no contexts to personalise by."
    if (gain := found["gain"])["low"] is None:
        return "There are too few students to judge personalising."
    start = "Personalising helps" if found["helps"] else "Personalising shows no gain"
    size = _amount(trial, gain["value"], gain["low"], gain["high"])
    return f"{start}: policy {found['policy']} adds {size} to giving everyone {trial.label(found['over'])}."


def _about_random(better: list[str], worse: list[str]) -> list[str]:
    found = [
        f"{word} than random: {', '.join(names)}." for word, names in (("Better", better), ("Worse", worse)) if names
    ]
    return found or ["No policy can be told from random."]


def _overturned(trial: Trial, pair: Pair) -> str:
    first, second = trial.label(pair.first.name), trial.label(pair.second.name)
    if not pair.survives_missing:
        return (
            f"missing outcomes could explain why {first} seems better than {second}. {pair.first.missing:.0%} of its "
            f"outcomes are missing, against {pair.second.missing:.0%}, so its lead could be anything from "
            f"{_span(trial, *pair.bounds)}."
        )
    doubt = f"{first} seems better than {second}, but not once the contexts are allowed for more fully."
    advice = " Move the columns of `balance` that were known beforehand to `contexts`, and take out the rest."
    return doubt + advice * bool(trial.unlisted.size)


def _about_missing(trial: Trial, arms: list[Arm], pairs: list[Pair]) -> list[str]:
    if not any(arm.missing for arm in arms):
        return []
    shares = ", ".join(f"{arm.missing:.1%} under {trial.label(arm.name)}" for arm in arms)
    bounds = (
        f" Whatever they were, {trial.label(pair.first.name)} leads {trial.label(pair.second.name)} by "
        f"{_span(trial, *pair.bounds)}, before sampling error."
        for pair in pairs[:1]
    )
    return [f"Outcomes are missing: {shares}.{''.join(bounds)}"]


def _amount(trial: Trial, value: float, low: float, high: float) -> str:
    unit = "of full credit" if trial.scale == (0, 1) else "points"
    return f"{trial.points(value)} {unit} ({_span(trial, low, high)})"


def _span(trial: Trial, low: float, high: float) -> str:
    return f"{trial.points(low)} to {trial.points(high)}"


def _arm_json(arm: Arm) -> Json:
    counts = {"assigned": arm.assigned, "without_outcome": arm.without_outcome, "missing": arm.missing}
    return counts | {"effective_sample_size": arm.students, "credit": arm.credit.as_json(), "bounds": arm.bounds}


def _pair_json(pair: Pair, clear: bool) -> Json:
    difference = pair.difference.as_json(pair.comparisons)
    return {"first": pair.first.name, "second": pair.second.name, **difference, "bounds": pair.bounds, "clear": clear}
