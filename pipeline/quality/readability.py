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


def text_lengths(source: Source) -> pl.DataFrame:
    """`question` and `text`, from the first filled row of each question. White space is not counted."""
    expected = [columns.QUESTION, columns.TEXT]
    names = read_header(source, expected).names
    cells = Cells(read_table(source, expected, only=[find_column(names, each) or "" for each in expected]), source)
    length = as_text(cells.column(columns.TEXT)).str.normalize("NFC").str.count_matches(r"\S").replace(0, None)
    table = pl.DataFrame({"question": cells.ids(columns.QUESTION), "text": length.cast(pl.Float64)})
    return table.drop_nulls().unique("question", keep="first", maintain_order=True)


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
