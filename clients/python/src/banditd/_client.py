"""The two clients. They differ only in whether a caller waits or awaits."""

import asyncio
import os
import time
from collections.abc import Iterable
from functools import partial
from typing import Self

from ._address import parse_address
from ._async_transport import AsyncTransport
from ._http import RequestWriter
from ._log import warn
from ._messages import CallError, Context, Decision, Id, Json, choose_request, decision, text
from ._outbox import EXIT_TIMEOUT, Outbox
from ._process import PerProcess
from ._transport import Transport

# In seconds. The sidecar answers a batch of reports once it is on disk.
SEND_TIMEOUT = 5.0


class BaseClient:
    """What both clients share: settings, and reports that are sent by a thread."""

    def __init__(
        self,
        address: str | None = None,
        *,
        timeout: float = 0.05,
        token: str | None = None,
        ca_file: str | None = None,
    ) -> None:
        """Connects at the first call. Make one client and share it, across a fork too.

        address: `HOST:PORT` or `unix:PATH`. By default `$BANDIT_ADDR`, or `127.0.0.1:50051`.
        timeout: how many seconds a decision may take before the fallback is returned.
        token: a token from the sidecar's `--token-file`.
        ca_file: a PEM certificate to trust instead of the system's.
        """
        address = address or os.environ.get("BANDIT_ADDR") or "127.0.0.1:50051"
        self._address = parse_address(address, ca_file)
        self._timeout = timeout
        self._writer = RequestWriter(self._address, token)
        self._transport = Transport(self._address, self._writer)
        self._reports = PerProcess(lambda: Outbox(partial(self._send, "ReportBatch", "requests")))
        self._sightings = PerProcess(lambda: Outbox(partial(self._send, "Seen", "decisionIds")))

    def report(
        self,
        decision_id: str | None,
        reward: float,
        *,
        event_id: Id | None = None,
        metric: str = "",
    ) -> None:
        """Queues a decision's reward and returns at once. Without an id it does nothing.

        metric: one of the experiment's metrics, to report instead of its reward.
        """
        if decision_id:
            self._report({"decisionId": str(decision_id)}, reward, event_id, metric)

    def report_unit(
        self,
        experiment: str,
        unit_id: Id,
        reward: float,
        *,
        event_id: Id | None = None,
        metric: str = "",
    ) -> None:
        """As `report`, for the decision that this unit was given."""
        subject = {"experiment": str(experiment), "unitId": text(unit_id)}
        self._report(subject, reward, event_id, metric)

    def seen(self, *decision_ids: str | None) -> None:
        """Queues the news that these decisions were shown, for `count_when = "seen"`."""
        for decision_id in filter(None, decision_ids):
            self._seen(str(decision_id))

    @property
    def dropped(self) -> int:
        """How many reports this process has given up on. The log tells why."""
        return self._reports.get().dropped + self._sightings.get().dropped

    def _report(self, subject: Json, reward: float, event_id: Id | None, metric: str) -> None:
        report = {"reward": float(reward), "eventId": text(event_id), "metric": text(metric)}
        self._reports.get().put({**subject, **report})

    def _seen(self, decision_id: str) -> None:
        self._sightings.get().put(decision_id)

    def _send(self, method: str, field: str, batch: list[object]) -> list[Json]:
        return list(self._transport.call(method, {field: batch}, SEND_TIMEOUT)["results"])

    def _flush(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        outboxes = [self._reports.get(), self._sightings.get()]
        return all(outbox.flush(deadline - time.monotonic()) for outbox in outboxes)


class Client(BaseClient):
    """For threads."""

    def choose(
        self,
        experiment: str,
        *,
        fallback: str,
        unit_id: Id | None = None,
        previous_unit_id: Id | None = None,
        eligible_arms: Iterable[str] | None = None,
        context: Context | None = None,
    ) -> Decision:
        """Picks an arm. If banditd gives none in time, for whatever reason, it is `fallback`."""
        try:
            unit = {"unitId": text(unit_id), "previousUnitId": text(previous_unit_id)}
            request = choose_request(experiment, eligible_arms, context, **unit)
            return decision(self._call("Choose", request)["decision"])
        except CallError as error:
            return _fall_back(experiment, [fallback], error)[0]

    def choose_top_k(
        self,
        experiment: str,
        k: int,
        *,
        fallback: Iterable[str],
        eligible_arms: Iterable[str] | None = None,
        context: Context | None = None,
    ) -> list[Decision]:
        """Picks `k` distinct arms, best slot first, or else the first `k` of `fallback`."""
        try:
            request = choose_request(experiment, eligible_arms, context, k=k)
            return list(map(decision, self._call("ChooseTopK", request)["decisions"]))
        except CallError as error:
            return _fall_back(experiment, fallback, error)[:k]

    def lookup(self, experiment: str, unit_id: Id) -> Decision | None:
        """The decision that a unit was last served. None if it has none, or if no answer comes."""
        try:
            return _found(self._call("Lookup", {"experiment": experiment, "unitId": text(unit_id)}))
        except CallError as error:
            warn(f"cannot look up a unit of {experiment!r}: {error}")
            return None

    def flush(self, timeout: float = EXIT_TIMEOUT) -> bool:
        """Waits for the queued reports to be answered. False if some still wait after `timeout`."""
        return self._flush(timeout)

    def close(self) -> None:
        """Flushes, and closes the connections."""
        self.flush()
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, request: Json) -> Json:
        return self._transport.call(method, request, self._timeout)


