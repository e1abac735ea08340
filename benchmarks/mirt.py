"""The item report beside R's mirt, on the 2PL: `python -m benchmarks.mirt SHEET [--key KEY] [--group COLUMN]`."""

import subprocess
import tempfile
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from cyclopts import run

from benchmarks.item_flags import analysed
from pipeline.compiled import Array
from pipeline.latent import item_prior


def main(sheet: Path, /, *, key: Path | None = None, group: str | None = None, rscript: str = "Rscript") -> None:
    """Fit both, and print how far apart they are.

    Args:
        sheet: A row for each student, with the questions in its first columns.
        key: A column named `key`, if the sheet holds chosen options. Any other choice is wrong.
        group: A column of two groups, to compare tests of differential item functioning too.
        rscript: The Rscript of an R that has mirt.
    """
    table = pl.read_csv(sheet, glob=False)
    keys = None if key is None else pl.read_csv(key, glob=False)["key"].to_numpy()
    results = (table.to_numpy() if keys is None else table[:, : len(keys)].to_numpy() == keys).astype(np.int8)
    ours = analysed(results, table[group].to_numpy() if group else None, guess=0)
    # mirt is given no prior, so the models are the same only once ours is made flat.
    with patch.multiple(item_prior, _USUAL=np.full(3, 100.0), _USUAL_COUNT=np.full(3, 1e9)):
        flat = analysed(results, guess=0)
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(results, orient="row").write_csv(Path(folder, "sheet.csv"))
        if group:
            table.select(group).write_csv(Path(folder, "groups.csv"))
        subprocess.run([rscript, Path(__file__).with_suffix(".R").resolve()], cwd=folder, check=True)
        theirs = {path.stem: pl.read_csv(path, glob=False) for path in Path(folder).glob("mirt*.csv")}
    mirt, fits = theirs["mirt"], {"flat prior": flat, "default prior": ours}
    for prior, (name, letter) in product(fits, (("discrimination", "a"), ("difficulty", "b"))):
        items, error = fits[prior].evidence.table, mirt[f"{letter}_error"].to_numpy()
        ratio = np.median(items[f"{name}_error"].to_numpy() / error)
        print(
            f"{name}, {prior}: {_apart((items[name] - mirt[letter]).to_numpy() / error)}; errors {ratio:.2f} of mirt's"
        )
    for name in ("reliability", "alpha"):
        print(f"{name}: {ours.tables['summary'][name][0]:.3f}, and mirt {mirt[name][0]:.3f}")
    if group:
        dif, tests = ours.tables["dif"], theirs["mirt_dif"]
        print(f"DIF gap: {_apart(((dif['gap'] - tests['gap']) / dif['gap_error']).to_numpy())}")
        for name, squares in (("ours", dif["chi_square"]), ("mirt's", tests["chi_square"])):
            print(f"p < .05 in {name}: questions {1 + np.flatnonzero(np.exp(-squares.to_numpy() / 2) < 0.05)}")
        print(f"The chi-squares correlate {np.corrcoef(dif['chi_square'], tests['chi_square'])[0, 1]:.3f}")


def _apart(errors: Array) -> str:
    return f"median {np.median(abs(errors)):.2f} and at most {abs(errors).max():.2f} standard errors apart"


if __name__ == "__main__":
    run(main)
