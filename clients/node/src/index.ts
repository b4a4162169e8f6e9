export type {
  ChooseOptions,
  ClientOptions,
  Context,
  Decision,
  Id,
  ReportOptions,
  TopKOptions,
} from "./client.js";
export { Client } from "./client.js";
