"""Visitors, each with every arm's true rate for them."""

import csv
import gzip
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# In a labelled data set, the rates of the right label and of any other.
RIGHT, WRONG = 0.10, 0.02
LABELLED_VISITORS = 50_000


@dataclass
class Instance:
    # As `--context` takes them.
    attributes: list[str]
    # By visitor and then by attribute.
    values: Floats
    # By visitor and then by arm.
    rates: Floats
    seed: int

    def outcomes(self) -> Floats:
        """By visitor and then by arm. All policies meet the same ones."""
        luck = np.random.default_rng(self.seed).random((len(self.rates), 1))
        return (luck < self.rates).astype(np.float64)

    def regret(self, arms: Ints) -> float:
        return float((self.rates.max(axis=1) - self.rates[np.arange(len(arms)), arms]).sum())


def simulate(binaries: Path, scenario: str, seed: int, *flags: str) -> float:
    """The regret of `auto` in the simulator's first run with this seed."""
    command = [str(binaries / "banditctl"), "simulate", "--scenario", scenario, "--policy", "auto"]
    command += ["--runs", "1", "--seed", str(seed), "-o", "json", *flags]
    return float(json.loads(subprocess.check_output(command))["policies"][0]["regret_mean"])


def simulated(binaries: Path, scenario: str, seed: int) -> tuple[Instance, float]:
    """That run's visitors, and its regret."""
    with tempfile.NamedTemporaryFile("r") as file:
        regret = simulate(binaries, scenario, seed, "--visitors", file.name)
        names = [name for name in file.readline().strip().split(",") if "mean:" not in name]
        table = np.loadtxt(file, delimiter=",")
    # The simulator lists the best arm first, which a policy that breaks ties by place would gain by.
    rates = np.random.default_rng(seed).permutation(table[:, len(names) :], axis=1)
    return Instance(names, table[:, : len(names)], rates, seed), regret


def labelled(path: Path, seed: int) -> Instance:
    """Draws from a gzipped CSV with a column `label`. The arms are the labels."""
    with gzip.open(path, "rt") as file:
        columns = {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
    random = np.random.default_rng(seed)
    kinds, labels = np.unique(columns.pop("label"), return_inverse=True)
    rows = random.integers(len(labels), size=LABELLED_VISITORS)
    names, values = [], []
    for name, cells in list(columns.items())[:16]:
        is_number = all(cell.isdigit() for cell in cells)
        names.append(name + ":number" * is_number)
        values.append(
            list(map(int, cells)) if is_number else np.unique(cells, return_inverse=True)[1]
        )
    is_right = labels[rows, None] == random.permutation(len(kinds))
    return Instance(names, np.array(values, float).T[rows], np.where(is_right, RIGHT, WRONG), seed)


def batches(visitors: int) -> list[slice]:
    """A policy learns after a fiftieth of its decisions so far: at least 100, and at most 1,000."""
    ends = [0]
    while ends[-1] < visitors:
        ends.append(min(visitors, ends[-1] + min(max(ends[-1] // 50, 100), 1000)))
    return list(map(slice, ends, ends[1:]))
