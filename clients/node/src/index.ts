export type {
  ChooseOptions,
  ClientOptions,
  Decision,
  Id,
  ReportOptions,
  TopKOptions,
} from "./client.js";
export { Client } from "./client.js";
