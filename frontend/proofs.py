"""`spulab.prove`."""

from __future__ import annotations

import os
from collections.abc import Iterable

from spulab.isa.program import Program
from spulab.kernels.kernel import Kernel
from spulab.kernels.packaging.build import Build, build
from spulab.prover.kernels import prove_contracts
from spulab.prover.report import Proof
from spulab.prover.secrecy.search import prove_constant_time
from spulab.support.errors import SpuError


def prove(
    subject: str | os.PathLike[str] | Kernel | Build | Program,
    *,
    call: str | None = None,
    secret: Iterable[int] = (),
    secret_buffers: Iterable[int | str] = (),
) -> Proof:
    """Proves a kernel's limb bounds and constant time, or the constant time of a program's function.

    A kernel is given by its name, by its Python file or as itself. For a `Program`, `call` names the
    function, `secret` lists the positions (from 1) of the arguments that are secret, and `secret_buffers`
    those of the arguments that point to secrets, and the names of secret global variables.
    """
    if any(isinstance(given, int | str) for given in (secret, secret_buffers)):
        raise SpuError("secret and secret_buffers are lists, such as [1]")
    values, buffers = list(secret), list(secret_buffers)
    if isinstance(subject, Program):
        if call is None:
            raise SpuError("a program has no contract, so name the function to prove and its secrets")
        return prove_constant_time(subject, call, values, buffers)
    if isinstance(subject, os.PathLike):
        subject = os.fspath(subject)
    if not isinstance(subject, str | Kernel | Build):
        raise SpuError(f"prove takes a kernel or a Program, not {type(subject).__name__}")
    built = subject if isinstance(subject, Build) else build(subject)
    if call is not None or values or buffers:
        return prove(built.program, call=call, secret=values, secret_buffers=buffers)
    return prove_contracts(built.program, built.contracts.values())
