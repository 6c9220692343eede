"""The definitions of all instructions that a real SPU has, by family."""

from spulab.isa.definition import Definition
from spulab.isa.instructions import arithmetic, control, floats, logic, memory, shifts, shuffles
from spulab.isa.tracing import with_variants

BUILT_IN = [
    variant
    for family in (arithmetic, control, floats, logic, memory, shifts, shuffles)
    for member in vars(family).values()
    if isinstance(member, Definition)
    for variant in with_variants(member)
]
