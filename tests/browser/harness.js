// Starts the real programs, and a real Chromium to use them with.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import axe from "axe-core";
import { chromium } from "playwright-core";

const { BANDITD, BANDITCTL } = process.env;
/** Long enough for a busy machine. Only a failing test waits this long. */
const PATIENCE_MS = 60000;

export function launchBrowser() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** Runs a server until the test ends. Returns once its output matches `ready`. */
export async function serve(t, program, args, ready, cwd) {
  const child = spawn(program, args, { cwd, stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "exit");
  const stop = () => {
    child.kill();
    return exited;
  };
  t.after(stop);
  let output = "";
  const found = await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        output += text;
        if (ready.test(output)) resolve(output.match(ready));
      });
    }
    exited.then(() => reject(new Error(`${program} has exited:\n${output}`)));
  });
  return { found, stop };
}

/** Returns the flags that join a sidecar to it. */
export async function startValkey(t) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  const args = ["--bind", "127.0.0.1", "--port", port, "--save", ""];
  const { stop } = await serve(t, "valkey-server", args, /Ready to accept/, tmpdir());
  return { flags: ["--valkey", `redis://127.0.0.1:${port}`], stop };
}

/** A sidecar and its dashboard. `files` gives the content of the file for each flag. */
export async function startDashboard(t, files = {}, otherFlags = []) {
  const folder = mkdtempSync(join(tmpdir(), "banditd-"));
  const address = `unix:${join(folder, "banditd.sock")}`;
  const flags = Object.entries(files).flatMap(([flag, content]) => {
    writeFileSync(join(folder, flag), content);
    return [`--${flag}`, flag];
  });
  flags.push(...otherFlags);
  const start = () => serve(t, BANDITD, ["--listen", address, ...flags], / ready /, folder);
  const sidecar = await start();
  const args = ["--addr", address, "ui", "--listen", "127.0.0.1:0"];
  const { found } = await serve(t, BANDITCTL, args, /is at (\S+)\n/);
  t.after(() => rmSync(folder, { recursive: true }));

  /** Takes a line of words, or a list of them. With tokens, it uses the first. */
  const ctl = async (words) => {
    const token = files["admin-token-file"] ? ["--token-file", "admin-token-file"] : [];
    const all = ["--addr", address, "-o", "json", ...token, ...(words.split?.(" ") ?? words)];
    const { stdout } = await promisify(execFile)(BANDITCTL, all, { cwd: folder });
    return JSON.parse(stdout);
  };
  const warmStart = (name, csv) => {
    writeFileSync(join(folder, "past.csv"), `arm,trials,successes\n${csv}`);
    return ctl(["warm-start", name, "past.csv"]);
  };
  return { url: found[1], ctl, warmStart, stopSidecar: sidecar.stop, startSidecar: start };
}

/** A page whose test fails on a script's error, a dialog, or a request to anywhere else. */
export async function openPage(t, browser, url, options = {}) {
  const context = await browser.newContext({ baseURL: url, ...options });
  const page = await context.newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a dialog: ${dialog.message()}`));
  page.on("request", (sent) => sent.url().startsWith(url) || faults.push(sent.url()));
  page.on("console", (line) => /Security Policy/.test(line.text()) && faults.push(line.text()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto("/");
  return page;
}

/** Runs axe-core on what the page shows: light on a desk, and dark on a phone. */
export async function assertAccessible(page) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [
    ["dark", 375],
    ["light", 1280],
  ]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations } = await page.evaluate(() =>
      axe.run({ preload: false, resultTypes: ["violations"] }),
    );
    const faults = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    assert.deepEqual(faults, [], `${page.url()}, ${colorScheme}`);
    const pageWidth = await page.evaluate(() => document.documentElement.scrollWidth);
    assert.ok(pageWidth <= width, `${page.url()} is ${pageWidth} wide on a screen of ${width}`);
  }
}

export const see = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/** Clicks the button or the link of this name. */
export function press(page, name) {
  const [button, link] = ["button", "link"].map((role) =>
    page.getByRole(role, { name, exact: true }),
  );
  return button.or(link).first().click();
}
