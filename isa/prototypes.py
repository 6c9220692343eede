"""What C says of a function's parameters and result."""

from __future__ import annotations

from typing import Literal, NamedTuple


class CType(NamedTuple):
    kind: Literal["signed", "unsigned", "float", "pointer", "vector", "void", "other"]
    size: int
    element: CType | None = None
    """What a pointer points to, or a vector's lane, if that is a number."""

    @property
    def registers(self) -> int:
        return (self.size + 15) // 16


class Prototype(NamedTuple):
    result: CType
    parameters: tuple[CType, ...]

    def by_register(self) -> list[CType]:
        """From `$3` on. A structure may take several."""
        return [parameter for parameter in self.parameters for _ in range(parameter.registers)]
