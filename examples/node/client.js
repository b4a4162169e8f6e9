// Asks banditd which button to show, then reports a checkout. See docs/clients.md.

import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

/** @import { ProtoGrpcType } from "./gen/bandit.js" */
/** @import { BanditServiceClient } from "./gen/bandit/v1/BanditService.js" */
/** @import { Decision } from "./gen/bandit/v1/Decision.js" */

const PROTO = new URL("../../proto/bandit/v1/bandit.proto", import.meta.url);
const DEFAULT = { arm: "blue" };
const RETRIABLE = [grpc.status.UNAVAILABLE, grpc.status.DEADLINE_EXCEEDED];

/**
 * Call this once, at start-up: a client serves all requests and reconnects.
 * @returns {Promise<BanditServiceClient>}
 */
async function connect() {
  /** @type {unknown} */
  const protos = grpc.loadPackageDefinition(loadSync(fileURLToPath(PROTO), { enums: String }));
  const client = new /** @type {ProtoGrpcType} */ (protos).bandit.v1.BanditService(
    process.env.BANDIT_ADDR ?? "127.0.0.1:50051",
    grpc.credentials.createInsecure(),
    { "grpc.max_reconnect_backoff_ms": 1000, "grpc.enable_http_proxy": 0 },
  );
  const error = await new Promise((resolve) => client.waitForReady(Date.now() + 1000, resolve));
  if (error) console.error("banditd is not up yet");
  return client;
}

/**
 * A page never waits long for a decision, and never fails for want of one.
 * @param {BanditServiceClient} bandit
 * @param {string} experiment
 * @returns {Promise<Decision>}
 */
function choose(bandit, experiment) {
  return new Promise((resolve) => {
    bandit.choose({ experiment }, { deadline: Date.now() + 50 }, (error, response) => {
      if (error) console.error(`using the default: ${error.details}`);
      resolve(response?.decision ?? DEFAULT);
    });
  });
}

/**
 * A reward counts once however often it is sent, so retrying is safe.
 * @param {BanditServiceClient} bandit
 * @param {string} decisionId
 * @param {number} reward
 * @returns {Promise<string | undefined>} the outcome
 */
async function report(bandit, decisionId, reward) {
  const metadata = new grpc.Metadata({ waitForReady: true });
  for (let pause = 100; ; pause *= 2) {
    try {
      return await new Promise((resolve, reject) => {
        const options = { deadline: Date.now() + 2000 };
        bandit.report({ decisionId, reward }, metadata, options, (error, response) =>
          error ? reject(error) : resolve(response?.outcome),
        );
      });
    } catch (error) {
      const { code } = /** @type {grpc.ServiceError} */ (error);
      if (!RETRIABLE.includes(code) || pause > 2000) throw error;
    }
    await sleep(pause);
  }
}

const bandit = await connect();
const decision = await choose(bandit, "checkout-button");
console.log("show", decision.arm);
// The default has no id, and nothing to report.
if (decision.id) console.log(await report(bandit, decision.id, 1));
bandit.close();
