"""The features and booster settings that won Task 1 of the NeurIPS 2020 Education Challenge, on our tiers and split."""

from pipeline.presets._survey import InitRequest, Survey, survey
from pipeline.presets._training import StageWriter, block, heading, line

_HISTORY = "position_by_5 quiz_position_by_5 same_subjects seen_subjects"
_PEOPLE = "gender premium gender+premium age age+gender age+premium age+gender+premium"
_CALENDAR = "weekday hour day week_of_month weekday+hour weekday+week_of_month"
_PARTNERS = {
    "": f"""question student gender premium confidence group quiz scheme age {_CALENDAR} day+hour {_HISTORY}
        _previous_question _previous_tags tags no_birth_date school_age""",
    "student+": f"{_CALENDAR} confidence scheme group quiz tags {_HISTORY} age age+confidence",
    "question+": f"""confidence scheme {_PEOPLE} confidence+premium confidence+gender+premium confidence+age+gender
        confidence+age+premium confidence+age+gender+premium {_HISTORY} group quiz
        _previous_question no_birth_date school_age""",
    "tags+": f"confidence scheme age gender {_HISTORY}",
    "scheme+": f"confidence group quiz {_PEOPLE} {_HISTORY}",
}
KEYS = [base + partner for base, partners in _PARTNERS.items() for partner in partners.split()]

_SUBJECT_KEYS = "subject subject+student subject+age subject+seen_subjects subject+confidence"
_CATEGORIES = "scheme tags _previous_question _previous_tags"
_LIGHTGBM = """{learning_rate: 0.1, max_depth: 10, num_leaves: 256, feature_fraction: 0.8, min_child_weight: 0,
        min_data_in_leaf: 20, lambda_l2: 0, max_bin: 255, rounds: 2000, patience: 50}"""
_XGBOOST = """{{learning_rate: {rate}, max_depth: 10, colsample_bytree: 0.3, min_child_weight: 1, reg_lambda: 1,
        max_bin: 256, rounds: 5000, patience: 50}}"""
_CATBOOST = """{{learning_rate: {rate}, depth: {depth}, bagging_temperature: 0.2, l2_leaf_reg: 3, border_count: 254,
        rounds: 3000, patience: {patience}}}"""


def render(request: InitRequest) -> str:
    return for_survey(survey(request))


def for_survey(found: Survey) -> str:
    writer = StageWriter(found)
    subjects = writer.has("tags")
    subject_keys = _SUBJECT_KEYS.split() + ["subject+scheme"] * (not writer.forecast)
    stages = [
        heading("Features."),
        line("time", when=writer.has("time")),
        line("history", when=writer.layout.ordered),
        writer.keyed("attributes", _CATEGORIES.split(), field="ranks"),
        writer.keyed(
            "encodings", KEYS, "kind: target_encoding", "smoothing: 5", "options: true" * writer.has("option")
        ),
        writer.keyed("subject_tree", subject_keys * subjects),
        line("subject_svd", "components: 5", when=subjects),
        heading("Three tiers: choose features, predict out of fold, then stack."),
        block(
            "select",
            writer.targets,
            "top: 100",
            *_boosters(_XGBOOST.format(rate=0.1), _CATBOOST.format(rate=0.2, depth=9, patience=20)),
        ),
        block(
            "meta",
            "needs: [select]",
            writer.targets,
            *_boosters(_XGBOOST.format(rate=0.05), _CATBOOST.format(rate=0.1, depth=8, patience=10)),
            "  mlp: {}",
        ),
        line("stack", "needs: [meta]"),
    ]
    return writer.render("folds: 5, blocks: 5, max_rows: 300000, seed: 46", stages)


def _boosters(xgboost: str, catboost: str) -> list[str]:
    return ["models:", f"  lightgbm: {_LIGHTGBM}", f"  xgboost: {xgboost}", f"  catboost: {catboost}"]
