// Prints a decision's microseconds through the package, then through a bare gRPC stub.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Client } from "../../../clients/node/dist/index.js";

const CALLS = 5000;
const ROUNDS = 3;

// scripts/tools installs gRPC for Node beside the other clients that the tests use.
const require = createRequire(new URL("../../../tests/clients/", import.meta.url));
const grpc = require("@grpc/grpc-js");
const proto = fileURLToPath(new URL("../../../proto/bandit/v1/bandit.proto", import.meta.url));
const { bandit } = grpc.loadPackageDefinition(require("@grpc/proto-loader").loadSync(proto));

async function microseconds(call) {
  const began = performance.now();
  for (let count = 0; count < CALLS; count++) assert(await call());
  return ((performance.now() - began) / CALLS) * 1000;
}

const experiment = process.argv[2];
const client = new Client({ timeoutMs: 10_000 });
const stub = new bandit.v1.BanditService(
  process.env.BANDIT_ADDR,
  grpc.credentials.createInsecure(),
);
const choose = promisify(stub.choose).bind(stub);
const sides = [
  async () => (await client.choose(experiment, { fallback: "" })).id,
  async () => (await choose({ experiment }, { deadline: Date.now() + 10_000 })).decision.id,
];
const times = [[], []];
for (let round = 0; round < ROUNDS; round++) {
  for (const [index, side] of sides.entries()) times[index].push(await microseconds(side));
}
console.log(...times.map((side) => side.sort((a, b) => a - b)[ROUNDS >> 1]));
stub.close();
