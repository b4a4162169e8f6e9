import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import {
  assertAccessible,
  launchBrowser,
  openPage,
  press,
  see,
  serve,
  startDashboard,
  startValkey,
} from "./harness.js";

const browser = await launchBrowser();
after(() => browser.close());

const OPERATORS = "t-ann ann admin\nt-cms cms arms\nt-vic vic viewer\n";

async function withExperiment(t, options) {
  const dashboard = await startDashboard(t);
  await dashboard.ctl("create button --arms blue,green,red");
  await dashboard.warmStart("button", "blue,9000,360\ngreen,9000,540\nred,9000,300");
  const page = await openPage(t, browser, dashboard.url, options);
  await press(page, "button");
  return { ...dashboard, page };
}

async function signIn(t, url, token) {
  const page = await openPage(t, browser, url);
  await page.getByLabel("Token").fill(token);
  await press(page, "Sign in");
  await page.getByRole("heading", { name: "Experiments" }).waitFor();
  return page;
}

test("a newcomer creates an experiment, and a refusal keeps what was typed", async (t) => {
  const { url, ctl } = await startDashboard(t);
  const page = await openPage(t, browser, url);
  await see(page, "No experiments yet");
  await assertAccessible(page);
  await press(page, "New experiment");
  await page.getByLabel("Name", { exact: true }).fill("prices");
  await page.getByLabel("Arms").fill(" low \n\nhigh\nlow");
  await page.getByLabel("revenue").check();
  await page.getByLabel("Minimize").check();
  await page.getByLabel("Window").fill("soon");
  await press(page, "Create it");
  await see(page, '"soon" is not a duration');
  await page.getByText("Advanced").click();
  await assertAccessible(page);

  await page.getByLabel("Window").fill("2h");
  await press(page, "Create it");
  await see(page, 'two arms named "low"');
  await page.getByLabel("Arms").fill("low, high");
  await press(page, "Create it");
  await see(page, "Put each arm on a line of its own");
  await page.getByLabel("Arms").fill("low\nhigh");
  await press(page, "Create it");
  await see(page, "Created prices");
  await see(page, "Waiting for traffic");
  await assertAccessible(page);
  const { reward, window, minimize, arms } = await ctl("inspect prices");
  assert.deepEqual([reward, window, minimize, arms.length], ["revenue", "2h", true, 2]);
});

test("an owner ships, resumes and stops, each after being told what it does", async (t) => {
  const { page, ctl } = await withExperiment(t);
  await see(page, (await ctl("inspect button")).verdict.summary.split(". ")[0]);
  await see(page, "live only");
  await press(page, "Ship green");
  await see(page, "Everyone is served green from now on");
  await assertAccessible(page);
  await press(page, "Cancel");
  assert.equal((await ctl("inspect button")).pin, null);

  for (const [action, yes, done, pin] of [
    ["Ship green", "Ship it", "it serves green", "green"],
    ["Resume", "Resume it", "Unpinned button", null],
    ["Stop", "Stop it", "it serves blue", "blue"],
  ]) {
    await press(page, action);
    await press(page, yes);
    await see(page, done);
    assert.equal((await ctl("inspect button")).pin, pin);
  }
  await assertAccessible(page);
});

test("arms are added, edited, disabled, enabled and removed", async (t) => {
  const { page, ctl } = await withExperiment(t);
  const teal = async () => (await ctl("inspect button --payloads")).arms[3];
  const choose = async (action) => {
    await press(page, "Actions for teal");
    await press(page, action);
  };
  await press(page, "Arms");
  await press(page, "Add arms");
  await page.getByLabel("Names").fill("teal");
  await assertAccessible(page);
  await press(page, "Review");
  await see(page, "Add 1 arm to button?");
  await see(page, "blue, green, red, teal");
  await press(page, "Add them");

  await choose("Edit the payload");
  await page.getByRole("textbox", { name: "Payload" }).fill("\none\ntwo");
  await press(page, "Review");
  await press(page, "Back");
  await press(page, "Review");
  await press(page, "Change it");
  await see(page, "Updated button");
  assert.equal((await ctl("inspect button --payloads")).payloads.teal, "\none\ntwo");
  await assertAccessible(page);

  for (const [action, enabled] of [
    ["Disable", false],
    ["Enable", true],
    ["Remove", undefined],
  ]) {
    await choose(action);
    await press(page, `${action} it`);
    await see(page, `${action}d teal`);
    assert.equal((await teal())?.enabled, enabled);
  }
});

