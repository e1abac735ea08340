"""Finding the question bank that a command's argument stands for."""

from contextlib import closing
from pathlib import Path

from pipeline.adaptive.bank import BANK, Bank, usage_beside
from pipeline.errors import UserError
from pipeline.planning.plan import Workspace, cached_plan

_ADDED = "session-bank"


def find_bank(source: Path) -> Bank:
    """A bank's file or a, b, c table, or a project's bank. One that no run has written is calibrated, and cached."""
    if not source.exists():
        raise UserError(
            f"{source} does not exist. Give a project's stages.yaml, a bank's .npz file, or an a, b, c table."
        )
    if source.suffix.lower() == ".npz":
        return Bank.load(source)
    if not source.is_dir() and source.suffix.lower() not in (".yaml", ".yml"):
        from pipeline.adaptive.exchange import read_abc

        return read_abc(source)
    workspace = Workspace(source)
    if (workspace.outputs / BANK).is_file():
        return Bank.load(workspace.outputs / BANK)
    return _calibrated(workspace)


def _calibrated(workspace: Workspace) -> Bank:
    from pipeline.engine.executors import open_executor
    from pipeline.engine.runner import Runner

    plan = cached_plan(workspace, [])
    if "data" not in plan.graph.tasks:
        raise UserError(f"{workspace.path} has no `data:` block of students' answers to calibrate questions on.")
    name = next((task.name for task in plan.graph.tasks.values() if BANK in task.publish), _ADDED)
    if name == _ADDED:
        plan = cached_plan(workspace, [f"stages.{_ADDED}={{kind: bank}}"])
    elif (published := workspace.outputs / f"{name}.npz").is_file():
        return Bank.load(published)
    with workspace.store.lease() as lease, closing(open_executor(plan.threads, 1, None)) as executor:
        built = Runner(plan.graph.up_to([name]), lease, workspace.memo, lambda: executor).run()
        bank = Bank.load(built[name].artifact.folder / BANK)
    return bank.sharing(usage_beside(workspace.outputs / BANK))
