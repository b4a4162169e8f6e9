import { throttled } from "./log.js";
import { EXIT_TIMEOUT_MS, Outbox } from "./outbox.js";
import { Transport } from "./transport.js";

/** The sidecar answers a batch of reports once it is on disk. */
const SEND_TIMEOUT_MS = 5000;

export type Id = string | number | bigint;

/** An arm to show, and the id under which to report its reward. */
export interface Decision {
  id: string;
  arm: string;
  payload: string;
  /** banditd gave no answer. The id is empty then, and reporting it does nothing. */
  isFallback: boolean;
}

export interface ClientOptions {
  /** `HOST:PORT` or `unix:PATH`. By default `$BANDIT_ADDR`, or `127.0.0.1:50051`. */
  address?: string;
  /** How long a decision may take before the fallback is returned; 50 by default. */
  timeoutMs?: number;
  /** A token from the sidecar's `--token-file`. */
  token?: string;
  /** A PEM certificate to trust instead of the system's. */
  ca?: string | Uint8Array;
  /** Is told of fallbacks and of reports that wait or are dropped. By default they are printed. */
  onWarning?: (message: string) => void;
}

/** A visitor's attributes. `null` or `undefined` is a missing one. */
export type Context = Readonly<Record<string, string | number | boolean | null | undefined>>;

export interface ChooseOptions {
  fallback: string;
  /** A user, say, who gets the same decision each time. */
  unitId?: Id | null;
  /** The id that the unit had before, such as a cookie. From then on both name one unit. */
  previousUnitId?: Id | null;
  /** Choose among these arms only. */
  eligibleArms?: readonly string[];
  context?: Context;
}

export interface TopKOptions {
  fallback: readonly string[];
  eligibleArms?: readonly string[];
  context?: Context;
}

export interface ReportOptions {
  /** For revenue: an order number, say. Distinct ones add up, and a refund needs one. */
  eventId?: Id | null;
  /** One of the experiment's metrics, to report instead of its reward. */
  metric?: string;
}

/** A `ChooseRequest` or, with `k`, a `ChooseTopKRequest` of bandit.proto. */
export interface DecisionRequest {
  experiment: string;
  eligibleArms?: readonly string[];
  unitId?: string;
  previousUnitId?: string;
  context?: Record<string, string>;
  k?: number;
}

/** A `ReportRequest` of bandit.proto. */
export type ReportRequest = { reward: number; eventId?: string; metric?: string } & (
  | { decisionId: string }
  | { experiment: string; unitId: string }
);

export type Served = Omit<Decision, "isFallback">;

/** Asks which arm to show, then says what happened. Make one and share it. */
export class Client {
  readonly #warn: (message: string) => void;
  readonly #foreground: Transport;
  readonly #background: Transport;
  readonly #reports: Outbox<ReportRequest>;
  readonly #sightings: Outbox<string>;