test("a change of settings is reviewed first, and leaves a colleague's alone", async (t) => {
  const { page, ctl } = await withExperiment(t);
  await press(page, "Settings");
  await press(page, "Review the changes");
  await see(page, "That would change nothing");
  await page.getByText("Advanced").click();
  await page.getByLabel("Floor").fill("0.9");
  await page.getByLabel("Half life").fill("3d");
  await ctl("update button --window 1h");
  await press(page, "Review the changes");
  await see(page, "more than all the traffic");
  await page.getByLabel("Floor").fill("0.1");
  await press(page, "Review the changes");
  await see(page, "Change the settings of button?");
  await assertAccessible(page);
  assert.equal((await ctl("inspect button")).floor, 0);
  await press(page, "Change them");
  await see(page, "Updated button");
  const { floor, half_life, window } = await ctl("inspect button");
  assert.deepEqual([floor, half_life, window], [0.1, "3d", "1h"]);

  await page.getByText("Advanced").click();
  await page.getByLabel("Half life").fill("");
  await press(page, "Review the changes");
  await press(page, "Change them");
  await see(page, "Updated button");
  assert.equal((await ctl("inspect button")).half_life, null);
});

test("new weights say how many units they move, and metrics are replaced whole", async (t) => {
  const { url, ctl } = await startDashboard(t);
  await ctl("create ramp --arms old,new --weights 90,10 --metric a=conversion,b=revenue");
  const page = await openPage(t, browser, url);
  await page.goto("/experiment/settings?name=ramp");
  await page.getByLabel("Metric", { exact: true }).fill("b=revenue, c=score");
  await page.getByText("Advanced").click();
  await page.getByLabel("Weights", { exact: true }).fill("60, 40");
  await press(page, "Review the changes");
  await see(page, /30(\.0)?% of/);
  assert.deepEqual(await page.getByText("are dropped").allTextContents(), [
    "The figures of a=conversion are dropped.",
  ]);
  await press(page, "Change them");
  await see(page, "Updated ramp");
  const { weights, metrics } = await ctl("inspect ramp");
  assert.deepEqual({ weights, metrics }, { weights: [60, 40], metrics: ["b=revenue", "c=score"] });
});

test("a download, a reset and a delete, after which the history stays", async (t) => {
  const { page, ctl } = await withExperiment(t);
  for (const [item, content] of [
    ["Download totals (CSV)", /button,green,0,0,0,9000,540/],
    ["Download a snapshot (JSON)", /"banditd_snapshot"/],
  ]) {
    await press(page, "More actions");
    const [download] = await Promise.all([page.waitForEvent("download"), press(page, item)]);
    assert.match(readFileSync(await download.path(), "utf8"), content);
  }
  const destroy = async (action, typed) => {
    await press(page, "More actions");
    await press(page, action);
    await page.getByLabel("to go on").fill(typed);
    await press(page, `${action} it`);
  };
  await destroy("Reset", "butter");
  await see(page, "Type the experiment's name");
  assert.equal((await ctl("inspect button")).arms[0].trials, 9000);
  await page.getByLabel("to go on").fill("button");
  await press(page, "Reset it");
  await see(page, "There are no trials yet");
  await destroy("Delete", "button");
  await see(page, "Deleted button");

  await page.goto("/experiment?name=button");
  await assertAccessible(page);
  await press(page, "its history");
  await see(page, "anonymous deleted it");
  await assertAccessible(page);
});

test("the list puts trouble first, is searched, and keeps up, through an outage too", async (t) => {
  const { page, ctl, stopSidecar, startSidecar } = await withExperiment(t);
  await page.goto("/");
  await ctl("create zebra --arms a");
  await ctl("create apple --arms a,b");
  await ctl("arm disable zebra a");
  await see(page, "Every arm is disabled");
  await see(page, "There are no trials yet");
  assert.deepEqual(await page.locator("tbody .title").allTextContents(), [
    "zebra",
    "button",
    "apple",
  ]);
  await page.keyboard.press("/");
  await page.keyboard.type("APP");
  await page.getByRole("link", { name: "zebra" }).waitFor({ state: "detached" });

  await stopSidecar();
  await see(page, "Not up to date");
  await see(page, "apple");
  await page.reload();
  await see(page, "Cannot reach banditd");
  await assertAccessible(page);
  await startSidecar();
  await see(page, "apple");
});

