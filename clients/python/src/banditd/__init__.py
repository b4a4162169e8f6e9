"""The client of banditd: ask which arm to show, then say what happened.

bandit = banditd.Client()
decision = bandit.choose("checkout-button", fallback="blue")
bandit.report(decision.id, 1)

`AsyncClient` is the same for asyncio, and `banditd.testing` has fakes of both.
"""

from ._client import AsyncClient, Client
from ._messages import Decision

__all__ = ["AsyncClient", "Client", "Decision"]
