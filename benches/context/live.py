"""Plays an instance against real sidecars, in batches that go to each pod in turn."""

import http.client
import json
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from instances import Instance, Ints

BATCH = 100
# A pod reads the others' rewards five times a second. At this pace that is after 500 decisions.
DECISIONS_A_SECOND = 2_500


def play(binaries: Path, instance: Instance, pods: int) -> Ints:
    arms = [str(arm) for arm in range(instance.rates.shape[1])]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        definition = f"[experiments.e]\narms = {arms}\ncontext = {instance.attributes}"
        (folder / "experiments.toml").write_text(definition)
        (folder / "secret").write_text("a secret for the benchmark and nothing else")
        command = [str(binaries.resolve() / "banditd"), "--experiments", "experiments.toml"]
        if pods > 1:
            port = start(
                stack,
                folder,
                ["valkey-server", "--save", "", "--bind", "127.0.0.1", "--port", "{}"],
            )
            command += ["--valkey", f"redis://127.0.0.1:{port}", "--secret-file", "secret"]
        command += ["--listen", "127.0.0.1:{}", "--data-dir", "data-{}"]
        ports = [start(stack, folder, command) for _ in range(pods)]
        return drive(instance, [http.client.HTTPConnection("127.0.0.1", port) for port in ports])


def start(stack: ExitStack, folder: Path, command: list[str]) -> int:
    """Runs a server until the `stack` closes, with a free port in the place of each `{}`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
    words, quiet = [word.replace("{}", str(port)) for word in command], subprocess.DEVNULL
    process = stack.enter_context(subprocess.Popen(words, cwd=folder, stdout=quiet, stderr=quiet))
    stack.callback(process.kill)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return port
        time.sleep(0.02)
    raise RuntimeError(f"{words[0]} did not start")


def drive(instance: Instance, pods: list[http.client.HTTPConnection]) -> Ints:
    names = [name.split(":")[0] for name in instance.attributes]
    outcomes, chosen, began = instance.outcomes(), [], time.monotonic()
    for first, pod in zip(range(0, len(outcomes), BATCH), cycle(pods)):
        time.sleep(max(0, began + first / DECISIONS_A_SECOND - time.monotonic()))
        rows = instance.values[first : first + BATCH].tolist()
        calls = [
            {"experiment": "e", "context": dict(zip(names, map(str, row), strict=True))}
            for row in rows
        ]
        reports = []
        for visitor, result in enumerate(call(pod, "ChooseBatch", calls), first):
            chosen.append(int(result["decision"]["arm"]))
            if outcomes[visitor, chosen[-1]]:
                reports.append({"decisionId": result["decision"]["id"], "reward": 1})
        call(pod, "ReportBatch", reports)
    return np.array(chosen)


def call(pod: http.client.HTTPConnection, method: str, requests: list[Any]) -> Any:
    body, headers = json.dumps({"requests": requests}), {"Content-Type": "application/json"}
    pod.request("POST", f"/bandit.v1.BanditService/{method}", body, headers)
    return json.load(pod.getresponse())["results"]
