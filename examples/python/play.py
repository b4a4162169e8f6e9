"""Sends simulated visitors through an experiment, and prints what each arm got.

python examples/python/play.py checkout-button blue=0.2 green=0.75 red=0.5
"""

import argparse
import json
import random

from bandit.v1 import bandit_pb2 as pb
from client import connect, report


def arm_and_rate(text: str) -> tuple[str, float]:
    arm, _, rate = text.rpartition("=")
    return arm, float(rate)


def main() -> None:
    parser = argparse.ArgumentParser(description="Sends simulated visitors.")
    parser.add_argument("experiment")
    parser.add_argument("rates", nargs="+", type=arm_and_rate, metavar="ARM=RATE")
    parser.add_argument("--rounds", type=int, default=2000)
    args = parser.parse_args()

    bandit, rates = connect(), dict(args.rates)
    counts: dict[str, dict[str, int]] = {}
    for _ in range(args.rounds):
        request = pb.ChooseRequest(experiment=args.experiment)
        decision = bandit.Choose(request, timeout=10).decision
        converted = random.random() < rates.get(decision.arm, 0)
        if converted:  # silence counts as 0
            report(bandit, decision.id, 1)
        count = counts.setdefault(decision.arm, {"decisions": 0, "rewards": 0})
        count["decisions"] += 1
        count["rewards"] += converted
    print(json.dumps(counts, sort_keys=True))


if __name__ == "__main__":
    main()
