"""The most accurate model that the data supports."""

from pipeline.presets._survey import InitRequest, survey
from pipeline.presets._training import Recipe, block, heading, line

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
    recipe = Recipe(survey(request, simulated=30_000))
    # More folds leave each model more rows, which matters only while rows are scarce.
    folds = 5 if recipe.survey.rows < 200_000 else 3
    split = f"folds: {folds}, max_rows: 500000, seed: 0"
    return recipe.render(split, [*_features(recipe), *_tiers(recipe)])


def _features(recipe: Recipe) -> list[str]:
    ordered, forecast, subjects = recipe.layout.ordered, recipe.forecast, recipe.has("tags")
    on_ability = "needs: [ability]"
    residuals = _RESIDUALS.split() + (_TRANSITIONS.split() if forecast else [])
    with_options = _OPTION_ENCODINGS.split() * recipe.has("option")
    plain = [key for key in _ENCODINGS.split() if key not in with_options]
    return [
        heading("Features. Any file that you drop into features/ joins these."),
        line("attributes"),
        line("time", when=recipe.has("time")),
        line("history", when=ordered),
        line("subject_tree", when=subjects),
        line("subject_svd", when=subjects),
        line("svd"),
        recipe.keyed("encodings", plain, "kind: target_encoding"),
        recipe.keyed("option_encodings", with_options, "kind: target_encoding", "options: true"),
        line("ability", "" if forecast else "dimensions: 6, guessing: true"),
        line("recency", on_ability, when=forecast),
        line("streaks", when=forecast),
        recipe.keyed("residuals", residuals, "kind: residual_encoding", needs=["ability"]),
        line("similar_questions", on_ability),
        line("neighbours", on_ability, when=ordered and not forecast),
        line("distractors", when=recipe.has("option")),
    ]


def _tiers(recipe: Recipe) -> list[str]:
    shared = (recipe.targets, "offset: ability", "option_offset: distractors" * recipe.has("option"))
    return [
        heading("Three tiers: choose features, predict out of fold, then stack."),
        block("select", *shared, "top: 100"),
        block("meta", "needs: [select]", *shared, "models: [lightgbm, xgboost, catboost, mlp, linear]"),
        line("stack", "needs: [meta]"),
    ]
