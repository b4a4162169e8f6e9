// A real sidecar for each test. `$BANDITD` names the program.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const EXPERIMENTS = `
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
`;

/** It listens on a Unix socket, whose address survives a restart, and on a free port. */
export class Sidecar {
  folder = mkdtempSync(join(tmpdir(), "banditd-"));
  address = `unix:${this.folder}/banditd.sock`;

  static async for(test) {
    const sidecar = new Sidecar();
    writeFileSync(join(sidecar.folder, "experiments.toml"), EXPERIMENTS);
    test.after(async () => {
      await sidecar.kill();
      rmSync(sidecar.folder, { recursive: true });
    });
    await sidecar.start();
    return sidecar;
  }

  start(...flags) {
    flags.push("--experiments", "experiments.toml", "--listen", `127.0.0.1:0,${this.address}`);
    this.process = spawn(process.env.BANDITD, flags, { cwd: this.folder });
    this.exited = once(this.process, "exit");
    return new Promise((resolve, reject) => {
      let log = "";
      this.exited.then(() => reject(new Error(log)));
      this.process.stderr.on("data", (text) => {
        log += text;
        this.tcpAddress = log.match(/127\.0\.0\.1:\d+/)?.[0];
        if (log.includes(" ready ")) resolve();
      });
    });
  }

  async kill() {
    this.process.kill("SIGKILL");
    await this.exited;
  }

  freeze() {
    this.process.kill("SIGSTOP");
  }

  async inspect(request) {
    const response = await fetch(`http://${this.tcpAddress}/bandit.v1.AdminService/Inspect`, {
      method: "POST",
      headers: { "content-type": "application/json", "connect-protocol-version": "1" },
      body: JSON.stringify(request),
    });
    return response.json();
  }

  async total(name, field, metric) {
    const { arms } = await this.inspect({ name });
    const results = arms.map((arm) => (metric ? arm.metrics[metric] : arm));
    return results.reduce((sum, result) => sum + Number(result[field]), 0);
  }
}
