"""What each column of a user's table can mean, and the headers it usually goes by, likeliest first."""

from typing import Literal

Role = Literal[
    "student", "question", "correct", "option", "key", "answer_id", "time", "clock", "order", "confidence", "group",
    "quiz", "scheme", "subjects", "gender", "premium", "birth", "subject_name", "parent", "text",
    "out_of", "together",
]  # fmt: skip

_USUAL = {
    "student": "student student_id user_id anon_student_id learner_id pupil_id user uid learner pupil student_number "
    "candidate candidate_id person person_id username student_name email email_address",
    "question": "question_id item_id problem_id exercise_id content_id question item problem exercise qid "
    "question_number question_no problem_name question_name item_name",
    "correct": "correct is_correct answered_correctly correctness correct_first_attempt result outcome score success",
    "option": "option answer_value chosen_option selected_option chosen_answer selected_answer user_answer "
    "student_answer chosen choice response answer",
    "key": "key correct_answer correct_option answer_key correct_choice correct_response right_answer",
    "answer_id": "answer_id response_id attempt_id interaction_id log_id",
    "time": "timestamp date_answered answered_at answered_on submitted_at submitted datetime time_answered start_time "
    "created_at date time",
    "clock": "",
    "together": "",
    "out_of": "max_score max_points max_marks out_of points_possible possible_points maximum_score",
    "order": "order position order_id sequence seq",
    "confidence": "confidence",
    "group": "group group_id class_id student_class_id classroom_id class classroom class_name",
    "quiz": "quiz quiz_id assignment_id test_id assessment_id assignment quiz_name",
    "scheme": "scheme scheme_of_work_id scheme_of_work scheme_id",
    "subjects": "subjects subject_id subject_ids skill_id skill_ids skills skill kc kc_id kcs concept_id concepts "
    "concept topic_id topics topic tags subject skill_name",
    "gender": "gender sex",
    "premium": "premium premium_pupil pupil_premium",
    "birth": "birth date_of_birth dob birth_date birthday birth_year year_of_birth",
    "subject_name": "name subject_name skill_name topic_name title label",
    "parent": "parent parent_id parent_subject parent_subject_id",
    "text": "question_text problem_text item_text question_body problem_body question_stem stem prompt",
}
USUAL_NAMES = {role: tuple(names.split()) for role, names in _USUAL.items()}

DEMOGRAPHIC = ("gender", "premium", "birth")
_CIRCUMSTANCES = ("time", "clock", "order", "confidence", "group", "quiz", "scheme")

# The column that says what each row of a metadata table is about.
IDENTIFIED_BY = {
    "details": "answer_id", "questions": "question", "students": "student", "subjects": "subjects",
    "vectors": "question",
}  # fmt: skip
OPTIONAL_ROLES = {
    "answers": (
        "correct", "key", "answer_id", "option", *_CIRCUMSTANCES, "subjects", "text", *DEMOGRAPHIC, "out_of",
        "together",
    ),
    "details": _CIRCUMSTANCES,
    "questions": ("subjects", "key", "text"),
    "vectors": (),
    "students": ("group", *DEMOGRAPHIC),
    "subjects": ("subject_name", "parent"),
}  # fmt: skip
# Headers whose meaning is clear only in one table.
LOCAL_NAMES = {
    ("questions", "key"): ("answer", "correct", "solution"),
    ("questions", "question"): ("id",),
    ("questions", "text"): ("text", "body", "wording", "content", "question"),
    ("vectors", "question"): ("id", "column 1"),
    ("students", "student"): ("id", "name"),
    ("wide", "student"): ("id", "name", "full_name", "column 1"),
    ("subjects", "subjects"): ("id",),
}

# The log's own columns, in their order.
CANONICAL = (
    "student", "question", "step", "correct", "option", "key", "time", "order", "confidence", "group", "quiz", "scheme",
    "tags", "gender", "premium", "birth",
)  # fmt: skip
FILE_ORDER = "file"
# The signal that holds partial credit, where no column has that name.
CREDIT = "credit"

# In a sheet: the names of the rows that hold the key and the maximum scores, and the words for an absence.
KEY_ROW = [name.replace("_", "") for name in (*USUAL_NAMES["key"], "answers", "correct_answers")]
MAXIMUM_ROW = [
    *(name.replace("_", "") for name in USUAL_NAMES["out_of"]), "max", "maximum", "maxmark", "maximummark",
    "maximummarks", "maximumpoints", "marksavailable", "pointsavailable", "possible", "fullmarks", "points", "marks",
]  # fmt: skip
ABSENT = (
    "abs", "abs.", "absent", "ab", "away", "sick", "ill", "exc", "excused", "omit", "omitted", "skipped", "missing",
    "blank", "?",
)  # fmt: skip
