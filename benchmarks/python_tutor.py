"""The tutor's tape machine in plain Python: the benchmark's peer, and the tests' reference."""

from collections.abc import Sequence


class RuleBroken(Exception):
    pass


class PythonTutor:
    def __init__(self, tapes: Sequence[Sequence[str]], starts_left: bool) -> None:
        self.tapes = [tape[::-1] for tape in tapes]
        self.adds, self.length = len(tapes) == 2, max(map(len, tapes))
        self.head, self.carry = self.length if starts_left else -1, 0
        self.output: list[str] = []

    def act(self, action: str) -> list[str]:
        """Gives the tokens that the machine writes in reply."""
        on_tape = 0 <= self.head < self.length + self.carry
        if action == "end":
            return ["=F" if on_tape else "=T"]
        if action in ("lmov", "rmov"):
            self.move(action)
        elif action == "cpy" and on_tape and not self.adds:
            self.store(self.tapes[0][self.head])
        elif action == "add" and on_tape and self.adds:
            self.carry, digit = divmod(sum(map(int, self.read("0"))) + self.carry, 10)
            self.store(str(digit))
        elif action != "<end>":
            raise RuleBroken
        return []

    def read(self, blank: str) -> list[str]:
        return [tape[self.head] if 0 <= self.head < len(tape) else blank for tape in self.tapes]

    def move(self, action: str) -> None:
        self.head += 1 if action == "lmov" else -1
        if not -1 <= self.head <= self.length + self.adds:
            raise RuleBroken

    def store(self, symbol: str) -> None:
        if len(self.output) == self.length + self.adds:
            raise RuleBroken
        self.output.append(symbol)
