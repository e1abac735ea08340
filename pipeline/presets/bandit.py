"""Choosing learning actions: from a trial's log, from a first assessment, or on a simulated class."""

import re
from pathlib import Path

from pydantic import ValidationError

from pipeline.bandits.columns import STUDENT
from pipeline.bandits.confounders import sort_columns
from pipeline.bandits.logs import LogColumns, trial_of
from pipeline.config.params import first_fault
from pipeline.data.roles import USUAL_NAMES
from pipeline.errors import UserError, nearest
from pipeline.presets._survey import InitRequest, path_from, quote, survey
from pipeline.tables.cells import Cells
from pipeline.tables.headers import Header, find_column, read_header
from pipeline.tables.reading import read_table

_USUAL = {
    "action": ("action", "action_id", "arm", "treatment", "condition", "intervention"),
    "probability": ("probability", "propensity", "action_probability", "propensity_score"),
    "student": USUAL_NAMES["student"],
    "round": ("round", "wave"),
}
_ROLES = (*_USUAL, "outcomes", "contexts", "balance", "estimate_within", "scale", "above")
_LATER = "outcome|reward|result|post(test)?|follow_?up"
_SUFFIX = r"(\d+|[\W_].*)?"
_PATTERNS = {
    "outcomes": f"({_LATER}){_SUFFIX}",
    "contexts": rf"(?!{_LATER})(context|(.*[\W_])?(prior|pre(test)?|baseline)){_SUFFIX}",
}
_LISTS = ("outcomes", "contexts", "balance", "estimate_within", "scale")
_ABOUT_OTHERS = ("cov_", "credit_outcome_", "max_outcome_")
# Someone who gives one of these has said what decided the actions, so other columns are not suspected.
_DESIGN = {"balance", "estimate_within"}
_ADVICE = {
    "balance": "# Of `balance`, move what was known beforehand to `contexts`, and take out what came afterwards.",
    "estimate_within": "# Actions seem to go with the groups of `estimate_within`, so they are compared within each.",
}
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
    policies: [default, a_club, cpt, u_cpt, kg, random]  # or with parameters, as {{cpt: {{variance: 2}}}}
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
    if request.answers is None:
        return f"version: 1\n\nstages:\n{_SIMULATED}{_EVALUATION.format(log='class')}"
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
    simulated = (
        f"{_SIMULATED}    classes: 100\n{_EVALUATION.format(log='class')}    replay: false  # `auto` for a real log\n"
    )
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
    columns = _checked(settings)
    cells = Cells(read_table(path, [columns.action, *columns.outcomes]), path, columns.decimal)
    named = [columns.action, columns.probability, columns.round, *columns.outcomes, *columns.contexts]
    named += [columns.student or find_column(header.names, STUDENT), *(columns.estimate_within or ())]
    used = {find_column(header.names, name) for name in (*named, *columns.balance) if name}
    unused = [name for name in _own_columns(header) if name not in used]
    if columns.probability is None and not _DESIGN & request.columns.keys():
        checked, within = sort_columns(cells, unused, columns.action)
        unused = [name for name in unused if name not in (*checked, *within)]
        for setting, names in (("balance", checked), ("estimate_within", within)):
            if names:
                settings[setting] = names
                advice.append(_ADVICE[setting])
    columns = _checked(_marks(cells, columns.outcomes) | settings)
    trial_of(cells, columns)
    if unused:
        advice.append(f"# Not used: {quote(unused[:12])}. List those known beforehand under `contexts`.")
    written = columns.model_dump(mode="json", exclude_unset=True)
    return [*(f"{name}: {quote(value)}" for name, value in written.items()), *advice]


def _checked(settings: dict[str, object]) -> LogColumns:
    try:
        return LogColumns.model_validate(settings)
    except ValidationError as error:
        raise UserError(first_fault(error)) from None


def _own_columns(header: Header) -> list[str]:
    return [name for name in header.names if not name.startswith(_ABOUT_OTHERS)]


def _marks(cells: Cells, outcomes: list[str]) -> dict[str, object]:
    """Each outcome's credit and full marks, from the columns that `bandit log` writes."""

    def stated(prefix: str) -> dict[str, float]:
        found = {}
        for name in outcomes:
            if cells.has(column := f"{prefix}_{name}") and len(values := cells.numbers(column).drop_nulls()):
                cells.refuse(column, cells.numbers(column) != values[0], f"differs from the first row's {values[0]:g}")
                found[name] = values[0]
        return found

    marks = {"credit": stated("credit"), "scale": {name: (0, top) for name, top in stated("max").items()}}
    return {setting: values for setting, values in marks.items() if values}


def _guessed(header: Header) -> dict[str, object]:
    found: dict[str, object] = {role: find_column(header.names, usual) for role, usual in _USUAL.items()}
    for role, pattern in _PATTERNS.items():
        found[role] = [name for name in _own_columns(header) if re.fullmatch(pattern, name, re.IGNORECASE)]
    return {role: value for role, value in found.items() if value}


def _stated(request: InitRequest) -> dict[str, object]:
    stated: dict[str, object] = {"decimal": request.reading["decimal"]} if "decimal" in request.reading else {}
    for role, text in request.columns.items():
        if role not in _ROLES:
            raise UserError(f"A trial's log has no role '{role}'. {nearest(role, _ROLES)}")
        stated[role] = [name.strip() for name in (text or "").split(",") if name] if role in _LISTS else text
    return stated
