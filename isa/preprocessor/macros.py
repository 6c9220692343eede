"""Macros: their definitions, and the expansion of a line."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from spulab.isa.assembler.source import MAX_NESTING
from spulab.isa.preprocessor.tokens import NAME, Token, tokenise
from spulab.support.errors import SpuError, shorten

_MAX_WORK = 5_000_000
_MAX_WORK_IN_A_ROW = 250_000
_NOTHING = Token("")
"""Stands for an empty argument until pasting is done."""


class Macro(NamedTuple):
    name: str
    parameters: tuple[str, ...] | None
    """None if it is not called like a function."""
    variadic: bool
    body: tuple[Token, ...]


def parse_macro(tokens: Sequence[Token]) -> Macro:
    """From what follows `#define`."""
    name, rest = macro_name(tokens, "#define"), list(tokens[1:])
    parameters, variadic = None, False
    if rest and rest[0].text == "(" and not rest[0].spaced:
        texts = [token.text for token in rest]
        end = texts.index(")") if ")" in texts else 0
        listed = " ".join(texts[1:end])
        variadic = listed.endswith("...")
        names = [name.strip() for name in listed.removesuffix("...").split(",")] if listed else []
        if variadic:
            names[-1] = names[-1] or "__VA_ARGS__"
        if not end or not all(map(NAME.fullmatch, names)) or len(set(names)) < len(names):
            raise SpuError(f"the parameters of macro {shorten(name)} must be different names, in brackets")
        parameters, rest = tuple(names), rest[end + 1 :]
    if rest and "##" in (rest[0].text, rest[-1].text):
        raise SpuError("'##' cannot stand at either end of a macro")
    return Macro(name, parameters, variadic, tuple(_with_spacing(rest, False)))


def macro_name(tokens: Sequence[Token], directive: str) -> str:
    if not tokens or not NAME.fullmatch(tokens[0].text) or tokens[0].text == "defined":
        raise SpuError(f"{directive} needs the name of a macro")
    return tokens[0].text


def _with_spacing(tokens: Sequence[Token], spaced: bool) -> list[Token]:
    return [tokens[0]._replace(spaced=spaced, at_seam=True), *tokens[1:]] if tokens else []


def _no_more_rows(only_if_call: bool) -> list[Token] | None:
    return None


class Expander:
    def __init__(self, macros: Mapping[str, Macro], built_in: Mapping[str, Callable[[], str]]) -> None:
        self.macros, self.built_in = macros, built_in
        self.active: set[str] = set()
        """The macros whose expansion is being read."""
        self._work = self._allowance = self._depth = 0

    def start_row(self) -> None:
        self._allowance = min(_MAX_WORK, self._work + _MAX_WORK_IN_A_ROW)

    def spend(self, tokens: int) -> None:
        self._work += tokens
        if self._work > self._allowance:
            limit = f"{_MAX_WORK_IN_A_ROW:,} tokens in a line, or {_MAX_WORK:,} in all"
            raise SpuError(f"the preprocessor's macros expand to more than the limit of {limit}")
        if len(self.active) + self._depth > MAX_NESTING:
            raise SpuError(f"macros are nested deeper than the limit of {MAX_NESTING}")

    def expand(self, stream: Stream) -> Iterator[Token]:
        """The caller may take tokens from the stream itself, as they are, between two of these."""
        while token := stream.take():
            macro = None if token.spent else self.macros.get(token.text)
            if macro is None:
                compute = self.built_in.get(token.text)
                yield token._replace(text=compute(), at_seam=True) if compute else token
            elif macro.parameters is None:
                stream.push(macro, self._substituted(macro, macro.body, {}, list), token.spaced)
            elif stream.opens_call():
                arguments = _bound(macro, stream.arguments(macro))
                expanded = functools.cache(self._expanded_argument)
                stream.push(macro, self._substituted(macro, macro.body, arguments, expanded), token.spaced)
            else:
                yield token

    def _expanded_argument(self, tokens: tuple[Token, ...]) -> list[Token]:
        self._depth += 1
        self.spend(len(tokens))
        expanded = list(self.expand(Stream(self, tokens)))
        self._depth -= 1
        return expanded

    def _substituted(
        self,
        macro: Macro,
        body: Sequence[Token],
        arguments: Mapping[str, tuple[Token, ...] | None],
        expanded: Callable[[tuple[Token, ...]], list[Token]],
    ) -> list[Token]:
        result: list[Token] = []
        variadic = macro.parameters[-1] if macro.parameters and macro.variadic else ""
        at, pasting, after_argument = 0, False, False
        while at < len(body):
            token, at = body[at], at + 1
            following = body[at].text if at < len(body) else ""
            if token.text == "##":
                pasting = True
                continue
            is_argument = True
            if token.text == "#" and following in arguments:
                piece, at = [_quoted(arguments[following] or ())], at + 1
            elif token.text == "__VA_OPT__" and variadic:
                end = _closing_bracket(body, at)
                optional = body[at + 1 : end] if arguments[variadic] else ()
                piece, at = self._substituted(macro, optional, arguments, expanded), end + 1
            elif token.text not in arguments:
                piece, is_argument = [token], False
            elif pasting and token.text == variadic and result[-1].text == ",":
                # GNU's `, ## rest` drops the comma if no argument is given for the rest.
                result[-1] = _NOTHING if arguments[variadic] is None else result[-1]
                piece, pasting = list(arguments[variadic] or ()), False
            else:
                given = arguments[token.text] or ()
                piece = list(given) if pasting or following == "##" else expanded(given)
            if is_argument or after_argument:
                piece = _with_spacing(piece or [_NOTHING], token.spaced)
            if pasting:
                piece = [*_pasted(result.pop(), piece[0]), *piece[1:]]
            self.spend(len(piece) + (len(piece[0].text) >> 4))
            result += piece
            pasting, after_argument = False, is_argument
        return result


class Stream:
    """The tokens still to read: those of a line, with the expansions that are under way in front."""

    def __init__(
        self,
        expander: Expander,
        tokens: Sequence[Token],
        next_row: Callable[[bool], list[Token] | None] = _no_more_rows,
    ) -> None:
        """A call may go on in the lines from `next_row`, which is told whether it must begin with `(`."""
        self._expander, self._next_row = expander, next_row
        self._ahead: list[Token | str] = list(reversed(tokens))
        """The next one last. A macro's name marks the end of its expansion."""
        self._spaced = self._at_seam = False

    def push(self, macro: Macro, expansion: Sequence[Token], spaced: bool) -> None:
        self._expander.active.add(macro.name)
        self._expander.spend(1)
        self._ahead += (macro.name, *reversed(expansion))
        self._spaced, self._at_seam = spaced, True

    def _peek(self) -> Token | None:
        while self._ahead:
            item = self._ahead[-1]
            if isinstance(item, str):
                self._expander.active.discard(item)
            elif item.text:
                return item
            else:
                self._spaced |= item.spaced
            self._at_seam = True
            self._ahead.pop()
        return None

    def take(self) -> Token | None:
        token = self._peek()
        if token is None:
            return None
        self._ahead.pop()
        is_active = token.text in self._expander.active
        if self._at_seam or is_active:
            spaced, spent = token.spaced or self._spaced, token.spent or is_active
            token = Token(token.text, spaced, spent, token.at_seam or self._at_seam)
        self._spaced = self._at_seam = False
        return token

    def _read_on(self, only_if_call: bool) -> bool:
        row = self._next_row(only_if_call)
        self._ahead += reversed(_with_spacing(row or (), True))
        return row is not None

    def opens_call(self) -> bool:
        if self._peek() is None:
            self._read_on(True)
        token = self._peek()
        return token is not None and token.text == "("

    def arguments(self, macro: Macro) -> list[list[Token]]:
        self.take()
        found: list[list[Token]] = [[]]
        depth = 0
        while True:
            token = self.take()
            if token is None:
                if not self._read_on(False):
                    raise SpuError(f"the '(' after macro {shorten(macro.name)} is never closed")
                continue
            self._expander.spend(1)
            takes_the_rest = macro.variadic and len(found) == len(macro.parameters or ())
            if token.text == ")" and not depth:
                return found
            if token.text == "," and not depth and not takes_the_rest:
                found.append([])
                continue
            depth += {"(": 1, ")": -1}.get(token.text, 0)
            found[-1].append(token)


