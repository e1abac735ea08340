"""How much text each question has: the characters of its wording, or the share of its image that text covers."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from pipeline.errors import UserError
from pipeline.quality import columns
from pipeline.tables.archives import Source, read_bytes
from pipeline.tables.cells import Cells, as_text
from pipeline.tables.headers import find_column, read_header
from pipeline.tables.reading import read_table

_LONGEST_SIDE = 960
_MOST_PIXELS = 50_000_000


def read_wording(source: Source) -> pl.DataFrame:
    """`question` and `wording`, from the first filled row of each question."""
    expected = [columns.QUESTION, columns.TEXT]
    names = read_header(source, expected).names
    cells = Cells(read_table(source, expected, only=[find_column(names, each) or "" for each in expected]), source)
    wording = as_text(cells.column(columns.TEXT)).str.strip_chars().replace("", None)
    table = pl.DataFrame({"question": cells.ids(columns.QUESTION), "wording": wording})
    return table.drop_nulls().unique("question", keep="first", maintain_order=True)


def with_lengths(table: pl.DataFrame) -> pl.DataFrame:
    """Add `text`, the characters in the `wording`. White space is not counted."""
    length = pl.col("wording").str.normalize("NFC").str.count_matches(r"\S")
    return table.with_columns(text=length.replace(0, None).cast(pl.Float64))


def with_text(table: pl.DataFrame, given: pl.DataFrame | None) -> pl.DataFrame:
    """The questions' table with the `given` text and wording, or else with the length of its own wording."""
    if given is None:
        return with_lengths(table) if "wording" in table else table
    table = table.drop(given.drop("question").columns, strict=False)
    table = table.join(given, "question", "left", maintain_order="left")
    if table["text"].null_count() == table.height:
        raise UserError("None of the questions in `text` or `images` is in the data. Check that their ids match.")
    return table


def text_shares(images: Iterable[Source], threads: int) -> Iterator[float]:
    """For each image, the summed area of its text boxes over its own. Text is found, never read."""
    from rapidocr import RapidOCR

    detect = RapidOCR(
        params={
            "Global.use_cls": False,
            "Global.use_rec": False,
            "Global.log_level": "error",
            "Det.limit_type": "max",
            "Det.limit_side_len": _LONGEST_SIDE,
            "EngineConfig.onnxruntime.intra_op_num_threads": threads,
        }
    )
    for source in images:
        pixels = _pixels(source)
        boxes = getattr(detect(pixels), "boxes", None)
        x, y = np.reshape([] if boxes is None else boxes, (-1, 4, 2)).T
        areas = abs((x * np.roll(y, 1, axis=0) - y * np.roll(x, 1, axis=0)).sum(axis=0)) / 2
        yield float(areas.sum() / (pixels.shape[0] * pixels.shape[1]))


def _pixels(source: Source) -> np.ndarray:
    """The image on white, in the detector's channel order."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(read_bytes(source))) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise UserError(f"{source} has more than {_MOST_PIXELS:,} pixels. Save it at a smaller size.")
            drawn = image.convert("RGBA")
    except (OSError, Image.DecompressionBombError):
        raise UserError(f"{source} cannot be read as an image. Save it again, or remove it.") from None
    drawn.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    white = Image.new("RGBA", drawn.size, "white")
    return np.ascontiguousarray(np.asarray(Image.alpha_composite(white, drawn))[:, :, 2::-1])
