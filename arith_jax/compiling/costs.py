"""Counts kernel launches, memory traffic and waits in the text of a program that XLA compiled."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

_COMPUTATION = re.compile(r"(ENTRY )?%?([\w.-]+) \(.*\{$")
_INSTRUCTION = re.compile(r"  (ROOT )?%?([\w.-]+) = (.*?) ([a-z][\w-]*)\((.*?)\)(?:, (.*))?$")
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")
_NAME = re.compile(r"%([\w.-]+)")
_CALLED = re.compile(r"(?:branch_computations=\{|_computation=|to_apply=)((?:%[\w.-]+(?:, )?)+)")
_TRIPS = re.compile(r'"known_trip_count":\{"n":"(\d+)"')
_CYCLES = re.compile(r'"estimated_cycles":"(\d+)"')
_VIEWS = "tuple", "bitcast"
_FREE = *_VIEWS, "parameter", "constant", "get-tuple-element", "opt-barrier", "after-all"
_SLICES = "slice", "dynamic-slice", "gather"


class Costs(NamedTuple):
    """Holds what one run of a program costs on its device."""

    launches: float = 0
    traffic_bytes: float = 0
    """Each kernel reads its operands and writes its results once. No cache is modelled."""
    host_waits: float = 0
    """How often a GPU's host must read a value before it knows what to launch next."""
    cycles: float = 0
    """Only the TPU compiler estimates them."""


class _Instruction(NamedTuple):
    name: str
    size: int
    """The bytes of its result."""
    operation: str
    operands: list[str]
    attributes: str
    is_root: bool


_Computation = dict[str, _Instruction]


def costs_of(text: str, open_trips: float) -> Costs:
    """Adds up the costs of a whole program. A conditional counts as its costliest branch.

    Args:
        text: The compiled program.
        open_trips: The trips of each loop whose length the compiler does not know.
    """
    computations = _parse(text)

    def of_computation(name: str) -> np.ndarray:
        parts = (of_instruction(computations[name], x) for x in computations[name].values())
        return sum(parts, np.array(Costs(), float))

    def of_instruction(around: _Computation, instruction: _Instruction) -> np.ndarray:
        def named(key: str) -> str:
            return _NAME.findall(instruction.attributes.partition(f"{key}=")[2])[0]

        operation, wait = instruction.operation, np.array(Costs(host_waits=1))
        if operation in _FREE or operation.endswith("-done"):
            return np.array(Costs())
        if operation == "while":
            if known := _TRIPS.search(instruction.attributes):
                return int(known[1]) * of_computation(named("body"))
            check = of_computation(named("condition")) + wait
            return open_trips * (check + of_computation(named("body"))) + check
        if operation in ("conditional", "call"):
            called = _NAME.findall(" ".join(_CALLED.findall(instruction.attributes)))
            return np.max([*map(of_computation, called)], 0) + wait * (operation == "conditional")
        if operation == "fusion":
            traffic = _fused_traffic(computations[named("calls")])
        else:
            traffic = instruction.size + sum(around[x].size for x in instruction.operands)
        cycles = sum(map(int, _CYCLES.findall(instruction.attributes)))
        return np.array(Costs(1, traffic, 0, cycles))

    return Costs(*of_computation("ENTRY").tolist())


def _parse(text: str) -> dict[str, _Computation]:
    computations: dict[str, _Computation] = {}
    for line in text.splitlines():
        if header := _COMPUTATION.match(line):
            current = computations["ENTRY" if header[1] else header[2]] = {}
        elif found := _INSTRUCTION.match(line):
            root, name, result, operation, operands, attributes = found.groups("")
            size = sum(
                -(-int(bits or 8) // 8) * math.prod(map(int, re.findall(r"\d+", sizes)))
                for bits, sizes in _ARRAY.findall(result)
            )
            named = _NAME.findall(operands)
            current[name] = _Instruction(name, size, operation, named, attributes, bool(root))
    return computations


def _fused_traffic(fusion: _Computation) -> int:
    """Returns the bytes that one kernel moves. A slice or an update in place counts as its part."""

    def users(of: _Instruction) -> Iterator[_Instruction]:
        return (x for x in fusion.values() if of.name in x.operands)

    def is_result(x: _Instruction) -> bool:
        return x.is_root or all(y.operation in _VIEWS and is_result(y) for y in users(x))

    def read_by(user: _Instruction, x: _Instruction) -> int:
        if user.operands[0] == x.name:
            if user.operation in _SLICES:
                return user.size
            if user.operation == "dynamic-update-slice" and is_result(user):
                return 0
        return read(user) if user.operation == "bitcast" and not user.is_root else x.size

    def read(x: _Instruction) -> int:
        return min(x.size, sum(read_by(user, x) for user in users(x)))

    def written(x: _Instruction) -> int:
        if x.operation in _VIEWS:
            return sum(written(fusion[name]) for name in x.operands)
        return fusion[x.operands[1]].size if x.operation == "dynamic-update-slice" else x.size

    reads = (read(x) for x in fusion.values() if x.operation == "parameter")
    return sum(reads) + sum(written(x) for x in fusion.values() if x.is_root)
