"""Other contextual bandits. Each plays an instance and gives the arms that it chose."""

from importlib import import_module

import numpy as np
from instances import Floats, Instance, Ints, batches


def standardised(column: Floats) -> Floats:
    return (column - float(column.mean())) / (float(column.std()) or 1)


def lin_ucb(instance: Instance, alpha: float, ridge: float) -> Ints:
    """A ridge regression for each arm on one-hot features (Li and others 2010)."""
    blocks = [np.ones((len(instance.values), 1))]
    for name, column in zip(instance.attributes, instance.values.T, strict=True):
        is_number = name.endswith(":number")
        blocks.append(
            standardised(column)[:, None] if is_number else column[:, None] == np.unique(column)
        )
    features, outcomes = np.hstack(blocks, dtype=np.float32), instance.outcomes()
    arms, size = outcomes.shape[1], features.shape[1]
    gram, sums = np.tile(ridge * np.eye(size), (arms, 1, 1)), np.zeros((arms, size))
    inverse = np.linalg.inv(gram).astype(np.float32)
    chosen, random = np.zeros(len(features), np.int64), np.random.default_rng(instance.seed)
    for batch in batches(len(features)):
        solved = features[batch] @ inverse
        means = np.einsum("avf,af->va", solved, sums.astype(np.float32))
        widths = np.sqrt(np.einsum("avf,vf->va", solved, features[batch]).clip(0))
        chosen[batch] = (means + alpha * widths + 1e-7 * random.random(means.shape)).argmax(axis=1)
        for arm in np.unique(chosen[batch]):
            own = features[batch][chosen[batch] == arm]
            gram[arm] += own.T @ own
            sums[arm] += outcomes[batch][chosen[batch] == arm, arm] @ own
            inverse[arm] = np.linalg.inv(gram[arm])
    return chosen


def square_cb(instance: Instance) -> Ints:
    """Vowpal Wabbit's SquareCB at its defaults. It learns after each decision."""
    flags = "--cb_explore_adf --squarecb -q UA --quiet"
    workspace = import_module("vowpalwabbit").Workspace(flags)
    columns = []
    for name, column in zip(instance.attributes, instance.values.T, strict=True):
        if name.endswith(":number"):
            columns.append([f"{name.split(':')[0]}:{value:.4f}" for value in standardised(column)])
        else:
            columns.append([f"{name}={value:.0f}" for value in column])
    outcomes = instance.outcomes()
    actions = [f"|A arm{arm}" for arm in range(outcomes.shape[1])]
    draws = np.random.default_rng(instance.seed + 1).random(len(outcomes))
    chosen = np.zeros(len(outcomes), np.int64)
    for visitor, features in enumerate(zip(*columns, strict=True)):
        lines = ["shared |U " + " ".join(features), *actions]
        chances = workspace.predict(lines)
        arm = min(int(np.cumsum(chances).searchsorted(draws[visitor])), len(actions) - 1)
        lines[1 + arm] = f"0:{-outcomes[visitor, arm]}:{chances[arm]} {actions[arm]}"
        workspace.learn(lines)
        chosen[visitor] = arm
    workspace.finish()
    return chosen