test("a form that is sent during an outage can be sent again", async (t) => {
  const { page, stopSidecar, startSidecar } = await withExperiment(t);
  await press(page, "Settings");
  await page.getByLabel("Window").fill("90m");
  await stopSidecar();
  await press(page, "Review the changes");
  await see(page, "What you entered is kept");
  await startSidecar();
  await press(page, "Try again");
  await see(page, "1h 30m");
});

test("a form that is sent after its session has ended can be sent again", async (t) => {
  const { url, ctl } = await startDashboard(t, { "admin-token-file": OPERATORS });
  await ctl("create e --arms a,b --metric refund=conversion");
  const page = await signIn(t, url, "t-ann");
  await page.goto("/experiment/settings?name=e");
  await page.getByLabel("Guardrail", { exact: true }).fill("'refund<=+10%'");
  await page.context().clearCookies();
  await press(page, "Review the changes");
  for (const token of ["t-mistyped", "t-ann"]) {
    await see(page, "What you entered is kept");
    await page.getByLabel("Token").fill(token);
    await press(page, "Sign in");
    await see(page, token === "t-ann" ? "You are signed in" : "The bearer token is not");
    assert.ok(!(await page.content()).includes(token));
  }
  await assertAccessible(page);
  await press(page, "Send it again");
  await press(page, "Change them");
  await see(page, "Updated e");
  assert.equal((await ctl("history e")).changes[1].change, "set guardrail to refund<=+10%");
});

test("a pinned arm that is disabled is not said to be served", async (t) => {
  const { page, ctl } = await withExperiment(t);
  await ctl("pin button green");
  await ctl("arm disable button green");
  await page.goto("/");
  await see(page, "but cannot be served");
  await see(page, "Needs attention");
  assert.equal(await page.locator(".favourite").count(), 0);
});

test("a sidecar that is cut off from its fleet says so, before a stop too", async (t) => {
  const valkey = await startValkey(t);
  const { url, ctl } = await startDashboard(t, { "secret-file": "s".repeat(44) }, valkey.flags);
  await ctl("create e --arms a,b");
  const page = await openPage(t, browser, url);
  await press(page, "e");
  await see(page, "There are no trials yet");
  assert.doesNotMatch(await page.content(), /cut off/);
  await valkey.stop();
  await see(page, "cut off from its fleet");
  await press(page, "Stop");
  await see(page.getByRole("dialog"), "holds at this pod only");
  await assertAccessible(page);
  await press(page, "Stop it");
  await see(page, "Pinned e");
});

