"""The scenario of docs/internals/testing.md, for the Python clients to fill in."""

import sys
from abc import ABC, abstractmethod


def say(step: str, value: object) -> None:
    print(f"{step}: {str(value).lower()}")


class Scenario(ABC):
    """Takes ADDRESS NAME START_MILLIS from the command line."""

    def __init__(self) -> None:
        self.address = sys.argv[1]
        self.name = sys.argv[2]  # of both the topic and the group
        self.start = int(sys.argv[3])  # the first record's timestamp

    def play(self) -> None:
        self.create_topic()
        self.produce(range(300))
        self.consume("record", 300, commit=True)
        self.produce(range(300, 303))
        self.consume("resumed", 3, commit=False)
        self.seek_by_time(self.start + 151)
        self.administer()

    @abstractmethod
    def create_topic(self) -> None: ...

    @abstractmethod
    def produce(self, numbers: range) -> None: ...

    @abstractmethod
    def consume(self, step: str, count: int, *, commit: bool) -> None:
        """Reads in the group. After a commit, describes the group before leaving it."""

    @abstractmethod
    def seek_by_time(self, timestamp: int) -> None: ...

    @abstractmethod
    def administer(self) -> None:
        """Makes the remaining admin calls, then deletes the group and the topic."""
