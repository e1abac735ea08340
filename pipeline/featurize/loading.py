"""Importing a feature file from its folder, and blaming its lines when it fails."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import CodeType, ModuleType

from pipeline.errors import UserError

_loaded: dict[Path, dict[str, bytes]] = {}


class _FromSource(SourceFileLoader):
    """Python's bytecode cache misses an edit that keeps a file's size within one second, so it is not used."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


def import_file(path: Path) -> ModuleType:
    """Import `path` inside a package made from its folder, so `from ._util import x` works and nothing is shadowed."""
    folder = path.parent.resolve()
    package = "_features_" + hashlib.sha256(bytes(folder)).hexdigest()[:12]
    texts = {str(file): file.read_bytes() for file in folder.rglob("[!.]*.py")}
    if _loaded.get(folder) != texts:
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)
        for inner in {str(Path(file).parent) for file in texts}:
            sys.path_importer_cache[inner] = FileFinder(inner, (_FromSource, [".py"]))
        _loaded[folder] = texts
    with blaming(path):
        return importlib.import_module(f"{package}.{path.stem}")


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
        raise UserError(f"{own[-1] if own else path}: {type(error).__name__}: {error}") from error
