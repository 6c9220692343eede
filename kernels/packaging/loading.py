"""`load`, for lists of files in which kernels may stand too."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spulab.isa.linking.loader import load
from spulab.isa.program import Program
from spulab.kernels.packaging.catalogue import kernel_names, names_a_kernel
from spulab.support.errors import SpuError, did_you_mean, shorten
from spulab.support.files import write_all_atomically


def load_with_kernels(names: Sequence[str], **options: Any) -> Program:
    """A kernel is linked like its emitted assembly, and C files can include its header."""
    kernels = [name for name in names if names_a_kernel(name)]
    for name in names:
        if name not in kernels and not os.path.lexists(name) and not Path(name).suffix:
            suggestion = did_you_mean(name.lower(), kernel_names())
            raise SpuError(f"there is no file or kernel '{shorten(name)}'{suggestion}")
    if not kernels:
        return load(*names, **options)
    from spulab.kernels.packaging.build import build
    from spulab.kernels.packaging.header import header

    if len(names) == 1:
        return build(names[0], cpu=options.get("cpu", "cbe")).program
    with tempfile.TemporaryDirectory() as folder:
        paths = {}
        for name in kernels:
            built = build(name, cpu=options.get("cpu", "cbe"))
            paths[name] = path = Path(folder, f"{built.kernel.name}.s")
            write_all_atomically({path: built.assembly(), path.with_suffix(".h"): header(built, "")})
        options["include_dirs"] = [*options.get("include_dirs", ()), folder]
        return load(*(paths.get(name, name) for name in names), **options)
