"""The reasons that a teacher is given, and which features stand behind each."""

import re

import numpy as np
import polars as pl
from scipy.special import logit

from pipeline.compiled import Array
from pipeline.featurize.discovery import BUILTIN
from pipeline.featurize.stage import FeatureStage, prefixed

TYPICAL = "a typical answer"
QUESTION, LEVEL, SUBJECT = "the question's difficulty", "the student's overall level", "this subject"
FORM, REPEAT, CIRCUMSTANCES = "recent form", "earlier tries at this question", "circumstances"
ORDER = (QUESTION, LEVEL, SUBJECT, FORM, REPEAT, CIRCUMSTANCES)

_OF_EFFECT = {"overall": LEVEL, "traits": LEVEL, "subjects": SUBJECT, "topic": SUBJECT, "repeat": REPEAT}
_OF_EFFECT |= dict.fromkeys(("form", "quiz", "day"), FORM)
_RESULTS_BY_STUDENT = (("^question_", REPEAT), ("^(subject|set)_", SUBJECT), ("", FORM))
# For each built-in family, the first pattern found in a column's name gives its reason.
_RULES = {
    "ability": (
        *((f"^{effect}_", reason) for effect, reason in _OF_EFFECT.items()),
        ("easiness|slope|typical", QUESTION),
        ("", LEVEL),
    ),
    "attributes": (("question", QUESTION),),
    "distractors": (("", QUESTION),),
    "history": (("^(attempt|since_question|same_question)", REPEAT), ("subject", SUBJECT)),
    "neighbours": (("", FORM),),
    "pace": (("^usual", QUESTION), ("", FORM)),
    "practice": tuple((rf"\({effect}\)", reason) for effect, reason in _OF_EFFECT.items()),
    "problem_sets": (("", SUBJECT),),
    "recency": _RESULTS_BY_STUDENT,
    "signals": (("^usual", QUESTION), ("", FORM)),
    "similar_questions": (("^(unevenness|steepness|letter_runs)", LEVEL), ("", SUBJECT)),
    "similar_students": (("", LEVEL),),
    "streaks": _RESULTS_BY_STUDENT,
    "subject_svd": (("^question", QUESTION),),
    "subject_tree": (("student", SUBJECT), ("", QUESTION)),
    "svd": (("", LEVEL),),
    "window": (("", FORM),),
}
_BY_KEY = (
    (r"student\+question\)|attempt|question_pattern", REPEAT),
    (r"student\+(tags|subject)|subject_(pattern|position|last)|_set\b", SUBJECT),
    (r"student\+(quiz|_date)|last_result|pattern", FORM),
    (r"\(student\)", LEVEL),
    (r"\((question|tags)\)", QUESTION),
)
_RULES |= dict.fromkeys(("target_encoding", "residual_encoding"), _BY_KEY)


def reason_of(stage: FeatureStage, column: str) -> str:
    """A stage of the user's own is a reason of its own, under its name."""
    kind, name = stage.family.path.stem, column.replace(stage.prefix, "", 1)
    # A file of the user's may have a built-in's name, but does not lie among the other built-ins.
    if kind not in BUILTIN or 2 * sum(f"{each}.py" in stage.family.folder for each in BUILTIN) < len(BUILTIN):
        return stage.name
    return next((reason for pattern, reason in _RULES.get(kind, ()) if re.search(pattern, name)), CIRCUMSTANCES)


def ability_parts(stage: FeatureStage, features: pl.DataFrame) -> dict[str, dict[str, Array]]:
    """What the student adds to each of the `ability` stage's logits, by reason. The rest of each is the question's."""

    def own(name: str) -> Array | None:
        name = prefixed(stage.prefix, name)
        return features[name].to_numpy().astype(float) if name in features else None

    effects = {name: values for name in _OF_EFFECT if (values := own(f"{name}_effect")) is not None}
    variance = sum(values for name in effects if (values := own(f"{name}_variance")) is not None)
    level, scale = np.zeros(len(features)), 1 / np.sqrt(1 + np.pi / 8 * variance)
    # Under completion, the level is in an item model's logit, and no effect stands for it.
    fitted, typical = own("irt_logit" if effects else "ability_logit"), own("_typical")
    if fitted is not None and typical is not None:
        level = fitted - logit(typical)
    parts = {LEVEL: scale * level}
    for name, values in effects.items():
        parts[_OF_EFFECT[name]] = parts.get(_OF_EFFECT[name], 0) + scale * values
    # The `practice` stage models the same student, and what its curves add counts as the question's.
    return {f"{stage.prefix}ability_logit": parts, "practice_logit": parts, f"{stage.prefix}irt_logit": {LEVEL: level}}
