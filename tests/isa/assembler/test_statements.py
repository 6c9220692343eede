import pytest
from helpers.assembly_samples import PREPROCESSED, SAMPLES
from helpers.gnu_as import image

from spulab import SpuError, assemble
from spulab.isa.assembler.driver import SourceOptions
from spulab.isa.assembler.statements import Comment, Directive, Label, Operation, parse_file


def written_again(statements):
    return "\n".join(statement.text for statement in statements)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_statements_assemble_to_the_same_bytes(name):
    source = SAMPLES[name][0]
    assert image(assemble(written_again(parse_file(source, "a.s").statements))) == image(assemble(source))


def test_so_do_those_of_preprocessed_source_and_of_symbols_from_outside():
    source, options = PREPROCESSED[0] + "\n.long N", SourceOptions(defsyms={"N": 5})
    expected = assemble(source, name="a.S", defsyms={"N": 5})
    assert image(assemble(written_again(parse_file(source, "a.S", options).statements))) == image(expected)


def test_what_a_statement_tells():
    source = "# marker\nr = 5\n1: lr $r,$sum # copy\n.align 3\nbrsl $0,outside+8\nbr 8\n.long 1b"
    (comment, assignment, label, copy, align, call, skip, table), _ = parse_file(
        source, "a.s", symbolic_registers=True
    )
    assert (type(comment), comment.comment) == (Comment, "marker")
    assert (type(assignment), assignment.name, assignment.operands) == (Directive, ".set", "r, 5")
    assert (type(copy), copy.definition.mnemonic, copy.comment, copy.location) == (
        Operation,
        "ori",
        "copy",
        ("a.s", 3),
    )
    assert [(a.value, a.symbolic) for a in copy.arguments.values()] == [(5, False), (None, True), (0, False)]
    assert (align.section.name, align.offset, align.size) == (".text", 4, 4)
    assert (call.arguments["target"].target, call.symbols, call.uses_dot) == (
        ("outside", 8),
        {"outside"},
        False,
    )
    assert (skip.arguments["target"].target, skip.uses_dot) == ((".", 8), True)
    assert type(label) is Label
    assert table.symbols == {label.name}


def test_registers_are_symbolic_only_when_asked():
    with pytest.raises(SpuError, match=r"'\$sum' is not a register"):
        parse_file("lr $3,$sum", "a.s")
