"""`session`: a live adaptive test in the terminal."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.cli._options import Repeated
from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.adaptive.session import Session

_LENGTH = 10
_SUBJECTS_SHOWN = 15
_NO_LIMITS = {"length": None, "precision": None}
_REPLIES = {
    **dict.fromkeys(["y", "yes", "1"], True),
    **dict.fromkeys(["n", "no", "0"], False),
    **dict.fromkeys(["s", "skip"]),
}


def main(
    config: Path = Path("stages.yaml"),
    /,
    *,
    save: Path | None = None,
    length: int | None = None,
    precision: float | None = None,
    cut: float | None = None,
    certainty: float | None = None,
    min_length: int | None = None,
    quota: Repeated = (),
    exposure: float | None = None,
) -> None:
    """Test one student: it names each question, and you type whether the answer was right.

    Args:
        config: A project with answers, a bank's .npz file, or a table of a, b and c.
        save: A file that keeps the session after every answer. If it exists, the session resumes from it.
        length: Stop after this many answers. With no length, precision or cut, a new session stops after 10.
        precision: Stop once the standard error of ability is this small, such as 0.35. It starts at 1.
        cut: The ability that passes. Stop once it is clear on which side the student is.
        certainty: How likely a pass or a fail must be to count as clear. The default is 0.95.
        min_length: Precision and the cut stop nothing before this many answers.
        quota: The least that a subject gets, as Algebra=3 questions or Algebra=0.25 of the test. It may be repeated.
        exposure: The largest share of tests that may ask any one question. The counts are kept beside the bank.
    """
    from pipeline.adaptive.session import Session
    from pipeline.cli._banks import find_bank

    stops: dict[str, Any] = {"length": length, "precision": precision, "cut": cut}
    given = {"certainty": certainty, "min_length": min_length, "quotas": _quotas(quota) or None, "exposure": exposure}
    rules: dict[str, Any] = {name: value for name, value in (stops | given).items() if value is not None}
    bank, told = find_bank(config), bool(rules.keys() & stops.keys())
    if save and save.exists():
        session = Session.load(save, bank, **(_NO_LIMITS if length or precision else {}) | rules)
        print(f"Resuming after {session.answered} answers.")
    else:
        session = Session(bank, **rules) if told else Session(bank, length=max(_LENGTH, min_length or 0), **rules)
    _ask(session, save)
    _show(session)


def _quotas(written: Sequence[str]) -> dict[str, str]:
    if bad := next((each for each in written if "=" not in each), None):
        raise UserError(f"Write --quota as SUBJECT=NUMBER, such as Algebra=3, not '{bad}'.")
    return {subject.strip(): size for subject, _, size in (each.rpartition("=") for each in written)}


def _ask(session: "Session", save: Path | None) -> None:
    while True:
        if save:
            session.save(save)
        if (question := session.next_question()) is None:
            print(f"\nStopped: {session.stopped}.")
            return
        if (reply := _reply(question, session.bank.thin[session.bank.places[question]])) is None:
            print(f"\nPaused. The same command resumes from {save}." if save else "\nEnded early.")
            return
        session.record(question, _REPLIES[reply])
        ability = session.ability()
        print(f"  Ability {ability.mean:+.2f}, standard error {ability.error:.2f}")


def _reply(question: str, thin: bool) -> str | None:
    """One of `_REPLIES`, or None to quit."""
    shown = question if question.isprintable() else repr(question)
    prompt = f"Question {shown}{' (calibrated on few answers)' if thin else ''}: right? [y]es, [n]o, [s]kip, [q]uit: "
    reply = ""
    while reply not in (*_REPLIES, "q", "quit"):
        try:
            reply = input(prompt).strip().lower()
        except EOFError:
            return None
    return reply if reply in _REPLIES else None


def _show(session: "Session") -> None:
    from pipeline.engine.progress import plain_console
    from pipeline.planning.display import show_table

    ability = session.ability()
    print(f"Ability after {session.answered} answers: {ability.mean:+.2f}, standard error {ability.error:.2f}.")
    if (cut := session.rules.cut) is not None:
        print(f"The chance that it is above the cut of {cut:g}: {session.chance_above(cut):.0%}.")
    if subjects := session.mastery()[:_SUBJECTS_SHOWN]:
        print("Expected share of each subject's questions right, with a 90% interval:")
        show_table(plain_console(), [asdict(subject) for subject in subjects])
