"""Importing a feature file from its folder, and blaming its lines when it fails."""

import hashlib
import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType

from pipeline.errors import UserError

_loaded: dict[Path, object] = {}


class _FromSource(SourceFileLoader):
    """Python's bytecode cache misses an edit that keeps a file's size within one second, so it is not used."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def import_file(path: Path) -> tuple[ModuleType, dict[str, bytes]]:
    """Import `path` inside a package made from its folder, so `from ._util import x` works and nothing is shadowed.

    The folder's Python files are returned too, by their relative paths.
    """
    folder = path.parent.resolve()
    package = "_features_" + hashlib.sha256(bytes(folder)).hexdigest()[:12]
    texts = {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("[!.]*.py")}
    # A file may read its data as it is imported, so a change to that counts too.
    version = texts, {file: file.stat().st_mtime_ns for file in _data_files(folder)}
    if _loaded.get(folder) != version:
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)
        for inner in {str((folder / file).parent) for file in texts}:
            sys.path_importer_cache[inner] = FileFinder(inner, (_FromSource, [".py"]))
        _loaded[folder] = version
    with blaming(path):
        return importlib.import_module(f"{package}.{path.stem}"), texts


def mentioned_files(path: Path) -> list[str]:
    """The data files beside a feature file whose names it, or a helper, holds in quotes."""
    if not (files := _data_files(path.parent)):
        return []
    code = b"".join(file.read_bytes() for file in (path, *path.parent.glob("_*.py")))
    quoted = (file for file in files if any(os.fsencode(file.name + quote) in code for quote in "'\""))
    return [file.relative_to(path.parent).as_posix() for file in quoted]


def _data_files(folder: Path) -> list[Path]:
    found = (Path(root, name) for root, _, names in os.walk(folder) if "__pycache__" not in root for name in names)
    return sorted(file for file in found if file.suffix != ".py" and not file.name.startswith(".") and file.is_file())


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a failure into an error that names the deepest line of the feature folder it passed through."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except SyntaxError as error:
        raise UserError(f"{error.filename or path}:{error.lineno}: SyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [
            f"{frame.filename}:{frame.lineno}"
            for frame in frames
            if path.parent.resolve() in Path(frame.filename).parents
        ]
        hint = " List the files that a feature reads in its FILES." if isinstance(error, FileNotFoundError) else ""
        raise UserError(f"{own[-1] if own else path}: {type(error).__name__}: {error}{hint}") from error
