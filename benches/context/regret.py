"""Compares the regret of `auto` with other contextual bandits, on the same visitors.

pip install numpy vowpalwabbit
python benches/context/regret.py target/release flip numeric --against lin-ucb square-cb

See docs/context.md.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import live
import peers
from instances import Instance, labelled, simulate, simulated

# LinUCB's alpha and ridge: its usual ones, and then a grid. The best of those counts as tuned.
LIN_UCB = [(1.0, 1.0), (0.1, 10.0), (0.3, 10.0), (0.1, 100.0), (0.3, 100.0)]
RIVALS = ["no-context", "lin-ucb", "square-cb", "one-pod", "ten-pods"]


def play(binaries: Path, scenario: str, seed: int, rivals: list[str]) -> dict[str, float]:
    """Each policy's regret."""
    instance: Instance
    regrets = {}
    if scenario.endswith(".csv.gz"):
        instance = labelled(Path(scenario), seed)
    else:
        instance, regrets["auto"] = simulated(binaries, scenario, seed)
        if "no-context" in rivals:
            regrets["no-context"] = simulate(binaries, scenario, seed, "--no-context")
    if "lin-ucb" in rivals:
        for alpha, ridge in LIN_UCB:
            regrets[f"lin-ucb {alpha:g} {ridge:g}"] = instance.regret(
                peers.lin_ucb(instance, alpha, ridge)
            )
    if "square-cb" in rivals:
        regrets["square-cb"] = instance.regret(peers.square_cb(instance))
    for name, pods in [("one-pod", 1), ("ten-pods", 10)]:
        if name in rivals:
            regrets[name] = instance.regret(live.play(binaries, instance, pods))
    return regrets


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("binaries", type=Path)
    parser.add_argument("scenarios", nargs="+", help="built-in names, files, or labelled .csv.gz")
    parser.add_argument("--against", nargs="+", choices=RIVALS, default=RIVALS[:3])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1, help="of the first run")
    options = parser.parse_args()
    for scenario in options.scenarios:
        regrets = defaultdict(list)
        for seed in range(options.seed, options.seed + options.runs):
            for policy, regret in play(options.binaries, scenario, seed, options.against).items():
                regrets[policy].append(regret)
        for policy, runs in regrets.items():
            error = stdev(runs) / len(runs) ** 0.5 if len(runs) > 1 else 0
            print(f"{scenario:12} {policy:18} {fmean(runs):8.0f} ± {error:.0f}", flush=True)


if __name__ == "__main__":
    main()
