"""The syntax of a .mlgo file, as phrases of tokens that one regular expression reads at once.

Commas and newlines separate tokens. A token that starts with a digit or a dot is a number and
ends with its digits; any other runs to the next comma, newline or bracket, spaces included.
"""

import re
from typing import NamedTuple

from gemm_tuner.acl.features import FEATURES
from gemm_tuner.acl.mlgo.trees import KINDS, OPERATORS, STRATEGY_WORDS
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import CONFIG_FIELDS, DataType

_GAP = r"[\s,]*+"
_WORD_END = r"[^\S\n]*+(?=[,\n\[\]]|\Z)"
_WORD = r"[^\s,\[\]\d.][^,\n\[\]]*+"
_NEXT_TOKEN = re.compile(rf"{_GAP}([^,\n]{{0,40}})", re.ASCII)


class Token(NamedTuple):
    allowed: str
    pattern: str


class Phrase:
    def __init__(self, *tokens: Token) -> None:
        self.tokens = tokens
        self.match = re.compile("".join(_GAP + token.pattern for token in tokens), re.ASCII).match

    def progress(self, text: str, position: int) -> tuple[int, str]:
        """Where a phrase that does not match goes wrong, and what it allows there."""
        for token in self.tokens:
            if not (match := Phrase(token).match(text, position)):
                break
            position = match.end()
        return position, token.allowed


class Reader:
    def __init__(self, text: str, name: str) -> None:
        self.text, self.name, self.position = text, name, 0

    def accept(self, phrase: Phrase) -> tuple[str, ...] | None:
        if match := phrase.match(self.text, self.position):
            self.position = match.end()
            return match.groups()
        return None

    def take(self, phrase: Phrase, *alternatives: Phrase) -> tuple[str, ...]:
        """Reads the phrase. The alternatives were tried already, and only serve the message."""
        if (fields := self.accept(phrase)) is not None:
            return fields
        attempts = [each.progress(self.text, self.position) for each in (phrase, *alternatives)]
        furthest = max(attempts)[0]
        allowed = " or ".join(what for position, what in attempts if position == furthest)
        token = _NEXT_TOKEN.match(self.text, furthest)
        assert token
        given = ascii(token[1].strip(" \r")) if token[1] else "the end of the file"
        raise self.error(allowed, given, token.start(1))

    def error(self, allowed: str, given: object, position: int | None = None) -> InputError:
        line = self.text.count("\n", 0, self.position if position is None else position) + 1
        return InputError(expected(f"{self.name}, line {line}", allowed, given))


def _keyword(*words: str) -> Token:
    allowed = " or ".join(map(repr, map(str, words)))
    return Token(allowed, f"(?:{'|'.join(map(re.escape, words))}){_WORD_END}")


def _choice(*words: str) -> Token:
    return Token(_keyword(*words).allowed, f"({'|'.join(map(re.escape, words))}){_WORD_END}")


def _integer(what: str) -> Token:
    return Token(f"{what}, in digits alone", r"(\d++)(?!\.)")


_OPEN, _CLOSE = Token("'['", r"\["), Token("']'", r"\]")

HEADER = Phrase(
    *(_keyword("<header>"), _keyword("gemm-version"), _OPEN, *[_integer("a version")] * 3, _CLOSE),
    *(_keyword("ip-type"), _keyword("gpu", "cpu"), _keyword("</header>")),
    _keyword("<heuristics-table>"),
)
TABLE_ROW = Phrase(
    _integer("a tree id"),
    Token("a GPU name that starts with no digit", f"({_WORD})"),
    _integer("a core count"),
    _choice(*DataType),
    _keyword("best-performance", "best-memory-usage"),
    _keyword("static", "dynamic"),
    _choice(*KINDS),
    _OPEN,
    Token("words", f"(?:{_WORD}{_GAP})*+"),
    _CLOSE,
)
TABLE_END = Phrase(_keyword("</heuristics-table>"))
TREE_START = Phrase(_keyword("<heuristic"), _integer("a tree id"), _keyword(">"))
TREE_END = Phrase(_keyword("</heuristic>"))
FILE_END = Phrase(Token("the end of the file", r"\Z"))
BRANCH = Phrase(
    *(_keyword("b"), _integer("a node id"), _keyword("var")),
    Token(f"one of {', '.join(FEATURES)}", f"(?i:({'|'.join(FEATURES)})){_WORD_END}"),
    *(_choice(*OPERATORS), _keyword("num")),
    Token("a threshold with a dot and no sign", r"(\d*+\.\d*+)"),
    _integer("the id of the node if true (a threshold takes no exponent)"),
    _integer("the id of the node if false"),
)
LEAVES = {
    kind: Phrase(
        *(_keyword("l"), _integer("a node id"), _keyword(kind)),
        *(
            (_OPEN, *map(_integer, CONFIG_FIELDS[strategy]), _CLOSE)
            if strategy
            else (_choice(*STRATEGY_WORDS.values()),)
        ),
    )
    for kind, strategy in KINDS.items()
}
