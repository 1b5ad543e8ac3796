"""Reads a compiled GPU program's text: what it launches, and how many bytes each launch touches."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

COMPUTATION = re.compile(r"^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
INSTRUCTION = re.compile(r"\s+(?:ROOT )?%(\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)")
ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+))\[([\d,]*)\]")
BOOKKEEPING = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast"}


class Launch(NamedTuple):
    name: str
    moved: int  # The bytes of its operands and results, each counted whole and once.
    sums: int  # How many filter taps' gradients it adds up.
    origin: str


def _bytes(shape: str) -> int:
    arrays = ARRAY.findall(shape)
    return sum(int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sides))) for bits, sides in arrays)


def _variadic_sums(body: str) -> int:
    results = [
        found[2] for found in map(INSTRUCTION.match, body.splitlines()) if found and found[3] == "reduce"
    ]
    return sum(shape.count("[") for shape in results if shape.startswith("("))


def launches(program: str) -> list[Launch]:
    """Every launch of one call, with a loop's launches once for each turn."""
    bodies = dict(COMPUTATION.findall(program))

    def of(computation: str) -> Iterator[Launch]:
        shapes = {}
        for line in bodies[computation].splitlines():
            if not (found := INSTRUCTION.match(line)):
                continue
            name, shapes[name], kind, operands = found.groups()
            inner = re.search(r"(?:body|calls|to_apply)=%([\w.-]+)", line)
            if inner and kind in ("while", "call"):
                turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                yield from list(of(inner[1])) * (int(turns[1]) if turns else 1)
            elif kind not in BOOKKEEPING:
                moved = sum(_bytes(shapes[each]) for each in {name, *re.findall(r"%([\w.-]+)", operands)})
                origin = re.search(r'op_name="([^"]*)"', line)
                sums = _variadic_sums(bodies[inner[1]]) if inner else 0
                yield Launch(name, moved, sums, origin[1] if origin else "")

    return list(of(re.findall(r"^ENTRY %(\S+)", program, re.MULTILINE)[0]))