class AsyncClient(BaseClient):
    """For asyncio. Each method is as in `Client`; those that report are not awaited."""

    _async_transport: AsyncTransport | None = None

    async def choose(
        self,
        experiment: str,
        *,
        fallback: str,
        unit_id: Id | None = None,
        previous_unit_id: Id | None = None,
        eligible_arms: Iterable[str] | None = None,
        context: Context | None = None,
    ) -> Decision:
        try:
            unit = {"unitId": text(unit_id), "previousUnitId": text(previous_unit_id)}
            request = choose_request(experiment, eligible_arms, context, **unit)
            return decision((await self._call("Choose", request))["decision"])
        except CallError as error:
            return _fall_back(experiment, [fallback], error)[0]

    async def choose_top_k(
        self,
        experiment: str,
        k: int,
        *,
        fallback: Iterable[str],
        eligible_arms: Iterable[str] | None = None,
        context: Context | None = None,
    ) -> list[Decision]:
        try:
            request = choose_request(experiment, eligible_arms, context, k=k)
            return list(map(decision, (await self._call("ChooseTopK", request))["decisions"]))
        except CallError as error:
            return _fall_back(experiment, fallback, error)[:k]

    async def lookup(self, experiment: str, unit_id: Id) -> Decision | None:
        try:
            request = {"experiment": experiment, "unitId": text(unit_id)}
            return _found(await self._call("Lookup", request))
        except CallError as error:
            warn(f"cannot look up a unit of {experiment!r}: {error}")
            return None

    async def flush(self, timeout: float = EXIT_TIMEOUT) -> bool:
        return await asyncio.to_thread(self._flush, timeout)

    async def close(self) -> None:
        await self.flush()
        self._transport.close()
        self._transport_of_this_loop().close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call(self, method: str, request: Json) -> Json:
        return await self._transport_of_this_loop().call(method, request, self._timeout)

    def _transport_of_this_loop(self) -> AsyncTransport:
        """A forked child has another loop, and so has each call of `asyncio.run`."""
        transport = self._async_transport
        if transport is None or transport.loop is not asyncio.get_running_loop():
            transport = self._async_transport = AsyncTransport(self._address, self._writer)
        return transport


def _found(answer: Json) -> Decision | None:
    return decision(answer["decision"]) if answer.get("decision") else None


def _fall_back(experiment: str, arms: Iterable[str], error: CallError) -> list[Decision]:
    warn(f"using the fallback for {experiment!r}: {error}")
    return [Decision(id="", arm=arm) for arm in arms]
