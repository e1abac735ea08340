"""Finding question images. Planning uses this, so it loads no image library."""

from importlib.util import find_spec
from pathlib import Path, PurePath

from pipeline.tables.archives import Source, members, open_zip

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".webp", ".tif", ".tiff")


def has_detector() -> bool:
    return bool(find_spec("rapidocr") and find_spec("onnxruntime"))


def image_folder(path: Path) -> Source | None:
    """The folder of images: `path` itself, or one inside that folder or zip, as in the Eedi download."""
    if not path.is_dir() and not (path.is_file() and path.suffix.lower() == ".zip"):
        return None
    root = path if path.is_dir() else open_zip(path)
    return next((each for each in (root / "data" / "images", root / "images", root) if images_in(each)), None)


def images_in(folder: Source) -> dict[str, Source]:
    """Each image by its question's id, which is its name without the suffix."""
    if not (folder.exists() or folder.is_dir()) or folder.is_file():
        return {}
    files = sorted(members(folder), key=lambda file: file.name)
    return {PurePath(file.name).stem: file for file in files if file.name.lower().endswith(_SUFFIXES)}
