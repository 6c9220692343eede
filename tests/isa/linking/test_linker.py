import pytest

from spulab import SpuError, assemble, load


@pytest.fixture
def link(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*sources):
        names = [f"{letter}.s" for letter in "abc"[: len(sources)]]
        for name, source in zip(names, sources, strict=True):
            (tmp_path / name).write_text(source)
        return load(*names)

    return run


def longs(segment):
    return [int.from_bytes(segment.data[at : at + 4]) for at in range(0, len(segment.data), 4)]


def test_globals_are_shared_and_locals_are_not(link):
    program = link("own: .long own, shared, SIZE", ".global shared, SIZE\nSIZE = 77\nshared: own: .long own")
    assert longs(program.segments[0]) == [0, 12, 77, 12]
    assert program.symbols == {"own": 0, "own.1": 12, "shared": 12, "SIZE": 77}
    assert program.constants == {"SIZE"}


def test_a_strong_symbol_wins_over_a_weak_one_even_in_the_weak_ones_file(link):
    assert longs(link(".weak f\nf: .long f", ".global f\nf: .long f").segments[0]) == [4, 4]


def test_common_symbols_merge_to_the_largest(link):
    program = link(".comm x,4,4\n.comm y,4,4\n.long x,y", ".comm x,40,16")
    x, y = longs(program.segments[0])
    assert (x % 16, y, program.end) == (0, 128, x + 48)


def test_a_second_definition_names_both_files(link):
    with pytest.raises(SpuError, match=r"b\.s:2: error: 'f' is already defined in a\.s"):
        link(".global f\nf: nop", ".global f\nf: nop")


def test_a_symbol_that_is_not_global_is_pointed_out(link):
    with pytest.raises(SpuError, match=r"a\.s:1: error: undefined symbol 'f'; b\.s has it, but does not"):
        link("br f", "f: nop")


def test_files_that_fit_alone_may_not_fit_together(link):
    with pytest.raises(SpuError, match="too large for the 256 KiB local store: it needs 400,000 bytes"):
        link(".space 200000", ".space 200000")


def test_the_entry_is_start_if_there_is_one():
    assert assemble("nop\n_start: stop").entry == 4
    assert assemble("f: stop").entry is None
    assert assemble("").segments == ()


def test_functions_come_from_types_and_sizes_or_else_from_labels():
    program = assemble(
        """
        .type f,@function ; f: nop ; inner: nop ; .size f,.-f
        g: nop ; .Lhidden: 1: nop
        .type h,@function ; h: nop ; loop: nop
        .global k ; k: nop
        .type table,@object ; table: .long 0
        .data ; datum: .long 0
        """
    )
    assert program.functions == {"f": range(8), "g": range(8, 16), "h": range(16, 24), "k": range(24, 28)}


def test_undefined_symbols_may_be_allowed():
    program = assemble("brsl $0,outside ; ai $3,$3,STEP ; ila $4,outside", allow_undefined=True)
    assert set(program.undefined) == {"outside", "STEP"}
    assert program.undefined["outside"] > program.end
    call, add, _ = longs(program.segments[0])
    assert call == 0x33000000 | program.undefined["outside"] << 5
    assert add >> 24 == 0x1C
    far = assemble("ai $3,$3,STEP ; .space 4000", allow_undefined=True)
    assert longs(far.segments[0])[0] == 0x1C000183
