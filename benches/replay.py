"""Measures `banditctl replay` on made-up tests. See docs/replay.md.

python benches/replay.py target/release speed
python benches/replay.py target/release coverage
"""

import argparse
import json
import math
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

TEN_ARMS = [0.03 + 0.003 * arm for arm in range(10)]
MEDIAN_ORDER = 50.0


@dataclass
class Test:
    """A past test whose truth is known. An order's logarithm has a deviation of 1."""

    name: str
    rates: list[float]
    rows: int
    weights: list[float] | None = None
    reward: str = "conversion"

    def shares(self) -> list[float]:
        weights = self.weights or [1.0] * len(self.rates)
        return [weight / sum(weights) for weight in weights]

    def means(self) -> list[float]:
        size = MEDIAN_ORDER * math.exp(0.5) if self.reward == "revenue" else 1
        return [rate * size for rate in self.rates]

    def visitors(self, rng: random.Random) -> Iterator[tuple[int, float]]:
        arms, shares = range(len(self.rates)), self.shares()
        for _ in range(self.rows // 1000):
            for arm in rng.choices(arms, shares, k=1000):
                if self.reward == "score":
                    yield arm, rng.gauss(self.rates[arm])
                elif rng.random() >= self.rates[arm]:
                    yield arm, 0
                elif self.reward == "revenue":
                    yield arm, MEDIAN_ORDER * rng.lognormvariate(0, 1)
                else:
                    yield arm, 1

    def write_csv(self, file: TextIO, rng: random.Random) -> None:
        file.write("arm,reward\n")
        file.writelines(f"{arm},{reward}\n" for arm, reward in self.visitors(rng))

    def write_event_log(self, file: TextIO, rng: random.Random) -> None:
        shares = self.shares()
        for number, (arm, reward) in enumerate(self.visitors(rng)):
            moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(1.8e9 + number // 1000))
            head = (
                f'"time":"{moment}.{number % 1000:03}Z","experiment":"checkout",'
                f'"decision_id":"{number:080}","arm":"{arm}","unit":null'
            )
            tail = f'"slot":0,"probability":{shares[arm]},"cohort":"policy","context":{{}}'
            file.write(f'{{"event":"decision",{head},{tail}}}\n')
            if reward:
                file.write(f'{{"event":"reward",{head},"reward":{reward},"event_id":""}}\n')


TESTS = [
    Test("2 arms, 5% and 6%", [0.05, 0.06], 10_000),
    Test("3 arms, split 70/20/10", [0.10, 0.12, 0.15], 20_000, [7, 2, 1]),
    Test("10 arms, 3% to 5.7%", TEN_ARMS, 30_000),
    Test("Revenue, 3 arms", [0.04, 0.05, 0.06], 12_000, reward="revenue"),
    Test("Scores, 4 arms", [0.0, 0.1, 0.2, 0.25], 4_000, reward="score"),
]


def banditctl(binaries: Path, *arguments: object) -> Any:
    command = [str(binaries / "banditctl"), *map(str, arguments), "-o", "json"]
    return json.loads(subprocess.check_output(command))


def expected_means(binaries: Path, test: Test) -> dict[str, float]:
    """What each policy earns on average, in the simulator, over the rows that a replay can use."""
    decisions = round(test.rows * min(test.shares()))
    flags = ["--rates", ",".join(map(str, test.rates)), "--reward", test.reward]
    flags += ["--noise", "1"] if test.reward != "conversion" else []
    result = banditctl(binaries, "simulate", *flags, "--decisions", decisions, "--runs", 500)
    best = max(test.means())
    return {it["policy"]: best - it["regret_mean"] / decisions for it in result["policies"]}


def coverage(binaries: Path, path: Path, logs: int) -> None:
    print("| Test | Rows | Arms | `auto` | `thompson` |\n|---|--:|--:|--:|--:|")
    for test in TESTS:
        truths = expected_means(binaries, test) | dict(
            zip("0123456789", test.means(), strict=False)
        )
        held: dict[str, list[bool]] = {"arms": [], "auto": [], "thompson": []}
        for seed in range(logs):
            with path.open("w") as file:
                test.write_csv(file, random.Random(seed))
            result = banditctl(binaries, "replay", path, "--seed", seed)
            for figure in result["arms"] + result["policies"]:
                low, high = figure["interval"]
                truth = truths[figure.get("policy") or figure["name"]]
                held[figure.get("policy", "arms")].append(low <= truth <= high)
        shares = " | ".join(f"{sum(each) / len(each):.1%}" for each in held.values())
        print(f"| {test.name} | {test.rows:,} | {shares} |", flush=True)


def speed(binaries: Path, path: Path) -> None:
    print("| File | Rows | Rows a second | CPU seconds | Peak memory |\n|---|--:|--:|--:|--:|")
    writers: dict[str, Callable[[Test, TextIO, random.Random], None]] = {
        "CSV": Test.write_csv,
        "Event log": Test.write_event_log,
    }
    for kind, write in writers.items():
        for rows in (1_000_000, 4_000_000):
            with path.open("w") as file:
                write(Test(kind, TEN_ARMS, rows), file, random.Random(1))
            started = time.monotonic()
            command = [str(binaries / "banditctl"), "replay", str(path)]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as replay:
                _, status, usage = os.wait4(replay.pid, 0)
            assert status == 0
            rate, cpu = rows / (time.monotonic() - started), usage.ru_utime + usage.ru_stime
            megabytes = usage.ru_maxrss * 1024 / 1e6
            print(
                f"| {kind} | {rows:,} | {rate:,.0f} | {cpu:.1f} | {megabytes:.0f} MB |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path)
    parser.add_argument("measure", choices=["speed", "coverage"])
    parser.add_argument("--logs", type=int, default=200, help="of each test, for coverage")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.measure == "speed":
            speed(arguments.binaries, Path(folder, "rows"))
        else:
            coverage(arguments.binaries, Path(folder, "rows"), arguments.logs)


if __name__ == "__main__":
    main()
