import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { promisify } from "node:util";
import { Client } from "banditd";
import { FakeClient } from "banditd/testing";
import { Sidecar } from "./sidecar.js";

/** Long enough for a busy machine. Only a failing test waits this long. */
const PATIENCE = 60_000;
const BLUE = { fallback: "blue" };

function connect(address, options = {}) {
  const warnings = [];
  const onWarning = (message) => warnings.push(message);
  const client = new Client({ address, timeoutMs: PATIENCE, onWarning, ...options });
  return Object.assign(client, { warnings });
}

async function decisionIds(bandit, length) {
  const calls = Array.from({ length }, () => bandit.choose("button", BLUE));
  return (await Promise.all(calls)).map((decision) => decision.id);
}

test("it chooses and reports over either kind of address", async (t) => {
  const sidecar = await Sidecar.for(t);
  for (const address of [sidecar.address, sidecar.tcpAddress, `http://${sidecar.tcpAddress}`]) {
    const bandit = connect(address);
    const { id, ...decision } = await bandit.choose("button", { ...BLUE, eligibleArms: ["green"] });
    assert.deepEqual(decision, { arm: "green", payload: "#00875a", isFallback: false });
    const ranking = await bandit.chooseTopK("button", 2, { fallback: [] });
    for (const rewarded of [id, ranking[1].id, id]) bandit.report(rewarded, 1);
    await bandit.close();
  }
  assert.equal(await sidecar.total("button", "decisions"), 9);
  assert.equal(await sidecar.total("button", "rewardSum"), 6);
});

test("orders are reported by unit", async (t) => {
  const sidecar = await Sidecar.for(t);
  const bandit = connect(sidecar.address);
  await bandit.choose("banner", { fallback: "none", unitId: 0 });
  for (const eventId of [1, 2, 1]) bandit.reportUnit("banner", 0, 10.5 * eventId, { eventId });
  bandit.reportUnit("banner", 0, 2, { eventId: 1, metric: "margin" });
  assert(await bandit.flush(PATIENCE));
  assert.equal(await sidecar.total("banner", "rewardSum"), 31.5);
  assert.equal(await sidecar.total("banner", "rewardSum", "margin"), 2);
});

test("only what was seen is counted", async (t) => {
  const sidecar = await Sidecar.for(t);
  const bandit = connect(sidecar.address);
  const [first, second] = await bandit.chooseTopK("feed", 3, { fallback: [] });
  bandit.seen(first.id, second.id, first.id, "");
  assert(await bandit.flush(PATIENCE));
  assert.deepEqual([await sidecar.total("feed", "decisions"), bandit.dropped], [2, 0]);
});

test("a token is sent", async (t) => {
  const sidecar = await Sidecar.for(t);
  writeFileSync(`${sidecar.folder}/token`, "app-7c1f0e\n");
  await sidecar.kill();
  await sidecar.start("--token-file", "token");
  const choose = (token) => connect(sidecar.address, { token }).choose("button", BLUE);
  assert(!(await choose("app-7c1f0e\n")).isFallback);
  assert((await choose("wrong")).isFallback);
});

for (const fault of ["kill", "freeze"]) {
  test(`after a ${fault} of the sidecar it gives the fallback`, async (t) => {
    const sidecar = await Sidecar.for(t);
    const bandit = connect(sidecar.address, { timeoutMs: 50 });
    await bandit.choose("button", BLUE);
    await sidecar[fault]();
    assert.deepEqual(await decisionIds(bandit, 100), Array(100).fill(""));
    const decision = await bandit.choose("button", BLUE);
    assert.deepEqual(decision, { id: "", arm: "blue", payload: "", isFallback: true });
    const ranking = await bandit.chooseTopK("button", 2, { fallback: ["c", "b", "a"] });
    assert.equal(ranking.map(({ arm }) => arm).join(), "c,b");
    bandit.report(decision.id, 1);
    assert(await bandit.flush(0));
    assert(bandit.warnings.length <= 3, bandit.warnings.join("\n"));
  });
}

test("a busy event loop does not turn an answer into a fallback", async (t) => {
  const bandit = connect((await Sidecar.for(t)).address, { timeoutMs: 1000 });
  await bandit.choose("button", BLUE);
  for (const isSent of [false, true]) {
    const decision = bandit.choose("button", BLUE);
    if (isSent) await new Promise((resolve) => process.nextTick(resolve));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1100);
    assert(!(await decision).isFallback);
  }
});

test("a refusal gets the fallback and a warning", async (t) => {
  const bandit = connect((await Sidecar.for(t)).address);
  assert((await bandit.choose("absent", BLUE)).isFallback);
  assert.match(bandit.warnings[0], /there is no experiment "absent"/);
  assert((await bandit.choose("button", { ...BLUE, eligibleArms: [] })).isFallback);
});

