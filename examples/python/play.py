"""Sends simulated visitors through an experiment, and prints what each arm got.

python examples/python/play.py checkout-button blue=0.2 green=0.75 red=0.5
"""

import argparse
import json
import random

import banditd


def arm_and_rate(text: str) -> tuple[str, float]:
    arm, _, rate = text.rpartition("=")
    return arm, float(rate)


def main() -> None:
    parser = argparse.ArgumentParser(description="Sends simulated visitors.")
    parser.add_argument("experiment")
    parser.add_argument("rates", nargs="+", type=arm_and_rate, metavar="ARM=RATE")
    parser.add_argument("--rounds", type=int, default=2000)
    args = parser.parse_args()

    bandit, rates = banditd.Client(timeout=10), dict(args.rates)
    counts: dict[str, dict[str, int]] = {}
    for _ in range(args.rounds):
        decision = bandit.choose(args.experiment, fallback="")
        if decision.is_fallback:
            raise SystemExit(1)  # the cause has been logged
        converted = random.random() < rates.get(decision.arm, 0)
        if converted:  # silence counts as 0
            bandit.report(decision.id, 1)
            bandit.flush()  # so that the next visitor already benefits
        count = counts.setdefault(decision.arm, {"decisions": 0, "rewards": 0})
        count["decisions"] += 1
        count["rewards"] += converted
    print(json.dumps(counts, sort_keys=True))


if __name__ == "__main__":
    main()
