"""Requests and responses, in the JSON form of bandit.proto."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
Id = str | int
# A visitor's attributes. `None` is a missing one.
Context = Mapping[str, str | float | bool | None]


@dataclass(frozen=True, slots=True)
class Decision:
    """An arm to show, and the id under which to report its reward."""

    id: str
    arm: str
    payload: str = ""

    @property
    def is_fallback(self) -> bool:
        """banditd gave no answer. There is no id then, and reporting it does nothing."""
        return not self.id


class CallError(Exception):
    """A call has failed. `code` is the Connect protocol's, such as `not_found`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def text(id: Id | None) -> str:
    return "" if id is None else str(id)


def _attribute(value: object) -> str:
    """A boolean is spelt as in JSON, so that it is one value whichever language sends it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else str(value)


def choose_request(
    experiment: str,
    eligible_arms: Iterable[str] | None,
    context: Context | None,
    **fields: str | int,
) -> Json:
    request: Json = {"experiment": experiment, **fields}
    if context:
        request["context"] = {name: _attribute(value) for name, value in context.items()}
    if eligible_arms is not None:
        request["eligibleArms"] = list(map(str, eligible_arms))
        # To banditd an empty list means all arms, which is the opposite of what was asked.
        if not request["eligibleArms"]:
            raise CallError("failed_precondition", "no arm is eligible")
    return request


def decision(message: Json) -> Decision:
    return Decision(message["id"], message["arm"], message["payload"])
