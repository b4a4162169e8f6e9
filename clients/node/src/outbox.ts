// Sends items in the background, in batches, until the sidecar has them.

import { setTimeout as sleep } from "node:timers/promises";
import { CallError } from "./transport.js";

const CAPACITY = 100_000;
const BATCH = 1000;
/** The pause between batches doubles after each failure. */
const SHORTEST_PAUSE_MS = 10;
const LONGEST_PAUSE_MS = 1000;
export const EXIT_TIMEOUT_MS = 5000;

/** A batch that is refused with one of these would be refused again. */
const PERMANENT = ["invalid_argument", "resource_exhausted", "unimplemented"];
/** The only error of a single item that a retry can cure, as a gRPC status code. */
const UNAVAILABLE = 14;

export interface Results {
  results: { error?: { code: number; message: string } }[];
}

export class Outbox<T> {
  dropped = 0;
  /** An item stays here until it has been answered. */
  readonly #queue: T[] = [];
  /** Settles when the queue is next empty. */
  #sending = Promise.resolve();

  /** `send` takes a batch and returns a result for each item. An item may be sent twice. */
  constructor(
    private readonly send: (batch: T[]) => Promise<Results>,
    private readonly warn: (message: string) => void,
  ) {}

  put(item: T): void {
    if (this.#queue.length >= CAPACITY) this.#drop(`${CAPACITY} are waiting already`);
    else if (this.#queue.push(item) === 1) this.#sending = this.#run();
  }

  flush(timeoutMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      // This timer is also what keeps the process running meanwhile.
      const timer = setTimeout(resolve, timeoutMs, false);
      this.#sending.then(() => {
        clearTimeout(timer);
        resolve(true);
      });
    });
  }

  async #run(): Promise<void> {
    const flushAtExit = async () => {
      if (await this.flush(EXIT_TIMEOUT_MS)) return;
      this.warn(`exiting with ${this.#queue.length} reports unsent`);
    };
    process.once("beforeExit", flushAtExit);
    let pause = SHORTEST_PAUSE_MS;
    while (this.#queue.length > 0) {
      await sleep(pause, undefined, { ref: false });
      const batch = this.#queue.slice(0, BATCH);
      const again = await this.#deliver(batch);
      this.#queue.splice(0, batch.length);
      this.#queue.push(...again);
      pause = again.length > 0 ? Math.min(2 * pause, LONGEST_PAUSE_MS) : SHORTEST_PAUSE_MS;
    }
    process.off("beforeExit", flushAtExit);
  }

  /** Returns the items to send again. */
  async #deliver(batch: T[]): Promise<T[]> {
    try {
      const { results } = await this.send(batch);
      return batch.filter((_, index) => {
        const { error } = results[index];
        if (error && error.code !== UNAVAILABLE) this.#drop(error.message);
        return error?.code === UNAVAILABLE;
      });
    } catch (error) {
      if (!(error instanceof CallError && PERMANENT.includes(error.code))) {
        this.warn(`reports are waiting: ${(error as Error).message}`);
        return batch;
      }
      if (batch.length === 1) {
        this.#drop(error.message);
        return [];
      }
      // Either it is too large, or one bad item spoils the others.
      const half = batch.length >> 1;
      const again = await this.#deliver(batch.slice(0, half));
      return again.concat(await this.#deliver(batch.slice(half)));
    }
  }

  #drop(cause: string): void {
    this.dropped += 1;
    this.warn(`dropped a report: ${cause}`);
  }
}
