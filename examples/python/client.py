"""Asks banditd which button to show, then reports a checkout. See docs/clients.md."""

import os
import sys
import time

import grpc

from bandit.v1 import bandit_pb2 as pb
from bandit.v1.bandit_pb2_grpc import BanditServiceStub

DEFAULT = pb.Decision(arm="blue")
RETRIABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)


def connect() -> BanditServiceStub:
    """Call this once, at start-up: a channel serves all threads and reconnects."""
    channel = grpc.insecure_channel(
        os.environ.get("BANDIT_ADDR", "127.0.0.1:50051"),
        options=[
            ("grpc.default_authority", "localhost"),  # needed over a Unix socket
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.enable_http_proxy", 0),
        ],
    )
    try:
        grpc.channel_ready_future(channel).result(timeout=1)
    except grpc.FutureTimeoutError:
        print("banditd is not up yet", file=sys.stderr)
    return BanditServiceStub(channel)


def choose(bandit: BanditServiceStub, experiment: str) -> pb.Decision:
    """A page never waits long for a decision, and never fails for want of one."""
    try:
        request = pb.ChooseRequest(experiment=experiment)
        return bandit.Choose(request, timeout=0.05).decision
    except grpc.RpcError as error:
        print(f"using the default: {error.details()}", file=sys.stderr)
        return DEFAULT


def report(bandit: BanditServiceStub, decision_id: str, reward: float) -> str:
    """A reward counts once however often it is sent, so retrying is safe."""
    request = pb.ReportRequest(decision_id=decision_id, reward=reward)
    pause = 0.1
    while True:
        try:
            response = bandit.Report(request, timeout=2, wait_for_ready=True)
            return pb.ReportOutcome.Name(response.outcome)
        except grpc.RpcError as error:
            if error.code() not in RETRIABLE or pause > 2:
                raise
        time.sleep(pause)
        pause *= 2


def main() -> None:
    bandit = connect()
    decision = choose(bandit, "checkout-button")
    print("show", decision.arm)
    if decision.id:  # the default has none, and nothing to report
        print(report(bandit, decision.id, 1))


if __name__ == "__main__":
    main()