def _bound(macro: Macro, given: list[list[Token]]) -> dict[str, tuple[Token, ...] | None]:
    """Each parameter's argument. None is for the rest of a variadic macro's, if that is left out."""
    names = macro.parameters or ()
    arguments: list[tuple[Token, ...] | None] = [tuple(tokens) for tokens in given]
    if given == [[]] and (not names or (macro.variadic and len(names) == 1)):
        arguments = []
    if macro.variadic and len(arguments) == len(names) - 1:
        arguments.append(None)
    if len(arguments) != len(names):
        raise SpuError(f"macro {shorten(macro.name)} requires {len(names)} arguments, not {len(given)}")
    return dict(zip(names, arguments, strict=True))


def _closing_bracket(body: Sequence[Token], start: int) -> int:
    depth = 0
    for at in range(start, len(body)):
        depth += {"(": 1, ")": -1}.get(body[at].text, 0)
        if depth <= 0:
            if at > start:
                return at
            break
    raise SpuError("__VA_OPT__ needs its text in brackets")


def _quoted(tokens: Sequence[Token]) -> Token:
    parts: list[str] = []
    for token in tokens:
        is_literal = token.text[-1] in "\"'"
        text = token.text.replace("\\", "\\\\").replace('"', '\\"') if is_literal else token.text
        parts.append(f" {text}" if token.spaced and parts else text)
    return Token(f'"{"".join(parts)}"')


def _pasted(left: Token, right: Token) -> list[Token]:
    """In assembly, two tokens that make no third one stay side by side."""
    joined = left.text + right.text
    if len(tokenise(joined)) > 1:
        return [left, right._replace(spaced=False, at_seam=False)]
    return [Token(joined, left.spaced, at_seam=True)]
