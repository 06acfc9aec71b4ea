"""Long work as a generator that yields wherever it can be set aside for something more urgent."""

from collections.abc import Generator
from typing import TypeVar

Result = TypeVar("Result")
Pausing = Generator[None, None, Result]


def finished(work: Pausing[Result]) -> Result:
    """Do it all at once."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: Result = end.value
        return result
