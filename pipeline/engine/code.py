"""The code that a task can reach: whole files in its static import closure, and the versions of libraries."""

import ast
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.engine.hashing import Memo, digest, file_digest, is_visible, tree
from pipeline.engine.keys import Code
from pipeline.engine.libraries import Libraries
from pipeline.engine.task import Task

_OWN_PACKAGE = __name__.partition(".")[0]


def scan(path: Path) -> dict[str, Any]:
    """A file's digest as a syntax tree, its imports, and the imports that it makes for type checkers alone."""
    try:
        module = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return {"digest": file_digest(path), "imports": [], "typing": []}
    found: dict[str, Any] = {"imports": [], "typing": []}
    _visit(module.body, found, "imports")
    return {"digest": digest(ast.dump(module)), **found}


def _visit(nodes: Iterable[ast.AST], found: dict[str, Any], section: str) -> None:
    """Collect imports as (level, module, name), and even out the white space that formatters move in docstrings."""
    for node in nodes:
        match node:
            case ast.Import(names=names):
                found[section] += [[0, alias.name, ""] for alias in names]
            case ast.ImportFrom(module=module, names=names, level=level):
                found[section] += [[level, module or "", alias.name] for alias in names]
            case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
                _visit(node.body, found, "typing")
                _visit(node.orelse, found, section)
            case ast.Expr(value=ast.Constant(value=str(text)) as constant):
                constant.value = " ".join(text.split())
            case ast.stmt() | ast.ExceptHandler() | ast.match_case():
                _visit(ast.iter_child_nodes(node), found, section)


@dataclass(frozen=True)
class _Unit:
    """A file or a library. `label` names it in keys, with no absolute path."""

    label: str
    path: Path | None = None


class Closures:
    """Finds the code that tasks reach, without running any of it. Make a new one after files may have changed."""

    def __init__(self, memo: Memo) -> None:
        self._memo, self._libraries = memo, Libraries.installed()
        self._scans: dict[Path, dict[str, Any]] = {}
        self._edges: dict[_Unit, list[_Unit]] = {}
        self._modules: dict[str, list[_Unit]] = {}
        self._versions: dict[_Unit, str] = {}

    @property
    def files(self) -> set[Path]:
        """Every file reached so far."""
        return {unit.path for unit in self._edges if unit.path}

    def of(self, task: Task) -> Code:
        modules = [task.function.partition(":")[0], *task.modules]
        sources = [_Unit(f"./{path.name}", path) for path in task.sources.values()]
        units = self._reach([*sources, *(unit for name in modules for unit in self._module(name))])
        parts = {"python": sys.implementation.cache_tag}
        for unit in sorted(units, key=self._version):
            version = self._version(unit)
            parts[unit.label] = digest([parts[unit.label], version]) if unit.label in parts else version
        loose = [unit.path for unit in units if unit.path and unit.label.startswith(".")]
        return Code(parts, {str(path): self._memo.fingerprint(path) for path in loose})

    def drop_stale_compiled(self, source: Path) -> None:
        """Delete the bytecode and numba machine code of `source` if anything that it reaches has changed.

        numba notices edits to a kernel's own file only, and Python misses a same-sized edit within one second.
        """
        units = self._reach([_Unit(f"./{source.name}", source)])
        current = digest(sorted(self._version(unit) for unit in units))
        folder = source.parent / "__pycache__"
        marker = folder / f"{source.stem}.{current}.closure"
        if marker.exists() or not os.access(source.parent, os.W_OK):
            return
        stale = list(folder.glob(f"{source.stem}.*"))
        if elsewhere := os.environ.get("NUMBA_CACHE_DIR"):
            stale += Path(elsewhere).glob(f"{source.parent.name}_*/{source.stem}.*.nb[ic]")
        for path in stale:
            path.unlink(missing_ok=True)
        folder.mkdir(exist_ok=True)
        marker.touch()

    def _reach(self, start: list[_Unit]) -> set[_Unit]:
        seen, waiting = set(start), list(start)
        while waiting:
            unit = waiting.pop()
            if unit not in self._edges:
                self._edges[unit] = list(dict.fromkeys(self._imports(unit)))
            fresh = [other for other in self._edges[unit] if other not in seen]
            seen.update(fresh)
            waiting += fresh
        return seen

    def _scan(self, path: Path) -> dict[str, Any]:
        if path not in self._scans:
            self._scans[path] = self._memo.fact(path, scan)
        return self._scans[path]

    def _version(self, unit: _Unit) -> str:
        if unit not in self._versions:
            if unit.path is None:
                self._versions[unit] = self._libraries.version(unit.label) or "absent"
            elif unit.path.suffix == ".py":
                self._versions[unit] = self._scan(unit.path)["digest"]
            else:
                self._versions[unit] = self._memo.fact(unit.path, file_digest)
        return self._versions[unit]

    def _imports(self, unit: _Unit) -> Iterator[_Unit]:
        if unit.path is None or unit.path.suffix != ".py":
            return
        for level, module, name in self._scan(unit.path)["imports"]:
            yield from self._resolve(unit, level, module, name)
        if unit.path.name == "__init__.py":
            yield from _resources(unit.label.rpartition("/")[0], unit.path.parent)

    def _resolve(self, importer: _Unit, level: int, module: str, name: str) -> list[_Unit]:
        dotted = ".".join(filter(None, [module, name]))
        if level and importer.path:
            label = "/".join(importer.label.split("/")[:-level]) or ".."
            return _walk(label, [importer.path.parents[level - 1]], dotted.split("."))
        units = self._module(dotted)
        if units and (path := units[-1].path) and path.name == "__init__.py":
            # A package that exports a name lazily says where it comes from in an import for type checkers.
            for lazy in self._scan(path)["typing"]:
                if lazy[2] == name and lazy[1] != module:
                    units = units + self._resolve(units[-1], *lazy)
        return units

    def _module(self, dotted: str) -> list[_Unit]:
        if dotted not in self._modules:
            self._modules[dotted] = self._find(*dotted.split("."))
        return self._modules[dotted]

    def _find(self, top: str, *rest: str) -> list[_Unit]:
        if top in sys.stdlib_module_names or top == "__main__":
            return []
        spec = importlib.util.find_spec(top)
        places = list(spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        packaged = any({"site-packages", "dist-packages"} & set(Path(place).parts) for place in places)
        if not places or (top != _OWN_PACKAGE and packaged and self._libraries.version(top)):
            return [_Unit(top)]
        return _walk("", [Path(place).parent for place in places], [top, *rest])


def _walk(label: str, folders: list[Path], names: list[str]) -> list[_Unit]:
    """The files that importing the dotted path `names` runs, starting in `folders`."""
    units = []
    for name in names:
        label = f"{label}/{name}" if label else name
        candidates = [(f"{at}/{name}{end}", end) for at in folders for end in ("/__init__.py", ".py")]
        units += [_Unit(label + end, Path(file)) for file, end in candidates if os.path.isfile(file)][:1]  # noqa: PTH113
        extended = getattr(sys.modules.get(label.replace("/", ".")), "__path__", None)
        folders = [Path(place) for place in extended] if extended else [folder / name for folder in folders]
    return units


def _resources(label: str, package: Path) -> Iterator[_Unit]:
    """Files such as templates, in those folders of a package that hold no code."""
    for folder in package.iterdir():
        if is_visible(folder.name) and folder.is_dir() and not any(folder.glob("*.py")):
            for path in filter(Path.is_file, tree(folder)):
                yield _Unit(f"{label}/{path.relative_to(package).as_posix()}", path)
