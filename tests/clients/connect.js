// Calls banditd with Connect's own client: node connect.js HOST:PORT DESCRIPTOR_SET

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, createClient } from "@connectrpc/connect";
import { compressionGzip, createConnectTransport } from "@connectrpc/connect-node";

const [address, descriptors] = process.argv.slice(2);
const protos = createFileRegistry(fromBinary(FileDescriptorSetSchema, readFileSync(descriptors)));
const COUNTED = 1;

async function check(options) {
  const baseUrl = `http://${address}`;
  const transport = createConnectTransport({ baseUrl, compressMinBytes: 0, ...options });
  const bandit = createClient(protos.getService("bandit.v1.BanditService"), transport);
  const admin = createClient(protos.getService("bandit.v1.AdminService"), transport);

  const { decision } = await bandit.choose(
    { experiment: "checkout-button" },
    { timeoutMs: 60_000 },
  );
  const requests = [{ decisionId: decision.id, reward: 1 }, {}];
  const [counted, refused] = (await bandit.reportBatch({ requests })).results;
  assert.equal(counted.result.value, COUNTED);
  assert.equal(refused.result.value.code, Code.InvalidArgument);

  const { arms } = await admin.inspect({ name: "checkout-button", plot: true });
  assert(arms.find((arm) => arm.name === decision.arm).rewards > 0n);
  await assert.rejects(bandit.choose({ experiment: "absent" }), { code: Code.NotFound });
  await assert.rejects(admin.delete({ name: "home-banner" }), { code: Code.FailedPrecondition });
}

for (const httpVersion of ["1.1", "2"]) {
  for (const useBinaryFormat of [false, true]) {
    for (const sendCompression of [undefined, compressionGzip]) {
      await check({ httpVersion, useBinaryFormat, sendCompression });
    }
  }
}
