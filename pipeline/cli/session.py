"""`session`: a live adaptive test in the terminal."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import UserError

if TYPE_CHECKING:
    from pipeline.adaptive.session import Session

_LENGTH = 10
_SUBJECTS_SHOWN = 15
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
) -> None:
    """Test one student: it names each question, and you type whether the answer was right.

    Args:
        config: A project that has been run and has a stage called `bank`, or a bank's .npz file.
        save: A file that keeps the session after every answer. If it exists, the session resumes from it.
        length: Stop after this many answers. With neither limit, a new session stops after 10.
        precision: Stop once the standard error of ability is this small, such as 0.35. It starts at 1.
    """
    from pipeline.adaptive.bank import BANK, Bank
    from pipeline.adaptive.session import Session
    from pipeline.planning.plan import Workspace

    if not config.exists():
        raise UserError(f"{config} does not exist. Give a project's stages.yaml, or a bank's .npz file.")
    bank = Bank.load(config if config.suffix == ".npz" else Workspace(config).outputs / BANK)
    session = Session(bank, length=_LENGTH if length is None and precision is None else length, precision=precision)
    if save and save.exists():
        session = Session.load(save, bank)
        if length is not None or precision is not None:
            session.length, session.precision = length, precision
        print(f"Resuming after {session.answered} answers.")
    _ask(session, save)
    _show(session)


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
    if subjects := session.mastery()[:_SUBJECTS_SHOWN]:
        print("Expected share of each subject's questions right, with a 90% interval:")
        show_table(plain_console(), [asdict(subject) for subject in subjects])
