"""Warnings, without a line for each request during an outage."""

import logging
import time
from functools import lru_cache

_logger = logging.getLogger("banditd")


def warn(message: str) -> None:
    """Logs the same message at most once a minute."""
    _warn_once(message, time.monotonic() // 60)


@lru_cache(maxsize=100)
def _warn_once(message: str, _minute: float) -> None:
    _logger.warning("%s", message)
