// Asks banditd which button to show, then reports a checkout. See docs/clients.md.

import { Client } from "banditd";

const bandit = new Client();

const decision = await bandit.choose("checkout-button", { fallback: "blue" });
console.log("show", decision.arm);

// The visitor checks out. The report is sent in the background, at the latest on exit.
bandit.report(decision.id, 1);
