"""The most accurate model that the data supports."""

from pipeline.presets._survey import InitRequest, Survey, quote, survey
from pipeline.presets._tiers import split_settings, tiers
from pipeline.presets._training import StageWriter, heading, line

_ENCODINGS = """question student tags quiz student+tags student+quiz student+group student+confidence student+_date
    question+age_group question+confidence question+group question+quiz question+scheme"""
_OPTION_ENCODINGS = "question student question+group question+age_group question+confidence"
_RESIDUALS = """student+tags student+quiz student+_date student+confidence question+quiz question+scheme
    question+age_group question+gender question+confidence confidence question+quiz_position_by_5 quiz"""
_TRANSITIONS = """question tags question+last_result question+_previous_question question+_previous_question+last_result
    tags+_previous_tags+last_result question+attempt tags+subject_position tags+subject_pattern question+pattern
    question+question_pattern student+attempt student+last_result student+subject_last_result student+same_subjects
    student+_previous_tags student+tags+_previous_tags student+subject_position _topic+_last_topic
    _topic+_last_topic+_topic_before _topic+_first_topic _last_topic+_topic_before _topic+_last_topic+topic_position"""
_BY_SET = "_set _set+set_pattern _set+set_position _set+same_set+last_result _set+_last_set _set+_first_topic"
_BY_PACE = "question+_pace student+_pace"
# In a smaller bank, each question has answers enough to speak for itself.
_QUESTIONS_FOR_SETS = 500
# With fewer answers to a question, its guessing and its loadings on several traits cannot be told.
_ANSWERS_FOR_TRAITS = 5
_MOST_GROUPS = 16
# Each block refits every stage, and more of them gain under .0002 of log loss unless the log is sparse.
_BLOCKS, _SPARSE_BLOCKS = {"completion": 6, "forecast": 10}, 24
# Work for each question, such as finding the neighbours of the rarest, outweighs all else in a larger bank.
_MOST_QUESTIONS_FOR_DETAIL = 200_000


def render(request: InitRequest) -> str:
    return for_survey(survey(request, simulated=30_000))


def for_survey(found: Survey) -> str:
    writer = StageWriter(found)
    blocks = _SPARSE_BLOCKS if _detailed(writer) and writer.forecast else _BLOCKS[found.protocol]
    split = f"{split_settings(writer)}, blocks: {blocks}" + ", new_questions: 0.05" * found.text
    return writer.render(split, [*_features(writer), *tiers(writer)])


def _detailed(writer: StageWriter) -> bool:
    """Whether so little is known of each question that subjects and rare neighbours are worth their time."""
    return writer.sparse and (writer.survey.questions or 0) <= _MOST_QUESTIONS_FOR_DETAIL


def _features(writer: StageWriter) -> list[str]:
    found, ordered, forecast, subjects = writer.survey, writer.layout.ordered, writer.forecast, writer.has("tags")
    sets = forecast and (found.questions or 0) >= _QUESTIONS_FOR_SETS
    # Where signals are recorded, they say more of pace than the gaps do.
    paced = forecast and writer.has("time") and not found.signals
    groups = [key for key, scope in found.keys.items() if scope == "question"][:_MOST_GROUPS]
    within, scopes = ["ability", *["problem_sets"] * sets], groups[:2] + ["_set"] * sets
    text = ["text"] * found.text
    residuals = f"{_RESIDUALS} {_TRANSITIONS * forecast} {_BY_SET * sets} {_BY_PACE * paced}".split()
    with_options = _OPTION_ENCODINGS.split() * writer.has("option")
    plain = [key for key in _ENCODINGS.split() if key not in with_options]
    return [
        heading("Features. Any file that you drop into features/ joins these."),
        line("attributes"),
        line("text", comment="`encoder: Xenova/all-MiniLM-L6-v2` adds a sentence encoder", when=found.text),
        line("time", when=writer.has("time")),
        line("pace", when=paced),
        line("history", when=ordered),
        line("problem_sets", when=sets),
        line("signals", when=found.signals),
        line("subject_tree", when=subjects and _detailed(writer)),
        line("subject_svd", when=forecast and subjects),
        line("svd", when=forecast),
        writer.keyed("encodings", plain, "kind: target_encoding"),
        writer.keyed("option_encodings", with_options, "kind: target_encoding", "options: true"),
        line("ability", _ability(found, text, groups)),
        line("recency", _settings(needs=within, scopes=scopes), when=forecast),
        line("practice", _settings(needs=within, scopes=scopes), when=forecast),
        line("streaks", when=forecast),
        writer.keyed("residuals", residuals + _by_declared_keys(found), "kind: residual_encoding", needs=["ability"]),
        line("similar_questions", _settings(needs=["ability", *text], fewest_students=int(_detailed(writer)))),
        line("neighbours", "needs: [ability]", when=ordered and not forecast),
        line("distractors", when=writer.has("option")),
    ]


def _settings(**values: object) -> str:
    return ", ".join(f"{name}: {quote(value)}" for name, value in values.items() if value)


def _ability(found: Survey, needs: list[str], groups: list[str]) -> str:
    rich = found.protocol == "completion" and found.rows >= _ANSWERS_FOR_TRAITS * (found.questions or 0)
    return _settings(needs=needs, groups=groups, dimensions=6 * rich, guessing=rich)


def _by_declared_keys(found: Survey) -> list[str]:
    """A key of the student, such as a school, meets each topic. Any other meets the student and their last result."""
    last = ["last_result"] * (found.protocol == "forecast")
    crosses = {key: ["tags"] if scope == "student" else ["student", *last] for key, scope in found.keys.items()}
    return [name for key, others in crosses.items() for name in (key, *(f"{key}+{other}" for other in others))]
