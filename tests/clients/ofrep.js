// Reads the flags of tests/it/ofrep.rs through OpenFeature, and prints one decision's id.

import assert from "node:assert/strict";
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl: process.argv[2] }));
const flags = OpenFeature.getClient();
const ann = { targetingKey: "ann", plan: "gold", visits: 3 };

assert.equal(await flags.getStringValue("text", "", ann), "10");
assert.equal(await flags.getBooleanValue("switch", false), true);
assert.equal(await flags.getNumberValue("count", 0, ann), 3);
assert.equal(await flags.getNumberValue("price", 0, ann), 10);
assert.deepEqual(await flags.getObjectValue("layout", {}, ann), { columns: 2 });
assert.equal((await flags.getStringDetails("absent", "", ann)).errorCode, "FLAG_NOT_FOUND");

const { value, variant, reason, flagMetadata } = await flags.getStringDetails("name", "", ann);
assert.deepEqual([value, variant, reason], ["blue", "blue", "SPLIT"]);
console.log(flagMetadata.decisionId);
