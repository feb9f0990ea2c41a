"""The other environments in plain Python, on symbols."""

import itertools
import re

from benchmarks.python_tutor import PythonTutor, RuleBroken


class PythonOpenTutor(PythonTutor):
    def act(self, action):
        if action in ("lmov", "rmov"):
            self.move(action)
            return self.read("_")
        if action.isdecimal():
            self.store(action)
        elif action not in ("carry=0", "carry=1", "<end>"):
            raise RuleBroken
        return []


class PythonPrograms:
    CALL = re.compile(r"convert\(\d+\)|add\(\d,\d(,\d)?\)|combine\(\d(,\d+)?\)")
    output = None

    def __init__(self, prompt):
        self.most, self.call = len(prompt), ""

    def act(self, token):
        if not self.call and token[-1] not in "()":
            return []
        self.call += token
        digits = re.findall(r"\d", self.call)
        can_close = any(self.CALL.fullmatch(self.call + x) for x in ("", ")", "0)", ",0)", "0,0)"))
        if not can_close or len(digits) > self.most:
            raise RuleBroken
        if token != ")":
            return []
        function, self.call = self.call.partition("(")[0], ""
        if function == "add":
            carry, digit = f"{sum(map(int, digits)):02}"
            return ["carry C:", carry, ",", "result", digit]
        return list(",".join(digits)) if function == "convert" else digits


class PythonReferences:
    output = None

    def __init__(self, prompt, items):
        self.items, self.last = items, prompt[-1]
        self.values = {f"@{x}": y for x, y in itertools.pairwise(prompt) if y in items}

    def act(self, token):
        if token in self.items:
            self.values[f"@{self.last}"] = token
        self.last = token
        if not token.startswith("@"):
            return []
        if token not in self.values:
            raise RuleBroken
        return [self.values[token]]


class PythonRowTutor:
    NOTE = re.compile(r"(carry|units|tens|sum|over)=\d+|<end>")

    def __init__(self, operands):
        self.a, self.b = ([*x[::-1], "_"] for x in operands)
        self.place = self.row = -1
        self.output = []

    def act(self, action):
        if self.NOTE.fullmatch(action):
            return []
        if action == "row" and self.row + 1 < len(self.b):
            self.place, self.row = -1, self.row + 1
            return [self.b[self.row]]
        self.place += action == "lmov"
        cell = self.place + self.row
        if min(self.place, self.row) < 0 or self.place == len(self.a):
            raise RuleBroken
        if action == "lmov":
            return [self.a[self.place], self.b[self.row]]
        if action == "read":
            return self.output[cell : cell + 1] or ["_"]
        if not action.isdecimal() or cell > min(len(self.output), len(self.a + self.b) - 3):
            raise RuleBroken
        self.output[cell : cell + 1] = action
        return []
