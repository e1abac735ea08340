"""The most accurate model that the data supports."""

from pipeline.presets._survey import InitRequest, Survey, survey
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


def render(request: InitRequest) -> str:
    return for_survey(survey(request, simulated=30_000))


def for_survey(found: Survey) -> str:
    writer = StageWriter(found)
    return writer.render(split_settings(writer), [*_features(writer), *tiers(writer)])


def _features(writer: StageWriter) -> list[str]:
    ordered, forecast, subjects = writer.layout.ordered, writer.forecast, writer.has("tags")
    on_ability = "needs: [ability]"
    residuals = _RESIDUALS.split() + (_TRANSITIONS.split() if forecast else [])
    with_options = _OPTION_ENCODINGS.split() * writer.has("option")
    plain = [key for key in _ENCODINGS.split() if key not in with_options]
    return [
        heading("Features. Any file that you drop into features/ joins these."),
        line("attributes"),
        line("time", when=writer.has("time")),
        line("history", when=ordered),
        line("subject_tree", when=subjects),
        line("subject_svd", when=subjects),
        line("svd"),
        writer.keyed("encodings", plain, "kind: target_encoding"),
        writer.keyed("option_encodings", with_options, "kind: target_encoding", "options: true"),
        line("ability", "" if forecast else "dimensions: 6, guessing: true"),
        line("recency", on_ability, when=forecast),
        line("streaks", when=forecast),
        writer.keyed("residuals", residuals, "kind: residual_encoding", needs=["ability"]),
        line("similar_questions", on_ability),
        line("neighbours", on_ability, when=ordered and not forecast),
        line("distractors", when=writer.has("option")),
    ]
