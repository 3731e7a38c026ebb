"""The agent's messages, which are made of little-endian 64-bit words.

The agent has a table of slots, each as wide as a pointer. A request names the slot of a function,
a slot for its result, and its arguments. Results stay in slots, so later requests use them with no
round trip. Requests travel in frames. A frame's answer is the room that its calls were given.
"""

from struct import Struct
from typing import NamedTuple

GREETING = b"\0agent "  # then the bytes in a pointer, as a digit, and a line break
DLOPEN, DLSYM, DLERROR = 1, 2, 3  # the slots that it starts with
SLOT_BITS = 20
NUMBER, VALUE, ADDRESS, BYTES, ROOM, SIZED_ROOM, STATUS, NEEDS = range(8)  # kinds of argument
KEEPS, CHECKS = 1, 2  # the result goes to a slot; it is a status, which must be 0
NULL_SLOT = 1  # the status of a call that was not made, as a slot that it needs holds 0
# A frame with a load is put off while others arrive, until the loads add up to this.
FULL_LOAD = 256

FRAME = Struct("<IIHHI")  # words, id, whether to answer, load, and the longest silence in ms
REPLY = Struct("<IIQ")  # whether it is a fault, the frame's id, and the bytes that follow
FAULT = Struct("<IiQ")
WORD = Struct("<Q")


class Fault(NamedTuple):
    function: int
    status: int
    last: int  # the call's last argument, without its kind


class Answer(NamedTuple):
    contents: bytes
    faults: list[Fault]


class Word(bytes):
    """An argument that is encoded already."""


Argument = Word | int | bytes | str  # bytes and text are passed by their address


def word(kind: int, value: int = 0) -> int:
    return value << 3 | kind


def _encoded(kind: int, value: int = 0) -> Word:
    return Word(WORD.pack(word(kind, value)))


def value(slot: int, offset: int = 0) -> Word:
    """What the slot holds, which must not be 0, plus the offset."""
    return _encoded(VALUE, slot | offset << SLOT_BITS)


def address(slot: int) -> Word:
    return _encoded(ADDRESS, slot)


def room(size_bytes: int) -> Word:
    """The address of zeroed bytes that become part of the answer, padded to whole words."""
    return _encoded(ROOM, size_bytes)


def sized_room(slot: int) -> Word:
    return _encoded(SIZED_ROOM, slot)


def needs(slot: int) -> Word:
    """No argument: only the condition that the slot does not hold 0."""
    return _encoded(NEEDS, slot)


STATUS_ADDRESS = _encoded(STATUS)  # of an int that must stay 0


def padded(content: bytes) -> bytes:
    return content + bytes(-len(content) % 8)


def encode(argument: Argument) -> bytes:
    if isinstance(argument, Word):
        return argument
    if isinstance(argument, int):
        return _encoded(NUMBER, argument)
    content = argument.encode() + b"\0" if isinstance(argument, str) else argument
    return _encoded(BYTES, len(content)) + padded(content)


def head(function: int, count: int, into: int = 0, checks: bool = False) -> int:
    flags = KEEPS * bool(into) | CHECKS * checks
    return function | into << SLOT_BITS | count << 40 | flags << 48


def call(function: int, *arguments: Argument, into: int = 0, checks: bool = False) -> bytes:
    """One request. `into` gets 0 if the call fails, or if its result is only a status."""
    first = WORD.pack(head(function, len(arguments), into, checks))
    return b"".join((first, *map(encode, arguments)))


def sized_parts(answer: bytes) -> list[bytes]:
    """Splits an answer in which each part follows a word with its size."""
    parts, start = [], 0
    while start < len(answer):
        (size,) = WORD.unpack_from(answer, start)
        parts.append(answer[start + 8 : start + 8 + size])
        start += 8 + size + -size % 8
    return parts
