"""`chalkboost check`."""

from pathlib import Path

from pipeline.cli._options import Overrides
from pipeline.planning.checking import check_project
from pipeline.planning.plan import Workspace


def main(config: Path = Path("stages.yaml"), /, *, overrides: Overrides = ()) -> int:
    """Check the config and the data, and audit every feature for leaks, without training.

    Args:
        config: The YAML file.
    """
    faults = 0
    for name, fault in check_project(Workspace(config), overrides):
        print(f"  {name:<24}{'ok' if fault is None else f'FAILED: {fault}'}", flush=True)
        faults += fault is not None
    print(f"{faults} failed." if faults else "All checks passed.")
    return int(faults > 0)
