"""Choosing learning actions: from a trial's log, from a first assessment, or on a simulated class."""

import re
from pathlib import Path

from pydantic import ValidationError

from pipeline.bandits.logs import LogColumns, read_trial
from pipeline.config.params import first_fault
from pipeline.data.roles import USUAL_NAMES
from pipeline.errors import UserError, nearest
from pipeline.presets._survey import InitRequest, path_from, quote, survey
from pipeline.tables.headers import Header, find_column, read_header

_USUAL = {
    "action": ("action", "action_id", "arm", "treatment", "condition", "intervention"),
    "probability": ("probability", "propensity", "action_probability", "propensity_score"),
    "student": USUAL_NAMES["student"],
}
_ROLES = (*_USUAL, "outcomes", "contexts", "estimate_within", "above")
_LATER = "outcome|reward|result|post(test)?|follow_?up"
_SUFFIX = r"(\d+|[\W_].*)?"
_PATTERNS = {
    "outcomes": f"({_LATER}){_SUFFIX}",
    "contexts": rf"(?!{_LATER})(context|(.*[\W_])?(prior|pre(test)?|baseline)){_SUFFIX}",
}
_LISTS = ("outcomes", "contexts", "estimate_within")
_SIMULATED = """\
  class:  # simulated: the bandit paper's own data is not public
    kind: bandit_simulation
    world: related  # or independent, main_effect, noisy, no_effect
    students: 57
    actions: 4
    questions: 6
"""
_EVALUATION = """\
  bandit:  # writes outputs/bandit.json and bandit.html
    needs: [{log}]
    policies: [default, a_club, cpt, u_cpt, kg, random]  # or with parameters, as {{cpt: {{intercept: true}}}}
"""
_CONTEXTS = """\
  contexts:  # writes outputs/contexts.csv, a roster for `chalkboost bandit start`
    kind: bandit_contexts
    model: sparfa  # or rasch, irt
    concepts: 3
  # These answers record no actions, so policies are compared on a simulated class. With a trial's log, use:
  # class: {kind: bandit_log, needs: [contexts], path: trial.csv, action: arm, probability: p, outcomes: [q1, q2]}
"""


def render(request: InitRequest) -> str:
    simulated = _SIMULATED + _EVALUATION.format(log="class")
    if request.answers is None:
        return f"version: 1\n\nstages:\n{simulated}"
    if request.answers.is_file() and request.answers.suffix.lower() != ".zip" and not request.reading.get("wide"):
        header = read_header(request.answers, encoding=request.reading.get("encoding"))
        if request.columns.get("action", find_column(header.names, _USUAL["action"])):
            lines = [
                f"path: {quote(path_from(request.dir, request.answers))}",
                *_log_lines(request.answers, request, header),
            ]
            block = "".join(f"    {line}\n" for line in ["kind: bandit_log", *lines])
            return f"version: 1\n\nstages:\n  log:\n{block}{_EVALUATION.format(log='log')}"
    try:
        found = survey(request, half="3_4")
    except UserError as error:
        raise UserError(f"{error}\nIf this is a trial's log, name its actions with --column action=HEADER.") from None
    return f"{found.header}\nstages:\n{_CONTEXTS}{simulated}"


def _log_lines(path: Path, request: InitRequest, header: Header) -> list[str]:
    """The settings of a trial's log, checked by reading it. Only a header that says so is taken as a context."""
    settings = _guessed(header) | _stated(request)
    if "estimate_within" in settings and "probability" not in request.columns:
        settings.pop("probability", None)
    if not settings.get("outcomes"):
        raise UserError(f"Which columns of {path} hold the follow-up results? Pass --column outcomes=HEADER,HEADER.")
    advice = []
    if not {"probability", "estimate_within"} & settings.keys():
        settings["estimate_within"] = []
        advice.append(
            "# No probabilities were found, so they are estimated. If all were equal: `probability: uniform`."
        )
    try:
        columns = LogColumns.model_validate(settings)
    except ValidationError as error:
        raise UserError(first_fault(error)) from None
    read_trial(path, columns)
    used = {columns.action, columns.probability, columns.student, *columns.outcomes, *columns.contexts}
    if unused := [name for name in header.names if name not in used]:
        advice.append(f"# Not used: {quote(unused[:12])}. List those known beforehand under `contexts`.")
    written = columns.model_dump(exclude_unset=True)
    return [*(f"{name}: {quote(value)}" for name, value in written.items()), *advice]


def _guessed(header: Header) -> dict[str, object]:
    found: dict[str, object] = {role: find_column(header.names, usual) for role, usual in _USUAL.items()}
    for role, pattern in _PATTERNS.items():
        found[role] = [name for name in header.names if re.fullmatch(pattern, name, re.IGNORECASE)]
    return {role: value for role, value in found.items() if value}


def _stated(request: InitRequest) -> dict[str, object]:
    stated: dict[str, object] = {"decimal": request.reading["decimal"]} if "decimal" in request.reading else {}
    for role, text in request.columns.items():
        if role not in _ROLES:
            raise UserError(f"A trial's log has no role '{role}'. {nearest(role, _ROLES)}")
        stated[role] = [name.strip() for name in (text or "").split(",") if name] if role in _LISTS else text
    return stated
