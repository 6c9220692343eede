"""Running a user's Python file: with the helpers beside it as they are now, and errors at its own lines."""

from __future__ import annotations

import functools
import importlib
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import ParamSpec, TypeVar

from spulab.support.errors import Location, SpuError
from spulab.support.files import read_bytes

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_NUMBERS = itertools.count()


def _compiled(path: str) -> CodeType:
    try:
        return compile(read_bytes(path), path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        place = Location(path, getattr(error, "lineno", None) or 0)
        raise SpuError(str(getattr(error, "msg", error)), place) from None


class _FreshLoader(SourceFileLoader):
    """Python's cached bytecode misses an edit that keeps a file's size and its second."""

    def get_code(self, fullname: str) -> CodeType:
        return _compiled(self.path)


class UsersFile:
    """Its helpers are imported for it alone, so two files may each have a `helper.py`."""

    def __init__(self, path: str) -> None:
        self._folder = Path(path).resolve().parent
        self._files = {path}
        self._helpers: dict[str, ModuleType] = {}
        importlib.invalidate_caches()
        self._names = {name for name in self._neighbours() if self._is_helper(name)}
        code = _compiled(path)
        self.module = ModuleType(f"spulab_users_file_{next(_NUMBERS)}")
        self.module.__file__ = path
        sys.modules[self.module.__name__] = self.module  # Dataclasses look their module up by name.
        with self._running():
            exec(code, self.module.__dict__)

    def _neighbours(self) -> Iterator[str]:
        yield from (file.stem for file in self._folder.glob("*.py"))
        for folder in self._folder.glob("*/"):
            # A folder that is no package must not hide an installed module of its name.
            with suppress(OSError, ValueError):
                is_free = getattr(PathFinder.find_spec(folder.name), "origin", None) is None
                if (folder / "__init__.py").exists() or (is_free and any(folder.glob("*.py"))):
                    yield folder.name

    def _is_helper(self, name: str) -> bool:
        origin = getattr(sys.modules.get(name), "__file__", None) or ""
        is_installed = "site-packages" in origin or "dist-packages" in origin
        return not (is_installed or name in sys.stdlib_module_names or name in ("spulab", "__main__"))

    def bound(self, function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        """One of its functions, to be called later in the same surroundings."""

        @functools.wraps(function)
        def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
            with self._running():
                return function(*arguments, **keywords)

        return call

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in self._names:
            return None
        spec = PathFinder.find_spec(name, path or [str(self._folder)])
        if spec and spec.origin and spec.origin.endswith(".py"):
            spec.loader = _FreshLoader(name, spec.origin)
            self._files.add(spec.origin)
        return spec

    def _take_helpers(self) -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] in self._names]
        return {name: sys.modules.pop(name) for name in names}

    @contextmanager
    def _running(self) -> Iterator[None]:
        others = self._take_helpers()
        sys.modules.update(self._helpers)
        sys.meta_path.insert(0, self)
        try:
            yield
        except (Exception, SystemExit) as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in self._files]
            if not frames or (isinstance(error, SpuError) and error.location):
                raise
            place = Location(frames[-1].filename, frames[-1].lineno or 0)
            if isinstance(error, SpuError):
                raise SpuError(error.cause, place, error.notes) from error
            raise SpuError(f"{type(error).__name__}: {error}", place) from error
        finally:
            sys.meta_path.remove(self)
            self._helpers = self._take_helpers()
            sys.modules.update(others)
