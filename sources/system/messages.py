"""Messages that name an option, and carry it, so that the shell can spell it in its own way."""

import json
from typing import Any, NamedTuple, Self


class Option(NamedTuple):
    name: str
    value: Any = ...  # if the message leaves it to the reader
    of_csv: bool = False  # whether Python's spelling shows the call of `cf.csv` around it

    def __str__(self) -> str:
        if self.value is ...:
            given = "..." * self.of_csv
        else:
            given = json.dumps(self.value) if isinstance(self.value, str) else repr(self.value)
        return f"cf.csv(path, {self.name}={given})" if self.of_csv else f"{self.name}={given}"


class Message(str):
    """Text for Python's users. Adding text to it keeps its `parts`; an f-string does not."""

    parts: tuple[str | Option, ...]

    @classmethod
    def of(cls, *pieces: str | Option) -> Self:
        message = cls("".join(map(str, pieces)))
        message.parts = tuple(part for piece in pieces for part in getattr(piece, "parts", [piece]))
        return message

    def __add__(self, other: str) -> Self:
        return self.of(self, other)

    def __radd__(self, other: str) -> Self:
        return self.of(other, self)


def option(name: str, value: Any = ...) -> Message:
    return Message.of(Option(name, value))


def csv_option(name: str, value: Any = ...) -> Message:
    return Message.of(Option(name, value, of_csv=True))


def message_of(error: BaseException) -> Message:
    """What an error or a warning says."""
    return Message.of(error.args[0] if error.args and isinstance(error.args[0], Message) else str(error))
