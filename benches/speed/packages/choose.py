"""Prints a decision's microseconds through the package, then through a bare gRPC stub."""

import os
import statistics
import sys
import time
from collections.abc import Callable

import banditd
import grpc

CALLS = 5000
ROUNDS = 3


def microseconds(call: Callable[[], str]) -> float:
    began = time.perf_counter()
    for _ in range(CALLS):
        assert call()
    return (time.perf_counter() - began) / CALLS * 1e6


experiment = sys.argv[1]
package = banditd.Client(timeout=10)
protos, services = grpc.protos_and_services("bandit/v1/bandit.proto")
options = [("grpc.default_authority", "localhost")]
stub = services.BanditServiceStub(grpc.insecure_channel(os.environ["BANDIT_ADDR"], options))
sides = [
    lambda: package.choose(experiment, fallback="").id,
    lambda: stub.Choose(protos.ChooseRequest(experiment=experiment), timeout=10).decision.id,
]
rounds = [[microseconds(side) for side in sides] for _ in range(ROUNDS)]
print(*map(statistics.median, zip(*rounds, strict=True)))
