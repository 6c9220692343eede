"""LLVM itself. Importing this module loads it, which short runs never do."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import platform
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm

from spulab.simulator.jit import emitter, exits
from spulab.simulator.jit.emitter import Recipe
from spulab.simulator.jit.text import Text

GENERIC = "generic"
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_MODULES_FOR_A_LINKER = 128
"""A linker keeps some kilobytes for each module that it ever had, so it is replaced now and then."""
_LOCK = threading.Lock()


class _Module:
    def __init__(self, linked: Any, linker: object) -> None:
        # The linker must outlive what it has linked, and the collector frees cycles in any order.
        weakref.finalize(self, lambda _linker: linked.close(), linker).atexit = False


class Code:
    """A function in the host's memory, which is freed with the last `Code` of its module."""

    def __init__(self, address: int, module: _Module) -> None:
        self.address = address
        self.enter = _SIGNATURE(address)
        self._module = module


class Compiler:
    def __init__(self, processor: str) -> None:
        """`processor` is "host", or `GENERIC` for no more than every such host has."""
        if sys.byteorder != "little" or sys.maxsize < 1 << 62:
            raise OSError("it needs a little-endian 64-bit host")
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        x86 = platform.machine().lower() in ("x86_64", "amd64")
        name, features = "x86-64" if x86 else "generic", {"sse2": True} if x86 else {}
        if processor != GENERIC:
            name = llvm.get_host_cpu_name()
            with contextlib.suppress(RuntimeError):  # On some systems LLVM knows only the processor's name.
                features = llvm.get_host_cpu_features()
        self.features = frozenset(feature for feature, present in features.items() if present)
        flags = ",".join(f"{'+' if present else '-'}{feature}" for feature, present in features.items())
        target = llvm.Target.from_triple(llvm.get_process_triple())
        self._machine = target.create_target_machine(
            name, flags, opt=1, reloc="pic", codemodel="small", jit=True
        )
        self._linker: Any = None
        # On Arm the default linker may place code and constants out of each other's reach, and then aborts.
        self._needs_jit_link = not x86 and sys.platform != "win32"
        self._libraries = itertools.count()
        (self.untranslated,) = self._link([exits.untranslated("f0")])

    def compile(self, recipes: Sequence[Recipe]) -> list[Code]:
        return self._link([emitter.emit(f"f{n}", recipe, self.features) for n, recipe in enumerate(recipes)])

    def _link(self, functions: Sequence[Text]) -> list[Code]:
        declarations = sorted({line for text in functions for line in text.declarations})
        source = "\n".join(
            [*(line for text in functions for line in text.lines), *declarations, exits.METADATA]
        )
        names = [f"f{n}" for n in range(len(functions))]
        with _LOCK:
            with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
                module.triple, module.data_layout = self._machine.triple, str(self._machine.target_data)
                module.verify()
                image = self._machine.emit_object(module)
            library = llvm.JITLibraryBuilder().add_object_img(image)
            for name in names:
                library.export_symbol(name)
            number = next(self._libraries)
            if number % _MODULES_FOR_A_LINKER == 0:
                self._linker = llvm.create_lljit_compiler(use_jit_link=self._needs_jit_link)
            linked = library.link(self._linker, f"blocks{number}")
            loaded = _Module(linked, self._linker)
        return [Code(linked[name], loaded) for name in names]


@functools.cache
def compiler(processor: str) -> Compiler:
    return Compiler(processor)