  /** Connects at the first call. */
  constructor(options: ClientOptions = {}) {
    const { timeoutMs = 50, token, ca, onWarning } = options;
    const address = options.address || process.env.BANDIT_ADDR || "127.0.0.1:50051";
    const sidecar = { address, token, ca };
    this.#warn = throttled(onWarning ?? ((message) => console.warn(`banditd: ${message}`)));
    this.#foreground = new Transport({ ...sidecar, timeoutMs, background: false });
    this.#background = new Transport({ ...sidecar, timeoutMs: SEND_TIMEOUT_MS, background: true });
    this.#reports = new Outbox(
      (requests) => this.#background.call("ReportBatch", { requests }),
      this.#warn,
    );
    this.#sightings = new Outbox(
      (decisionIds) => this.#background.call("Seen", { decisionIds }),
      this.#warn,
    );
  }

  /** Picks an arm. If banditd gives none in time, for whatever reason, it is the fallback. */
  async choose(experiment: string, options: ChooseOptions): Promise<Decision> {
    const { fallback, unitId, previousUnitId, eligibleArms } = options;
    const unit = { unitId: unitId?.toString(), previousUnitId: previousUnitId?.toString() };
    const request = { experiment, eligibleArms, context: texts(options.context), ...unit };
    return (await this.#decide(request, [fallback]))[0];
  }

  /** Picks `k` distinct arms, best slot first, or else the first `k` of the fallback. */
  chooseTopK(experiment: string, k: number, options: TopKOptions): Promise<Decision[]> {
    const { fallback, eligibleArms } = options;
    return this.#decide(
      { experiment, eligibleArms, context: texts(options.context), k },
      fallback.slice(0, k),
    );
  }

  /** The decision that a unit was last served. `null` if it has none, or if no answer comes. */
  async lookup(experiment: string, unitId: Id): Promise<Decision | null> {
    try {
      const served = await this.fetchUnit(experiment, String(unitId));
      return served ? decision(served) : null;
    } catch (error) {
      this.#warn(`cannot look up a unit of "${experiment}": ${(error as Error).message}`);
      return null;
    }
  }

  /** Queues a decision's reward and returns at once. Without an id it does nothing. */
  report(decisionId: string | null | undefined, reward: number, options: ReportOptions = {}): void {
    if (!decisionId) return;
    this.queueReport({ decisionId: String(decisionId), ...reported(reward, options) });
  }

  /** As `report`, for the decision that this unit was given. */
  reportUnit(experiment: string, unitId: Id, reward: number, options: ReportOptions = {}): void {
    this.queueReport({ experiment, unitId: String(unitId), ...reported(reward, options) });
  }

  /** Queues the news that these decisions were shown, for `count_when = "seen"`. */
  seen(...decisionIds: (string | null | undefined)[]): void {
    for (const id of decisionIds) if (id) this.queueSeen(String(id));
  }

  /** How many reports this client has given up on. The warnings tell why. */
  get dropped(): number {
    return this.#reports.dropped + this.#sightings.dropped;
  }

  /** Waits for the queued reports to be answered. False if some still wait after the timeout. */
  async flush(timeoutMs = EXIT_TIMEOUT_MS): Promise<boolean> {
    const flushes = [this.#reports.flush(timeoutMs), this.#sightings.flush(timeoutMs)];
    return (await Promise.all(flushes)).every(Boolean);
  }

  /** Flushes, and closes the connections. */
  async close(): Promise<void> {
    await this.flush();
    this.#foreground.close();
    this.#background.close();
  }

  protected async fetchDecisions(request: DecisionRequest): Promise<Served[]> {
    if (request.k === undefined) {
      return [(await this.#foreground.call<{ decision: Served }>("Choose", request)).decision];
    }
    return (await this.#foreground.call<{ decisions: Served[] }>("ChooseTopK", request)).decisions;
  }

  protected async fetchUnit(experiment: string, unitId: string): Promise<Served | undefined> {
    const request = { experiment, unitId };
    return (await this.#foreground.call<{ decision?: Served }>("Lookup", request)).decision;
  }

  protected queueReport(report: ReportRequest): void {
    this.#reports.put(report);
  }

  protected queueSeen(decisionId: string): void {
    this.#sightings.put(decisionId);
  }

  async #decide(request: DecisionRequest, fallback: readonly string[]): Promise<Decision[]> {
    try {
      // To banditd an empty list means all arms, which is the opposite of what was asked.
      if (request.eligibleArms?.length === 0) throw new Error("no arm is eligible");
      const served = await this.fetchDecisions(request);
      return served.map(decision);
    } catch (error) {
      this.#warn(`using the fallback for "${request.experiment}": ${(error as Error).message}`);
      return fallback.map((arm) => ({ id: "", arm, payload: "", isFallback: true }));
    }
  }
}

function decision({ id, arm, payload }: Served): Decision {
  return { id, arm, payload, isFallback: false };
}

function reported(reward: number, { eventId, metric }: ReportOptions) {
  // `Number` makes 0 of `null` and of "". As NaN, the report is refused, dropped and warned of.
  const value = String(reward ?? "").trim() === "" ? Number.NaN : Number(reward);
  return { reward: value, eventId: eventId?.toString(), metric: metric?.toString() };
}

function texts(context: Context | undefined): Record<string, string> | undefined {
  if (!context) return undefined;
  return Object.fromEntries(Object.entries(context).map(([name, it]) => [name, String(it ?? "")]));
}
