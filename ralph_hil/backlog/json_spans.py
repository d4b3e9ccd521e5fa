"""JSON that remembers where each value stands, so that one can be replaced and every other byte kept.

Comments and trailing commas, which editors allow, are accepted.
"""

import json
import re
from dataclasses import dataclass, field

MAX_DEPTH = 64

_GAP = re.compile(r"(?:\s+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCALARS = json.JSONDecoder(strict=False)  # lets a tab or a line break stand inside a string


@dataclass
class Node:
    start: int
    end: int = 0
    scalar: str | float | bool | None = None
    items: list["Node"] | None = None
    members: list["Member"] | None = None

    def plain(self) -> object:
        if self.members is not None:
            return {member.key: member.value.plain() for member in self.members}
        return self.scalar if self.items is None else [item.plain() for item in self.items]


@dataclass
class Member:
    key: str
    key_start: int
    value: Node


@dataclass
class _Parser:
    text: str
    position: int = field(default=0, init=False)

    def peek(self) -> str:
        gap = _GAP.match(self.text, self.position)
        self.position = gap.end() if gap else self.position
        return self.text[self.position : self.position + 1]

    def error(self, message: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self.text, self.position)

    def unexpected(self, expected: str) -> json.JSONDecodeError:
        found = self.text[self.position : self.position + 12].splitlines()
        return self.error(f"expected {expected}, found {repr(found[0]) if found else 'the end of the file'}")

    def value(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self.error(f"nested more than {MAX_DEPTH} deep")
        opening = self.peek()
        node = Node(self.position)
        if opening == "{":
            node.members = []
            while self.has_next("}", is_first=not node.members):
                node.members.append(self.member(depth))
        elif opening == "[":
            node.items = []
            while self.has_next("]", is_first=not node.items):
                node.items.append(self.value(depth + 1))
        else:
            node.scalar = self.scalar()
        node.end = self.position
        return node

    def has_next(self, closing: str, is_first: bool) -> bool:
        if is_first or self.peek() == ",":
            self.position += 1
        elif self.peek() != closing:
            raise self.unexpected(f"',' or '{closing}'")
        if self.peek() != closing:
            return True
        self.position += 1
        return False

    def member(self, depth: int) -> Member:
        if self.peek() != '"':
            raise self.unexpected('a key in straight double quotes (")')
        key_start, key = self.position, str(self.scalar())
        if self.peek() != ":":
            raise self.unexpected("':'")
        self.position += 1
        return Member(key, key_start, self.value(depth + 1))

    def scalar(self) -> str | float | bool | None:
        value: str | float | bool | None
        try:
            value, self.position = _SCALARS.raw_decode(self.text, self.position)
        except json.JSONDecodeError as error:
            if self.peek() != '"':
                raise self.unexpected('a "string", a number, true, false or null') from None
            self.position = error.pos
            is_escape = "escape" in error.msg
            raise self.error("a backslash must be written \\\\" if is_escape else "this string never ends") from None
        except ValueError:
            raise self.error("this number is too long") from None
        # A lone surrogate, such as "\ud800", could not be written anywhere later, nor a NUL given to a command.
        return value.encode("utf-8", "replace").decode().replace("\0", "?") if isinstance(value, str) else value


def parse(text: str) -> Node:
    """Raises json.JSONDecodeError, which carries the line and column."""
    parser = _Parser(text)
    node = parser.value(depth=1)
    if parser.peek():
        raise parser.unexpected("the end of the file")
    return node


def replace_value(text: str, node: Node, literal: str) -> str:
    return text[: node.start] + literal + text[node.end :]


def add_member(text: str, node: Node, key: str, literal: str) -> str:
    """Add to a non-empty object, laid out like its last member."""
    assert node.members
    last = node.members[-1]
    before = text[node.start : last.key_start]
    indent = re.search(r"\r?\n[ \t]*\Z|[ \t]*\Z", before[-200:])
    return f'{text[: last.value.end]},{indent[0] if indent else ""}"{key}": {literal}{text[last.value.end :]}'
