"""A real sidecar for each test. `$BANDITD` names the program."""

import json
import os
import re
import signal
import subprocess
import time
import urllib.request

import pytest

EXPERIMENTS = """
[experiments.button]
arms = ["blue", "green", "red"]
payloads = { green = "#00875a" }
[experiments.personal]
arms = ["only"]
context = ["member", "cart:number", "device"]
[experiments.feed]
arms = ["a", "b", "c"]
count_when = "seen"
[experiments.banner]
arms = ["sale"]
reward = "revenue"
metric = ["margin=revenue"]
"""


class Sidecar:
    """It listens on a Unix socket, whose address survives a restart, and on a free port."""

    def __init__(self, folder):
        self.folder = folder
        self.address = f"unix:{folder}/banditd.sock"
        (folder / "experiments.toml").write_text(EXPERIMENTS)

    def start(self, *flags):
        log = self.folder / "log"
        command = [os.environ["BANDITD"], "--experiments", "experiments.toml", *flags]
        command += ["--listen", f"127.0.0.1:0,{self.address}"]
        with log.open("w") as stderr:
            self.process = subprocess.Popen(command, cwd=self.folder, stderr=stderr)
        while " ready " not in log.read_text():
            assert self.process.poll() is None, log.read_text()
            time.sleep(0.01)
        self.tcp_address = re.search(r"127\.0\.0\.1:\d+", log.read_text())[0]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def inspect(self, experiment, **fields):
        request = urllib.request.Request(
            f"http://{self.tcp_address}/bandit.v1.AdminService/Inspect",
            json.dumps({"name": experiment, **fields}).encode(),
            {"Content-Type": "application/json", "Connect-Protocol-Version": "1"},
        )
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request) as response:
            return json.load(response)

    def total(self, experiment, field, metric=None):
        arms = self.inspect(experiment)["arms"]
        return sum(float((arm["metrics"][metric] if metric else arm)[field]) for arm in arms)


@pytest.fixture
def sidecar(tmp_path_factory):
    # A short folder, since the path of a socket is limited to about 100 bytes.
    sidecar = Sidecar(tmp_path_factory.mktemp("s"))
    sidecar.start()
    yield sidecar
    sidecar.kill()
