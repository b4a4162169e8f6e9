"""Clients for unit tests. They need no sidecar, and record what is reported.

bandit = FakeClient({"checkout-button": "green"})
checkout(bandit)
assert bandit.reports == [Report("checkout-button", "green", 1)]
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from ._client import AsyncClient, BaseClient, Client
from ._messages import CallError, Id, Json, text

__all__ = ["FakeAsyncClient", "FakeClient", "Report"]


@dataclass(frozen=True)
class Report:
    """A reward. `arm` is None for a decision or a unit that this fake has not served."""

    experiment: str | None
    arm: str | None
    reward: float
    event_id: str = ""
    metric: str = ""


class _Fake(BaseClient):
    def __init__(
        self,
        arms: Mapping[str, str | Sequence[str]] | None = None,
        *,
        payloads: Mapping[str, str] | None = None,
    ) -> None:
        """
        arms: for each experiment, its arm or its arms from best to worst. The first that is
            eligible is chosen. Any other experiment gets its fallback, as in an outage.
        payloads: by the name of the arm.
        """
        super().__init__("unix:")
        self.arms = dict(arms or {})
        self.payloads = dict(payloads or {})
        self.reports: list[Report] = []
        self.seen_ids: list[str] = []
        self._serials = count(1)
        self._by_id: dict[str, tuple[str, str]] = {}
        self._by_unit: dict[tuple[str, str], Json] = {}

    def _answer(self, method: str, request: Json) -> Json:
        experiment = request["experiment"]
        if method == "Lookup":
            return self._by_unit.get((experiment, request["unitId"]), {})
        arms = self.arms.get(experiment, [])
        ranking = [arms] if isinstance(arms, str) else arms
        ranking = [arm for arm in ranking if arm in request.get("eligibleArms", ranking)]
        if not ranking:
            raise CallError("not_found", "the fake has no arm for it")
        if method == "ChooseTopK":
            return {"decisions": [self._decide(experiment, arm) for arm in ranking[: request["k"]]]}
        answer = {"decision": self._decide(experiment, ranking[0])}
        for unit in filter(None, [request["unitId"], request["previousUnitId"]]):
            self._by_unit[experiment, unit] = answer
        return answer

    def _decide(self, experiment: str, arm: str) -> Json:
        id = f"fake-{next(self._serials)}"
        self._by_id[id] = (experiment, arm)
        return {"id": id, "arm": arm, "payload": self.payloads.get(arm, "")}

    def _seen(self, decision_id: str) -> None:
        self.seen_ids.append(decision_id)

    def _report(self, subject: Json, reward: float, event_id: Id | None, metric: str) -> None:
        if "decisionId" in subject:
            experiment, arm = self._by_id.get(subject["decisionId"], (None, None))
        else:
            experiment = subject["experiment"]
            answer = self._answer("Lookup", subject)
            arm = answer["decision"]["arm"] if answer else None
        self.reports.append(Report(experiment, arm, float(reward), text(event_id), text(metric)))


class FakeClient(_Fake, Client):
    """Stands in for a `Client`."""

    def _call(self, method: str, request: Json) -> Json:
        return self._answer(method, request)


class FakeAsyncClient(_Fake, AsyncClient):
    """Stands in for an `AsyncClient`."""

    async def _call(self, method: str, request: Json) -> Json:
        return self._answer(method, request)
