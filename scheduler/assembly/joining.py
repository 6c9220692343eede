"""Makes one file of several, with each local name that two of them have made distinct."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from spulab.isa.assembler.driver import Assembler, SourceOptions
from spulab.isa.linking.linker import link
from spulab.isa.linking.objects import Binding, ObjectFile
from spulab.support.errors import SpuError

_STRING_COMMENT_OR_NAME = re.compile(r'"(?:\\.|[^"\\])*"|#.*|(?<![\w.$@%])[A-Za-z_.$][\w.$]*')
_ADVICE = ("note: schedule them one at a time",)


def joined(texts: Mapping[str, str], options: SourceOptions) -> str:
    """`texts` are what the printer wrote, by their sources' names. The result links to the same bytes."""
    if len(texts) == 1:
        return next(iter(texts.values()))
    files = [Assembler("the scheduled code", options).run(text) for text in texts.values()]
    uses = Counter(symbol.name for file in files for symbol in file.symbols)
    parts = []
    for number, (text, file) in enumerate(zip(texts.values(), files, strict=True), 1):
        local = {s.name for s in file.symbols if s.binding is Binding.LOCAL and s.value is not None}
        names = {name: f"{name}.{number}" for name in local if uses[name] > 1}
        parts += [*_starts(file), "\t.text", *(_renamed(line, names) for line in text.splitlines())]
    text = "\n".join([*parts, ""])
    try:
        together = Assembler("the scheduled code", options).run(text)
    except SpuError as error:
        raise SpuError(f"these files cannot be made one: {error.cause}", notes=_ADVICE) from None
    apart, as_one = (link(objects, allow_undefined=True) for objects in (files, [together]))
    if apart.segments != as_one.segments:
        raise SpuError("these files would link differently as one", notes=_ADVICE)
    return text


def _starts(file: ObjectFile) -> list[str]:
    """The linker would start each of its sections on that section's own alignment."""
    lines = []
    for section in file.sections:
        if section.loaded and section.data and section.alignment > 1:
            flags = "a" + "w" * section.writable + "x" * section.executable
            kind = "nobits" if section.zero_filled else "progbits"
            lines += [f'\t.section {section.name},"{flags}",@{kind}', f"\t.balign {section.alignment},0"]
    return lines


def _renamed(line: str, names: Mapping[str, str]) -> str:
    mnemonic = re.match(r"\s+\S+|", line)
    assert mnemonic is not None
    operands = _STRING_COMMENT_OR_NAME.sub(
        lambda token: names.get(token[0], token[0]), line[mnemonic.end() :]
    )
    return mnemonic[0] + operands