test("it works by keyboard, and without scripts", async (t) => {
  const { page, ctl } = await withExperiment(t, { javaScriptEnabled: false });
  const enter = async (name) => {
    const target = page.getByText(name, { exact: true }).first();
    await target.waitFor();
    for (let tabs = 0; (await target.and(page.locator(":focus")).count()) === 0; tabs++) {
      assert.ok(tabs < 40, `Tab never reaches ${name}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await enter("Verdict");
  await see(page, "A winner is proven");
  await page.keyboard.press("Escape");
  await enter("Stop");
  await enter("Stop it");
  await see(page, "Pinned button");
  assert.equal((await ctl("inspect button")).pin, "blue");
});

test("what the experiments file governs is explained, and not offered", async (t) => {
  const { url } = await startDashboard(t, { experiments: "[experiments.e]\narms = ['a', 'b']" });
  const page = await openPage(t, browser, url);
  await page.goto("/experiment/settings?name=e");
  await see(page, "The experiments file defines this experiment");
  assert.ok(await page.getByLabel("Window").isDisabled());
  await assertAccessible(page);
  await press(page, "Arms");
  await press(page, "Actions for b");
  const offered = await page.locator(".menu:popover-open a").allTextContents();
  assert.deepEqual(offered, ["Ship to everyone", "Disable"]);
});

test("names and payloads that look like markup stay text", async (t) => {
  const markup = `"'></textarea></title><img src=x onerror=alert(1)>&amp;#?/..`;
  const operators = "t0ken <img/src=x> admin";
  const { url, ctl } = await startDashboard(t, { "admin-token-file": operators });
  await ctl(["create", markup, "--arms", `${markup},b`, "--context", "device"]);
  await ctl(["create", "..", "--arms", "a"]);
  await ctl(["update", markup, "--payload", `b=${markup}`]);
  await ctl(["choose", markup, "--context", `device=${markup}`]);
  const page = await signIn(t, url, "t0ken");
  const assertIsText = async () => {
    await see(page, markup);
    assert.equal(await page.locator("img[src=x]").count(), 0);
  };
  await press(page, "..");
  await page.getByRole("heading", { name: ".." }).waitFor();
  await page.goto("/history");
  await assertIsText();
  await page.goto("/");
  await assertIsText();
  await press(page, markup);
  for (const tab of ["Results", "Settings", "History", "Arms"]) {
    await page.getByLabel("This experiment").getByText(tab).click();
    await assertIsText();
  }
  await press(page, "Actions for b");
  await press(page, "Edit the payload");
  assert.equal(await page.getByRole("textbox", { name: "Payload" }).inputValue(), markup);
  await press(page, "Cancel");
  await press(page, "Stop");
  await press(page, "Stop it");
  await see(page, `Pinned ${markup}`);
  await assertIsText();
  await assertAccessible(page);
  assert.equal((await ctl(["inspect", markup])).pin, markup);
});

test("each person signs in, and the server holds them to their role", async (t) => {
  const { url, ctl } = await startDashboard(t, { "admin-token-file": OPERATORS });
  await ctl("create secret-plan --arms a,b");
  const stranger = await openPage(t, browser, url);
  await stranger.getByLabel("Token").fill("a-guess");
  await press(stranger, "Sign in");
  await stranger.getByRole("alert").waitFor();
  await assertAccessible(stranger);
  assert.doesNotMatch(await stranger.content(), /secret-plan/);

  const pages = [stranger];
  for (const token of ["t-vic", "t-cms", "t-ann"]) pages.push(await signIn(t, url, token));
  const statuses = async (path, form) => {
    const sent = [];
    for (const page of pages) sent.push(await page.request.post(path, { form, maxRedirects: 0 }));
    return sent.map((response) => response.status());
  };
  const form = { name: "secret-plan", typed: "secret-plan", arm: "b", step: "apply" };
  const change = (action) => statuses("/experiment/change", { ...form, action });
  assert.deepEqual(await change("disable"), [401, 403, 303, 303]);
  assert.deepEqual(await change("enable"), [401, 403, 303, 303]);
  for (const action of ["ship", "reset", "delete"]) {
    assert.deepEqual(await change(action), [401, 403, 403, 303], action);
  }
  assert.deepEqual(await statuses("/new", { name: "e", arms: "a" }), [401, 403, 403, 303]);
  const { changes } = await ctl("history secret-plan");
  assert.deepEqual(
    changes.map(({ by }) => by),
    ["ann", "cms", "cms", "ann", "ann", "ann"],
  );

  const viewer = pages[1];
  await viewer.goto("/experiment?name=e");
  assert.equal(await viewer.locator("[data-dialog]").count(), 0);
  const [{ name, value, httpOnly }] = await viewer.context().cookies();
  assert.ok(httpOnly && !value.includes("t-vic"));
  await press(viewer, "Account of vic");
  await press(viewer, "Sign out");
  await see(viewer, "Sign in to banditd");
  assert.equal((await fetch(url, { headers: { cookie: `${name}=${value}` } })).status, 401);
});

test("the demo shows every part of the results, and learns before one's eyes", async (t) => {
  const args = ["demo", "--listen", "127.0.0.1:0"];
  const { found } = await serve(t, process.env.BANDITCTL, args, /is at (\S+)\n/);
  const page = await openPage(t, browser, found[1]);
  await see(page, "The visitors are made up");
  await assertAccessible(page);
  for (const [path, ...texts] of [
    ["/experiment?name=checkout-button", "Traffic over time", "demo added pink", "may lie"],
    ["/experiment?name=homepage-hero", "Segments by", "mobile", "% likely"],
    ["/experiment?name=plan-price", "in revenue"],
    ["/experiment?name=newsletter-subject", "disabled last-chance", "Breached"],
    ["/history", "pinned three-steps"],
    ["/status", "Healthy"],
  ]) {
    await page.goto(path);
    for (const text of texts) await see(page, text);
    await assertAccessible(page);
  }
  await page.goto("/experiment?name=shipping-banner");
  await see(page, /free-over-50 (leads|is settled|wins)/);
});
