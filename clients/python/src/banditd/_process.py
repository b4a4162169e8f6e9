"""State that a forked child must not share with its parent."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Goes by the process id, since a server that forks in C may run no `os.register_at_fork`."""

    def __init__(self, create: Callable[[], T]) -> None:
        self._create = create
        self._by_pid: dict[int, T] = {}

    def get(self) -> T:
        pid = os.getpid()
        if pid not in self._by_pid:
            self._by_pid.setdefault(pid, self._create())
        return self._by_pid[pid]
