"""Sends items in the background, in batches, until the sidecar has them."""

import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from multiprocessing.util import Finalize

from ._log import warn
from ._messages import CallError, Json

CAPACITY = 100_000
BATCH = 1000
# In seconds. The pause between batches doubles after each failure.
SHORTEST_PAUSE = 0.01
LONGEST_PAUSE = 1.0
EXIT_TIMEOUT = 5.0

# A batch that is refused with one of these would be refused again.
PERMANENT = ("invalid_argument", "resource_exhausted", "unimplemented")
# The only error of a single item that a retry can cure, as a gRPC status code.
UNAVAILABLE = 14


class Outbox:
    """`send` takes a batch and returns a result for each item. An item may be sent twice."""

    def __init__(self, send: Callable[[list[object]], list[Json]]) -> None:
        self.dropped = 0
        self._send = send
        # An item stays here until it has been answered.
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None

    def put(self, item: object) -> None:
        with self._changed:
            if len(self._queue) >= CAPACITY:
                return self._drop(f"{CAPACITY} are waiting already")
            self._queue.append(item)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="banditd", daemon=True)
                # Unlike `atexit`, this also runs when a worker of `multiprocessing` ends.
                self._at_exit = Finalize(None, self._flush_at_exit, exitpriority=0)
                self._thread.start()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._queue, timeout)

    def _flush_at_exit(self) -> None:
        if not self.flush(EXIT_TIMEOUT):
            warn(f"exiting with {len(self._queue)} reports unsent")

    def _run(self) -> None:
        pause = SHORTEST_PAUSE
        while batch := self._next_batch(pause):
            again = self._deliver(batch)
            pause = min(2 * pause, LONGEST_PAUSE) if again else SHORTEST_PAUSE
            with self._changed:
                for _ in batch:
                    self._queue.popleft()
                self._queue.extend(again)
                self._changed.notify_all()

    def _next_batch(self, pause: float) -> list[object]:
        """With nothing left to send, it lets the thread end."""
        time.sleep(pause)
        with self._changed:
            if not self._queue:
                self._thread = None
                self._at_exit.cancel()
            return list(islice(self._queue, BATCH))

    def _deliver(self, batch: list[object]) -> list[object]:
        """Returns the items to send again."""
        try:
            results = self._send(batch)
        except CallError as error:
            if error.code not in PERMANENT:
                warn(f"reports are waiting: {error}")
                return batch
            if len(batch) > 1:
                # Either it is too large, or one bad item spoils the others.
                half = len(batch) // 2
                return self._deliver(batch[:half]) + self._deliver(batch[half:])
            self._drop(str(error))
            return []
        again = []
        for item, result in zip(batch, results, strict=True):
            if "error" not in result:
                continue
            if result["error"]["code"] == UNAVAILABLE:
                again.append(item)
            else:
                self._drop(result["error"]["message"])
        return again

    def _drop(self, cause: str) -> None:
        with self._changed:
            self.dropped += 1
        warn(f"dropped a report: {cause}")