test("no reward is lost through a freeze and a restart", async (t) => {
  const sidecar = await Sidecar.for(t);
  const bandit = connect(sidecar.address);
  const ids = await decisionIds(bandit, 3000);
  for (const id of ids.slice(0, 1000)) bandit.report(id, 1);
  await bandit.flush(12);
  sidecar.freeze();
  for (const id of ids.slice(1000)) bandit.report(id, 1);
  assert(!(await bandit.flush(100)));
  await sidecar.kill();
  await sidecar.start();
  assert(!(await bandit.choose("button", BLUE)).isFallback);
  assert(await bandit.flush(PATIENCE));
  assert.deepEqual([await sidecar.total("button", "rewardSum"), bandit.dropped], [3000, 0]);
});

test("a bad report spoils no other", async (t) => {
  const sidecar = await Sidecar.for(t);
  const bandit = connect(sidecar.address);
  const rewards = [1, Number.NaN, 1, 7, 1, 1, 1, 1, 1, 1];
  for (const id of await decisionIds(bandit, 10)) bandit.report(id, rewards.pop());
  for (const id of ["forged", "\ud800", "x".repeat(5_000_000)]) bandit.report(id, 1);
  assert(await bandit.flush(PATIENCE));
  assert.deepEqual([await sidecar.total("button", "rewardSum"), bandit.dropped], [8, 5]);
});

test("a reward of null is dropped, and is no zero", async (t) => {
  const bandit = connect((await Sidecar.for(t)).address);
  const [id] = await decisionIds(bandit, 1);
  for (const reward of [null, undefined, "", 0]) bandit.report(id, reward);
  assert(await bandit.flush(PATIENCE));
  assert.equal(bandit.dropped, 3);
  assert.match(bandit.warnings[0], /has no reward/);
});

test("a login keeps the decision, and a look-up finds it", async (t) => {
  const real = connect((await Sidecar.for(t)).address);
  for (const bandit of [real, new FakeClient({ button: "green" })]) {
    assert.equal(await bandit.lookup("button", "ann"), null);
    const guest = await bandit.choose("button", { ...BLUE, unitId: 7 });
    const member = await bandit.choose("button", { ...BLUE, unitId: "ann", previousUnitId: 7 });
    assert.equal(member.arm, guest.arm);
    for (const unit of ["ann", 7]) assert.deepEqual(await bandit.lookup("button", unit), member);
    assert.equal(await bandit.lookup("missing", "ann"), null);
  }
});

test("the queue is bounded", async (t) => {
  const bandit = connect((await Sidecar.for(t)).address);
  for (let count = 0; count < 100_005; count++) bandit.reportUnit("button", "ann", 1);
  assert.equal(bandit.dropped, 5);
  assert(await bandit.flush(PATIENCE));
});

test("a program that just ends has sent its reports, or says that it could not", async (t) => {
  const sidecar = await Sidecar.for(t);
  const run = (job) => {
    const options = JSON.stringify({ address: sidecar.address, timeoutMs: PATIENCE });
    const program = `import { Client } from "banditd"; const bandit = new Client(${options}); ${job}`;
    return promisify(execFile)(process.execPath, ["--input-type=module", "-e", program]);
  };
  await run(`bandit.report((await bandit.choose("button", { fallback: "blue" })).id, 1)`);
  assert.equal(await sidecar.total("button", "rewardSum"), 1);

  sidecar.freeze();
  const { stderr } = await run(`bandit.reportUnit("button", "ann", 1)`);
  assert.match(stderr, /exiting with 1 reports unsent/);
});

test("a malformed address is told the right form", () => {
  for (const address of ["50051", "localhost", "grpc://a:1", "/run/a.sock"]) {
    assert.throws(() => new Client({ address }), /HOST:PORT or unix:PATH/);
  }
});

test("the fake serves what it is told and records reports", async () => {
  const bandit = new FakeClient({ button: "green", feed: ["a", "b", "c"] }, { green: "#0f0" });
  const { arm, payload } = await bandit.choose("button", { ...BLUE, unitId: "ann" });
  assert.deepEqual([arm, payload], ["green", "#0f0"]);
  const ranking = await bandit.chooseTopK("feed", 2, { fallback: [], eligibleArms: ["c", "b"] });
  assert((await bandit.choose("other", BLUE)).isFallback);

  bandit.seen(ranking[0].id);
  assert.deepEqual(bandit.seenIds, [ranking[0].id]);
  bandit.report(ranking[0].id, 1);
  bandit.reportUnit("button", "ann", 20, { eventId: 7 });
  assert.deepEqual(bandit.reports, [
    { experiment: "feed", arm: "b", reward: 1 },
    { experiment: "button", arm: "green", reward: 20, eventId: "7" },
  ]);
});

test("attributes are sent as text", async (t) => {
  const sidecar = await Sidecar.for(t);
  const bandit = connect(sidecar.address);
  const context = { member: true, cart: 59.9, device: undefined };
  for (let call = 0; call < 30; call++) {
    await bandit.choose("personal", { fallback: "none", context });
    await bandit.chooseTopK("personal", 1, { fallback: [], context });
  }
  const answers = Object.keys(context).map((by) => sidecar.inspect({ name: "personal", by }));
  const values = (await Promise.all(answers)).map(({ segments }) => segments[0].value);
  assert.deepEqual(values, ["true", "59.9", "(missing)"]);
  await bandit.close();
});
