// Calls in the JSON form of bandit.proto, over connections that are kept open.

import http from "node:http";
import https from "node:https";
import { urlToHttpOptions } from "node:url";

/** Further calls wait for one of these, so that a burst does not use up the sidecar's connections. */
const CONNECTIONS = 32;

/** A call has failed. `code` is the Connect protocol's, such as `not_found`. */
export class CallError extends Error {
  constructor(
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export interface TransportOptions {
  address: string;
  token?: string;
  ca?: string | Uint8Array;
  timeoutMs: number;
  /** Its calls do not keep the process running. */
  background: boolean;
}

export class Transport {
  readonly #options: TransportOptions;
  readonly #target: http.RequestOptions;
  readonly #agent: http.Agent;

  constructor(options: TransportOptions) {
    this.#options = options;
    this.#target = parseAddress(options.address, options.ca !== undefined);
    const pool = { keepAlive: true, maxSockets: CONNECTIONS };
    const ca = options.ca && Buffer.from(options.ca);
    const isTls = this.#target.protocol === "https:";
    this.#agent = isTls ? new https.Agent({ ...pool, ca }) : new http.Agent(pool);
  }

  call<T>(method: string, message: object): Promise<T> {
    const body = JSON.stringify(message);
    return new Promise((resolve, reject) => {
      let request: http.ClientRequest | undefined;
      let isLate = false;
      const fail = (error: Error) => {
        cancelDeadline();
        reject(error);
      };
      const cancelDeadline = setDeadline(this.#options, () => {
        isLate = true;
        fail(new CallError("deadline_exceeded", "banditd did not answer in time"));
        request?.destroy();
      });

      const send = () => {
        request = this.#request(method);
        request.on("response", (response) => {
          read<T>(response).then((answer) => {
            cancelDeadline();
            resolve(answer);
          }, fail);
        });
        request.on("error", (error) => {
          // A connection that was used before may be older than a restart of the sidecar.
          if (request?.reusedSocket && !isLate) send();
          else fail(new CallError("unavailable", `cannot reach banditd: ${error.message}`));
        });
        request.end(body);
      };
      send();
    });
  }

  close(): void {
    this.#agent.destroy();
  }

  #request(method: string): http.ClientRequest {
    const { token, background } = this.#options;
    const headers: http.OutgoingHttpHeaders = { "content-type": "application/json" };
    if (token) headers.authorization = `Bearer ${token.trim()}`;
    const path = `/bandit.v1.BanditService/${method}`;
    const request = http.request({
      ...this.#target,
      agent: this.#agent,
      method: "POST",
      path,
      headers,
    });
    if (background) request.on("socket", (socket) => socket.unref());
    return request;
  }
}

/**
 * Returns a function that cancels it. A busy event loop is not the sidecar's delay: the clock starts
 * with the next tick, when a request is written, and an answer that has arrived is read first.
 */
function setDeadline({ timeoutMs, background }: TransportOptions, expire: () => void): () => void {
  let timer: NodeJS.Timeout | undefined;
  let isCancelled = false;
  const expireAfterReading = () => setImmediate(() => isCancelled || expire());
  process.nextTick(() => {
    timer = setTimeout(expireAfterReading, timeoutMs);
    if (background) timer.unref();
  });
  return () => {
    isCancelled = true;
    clearTimeout(timer);
  };
}

async function read<T>(response: http.IncomingMessage): Promise<T> {
  const text = await new Promise<string>((resolve, reject) => {
    let text = "";
    response.setEncoding("utf8").on("data", (chunk) => {
      text += chunk;
    });
    response.on("end", () => resolve(text)).on("error", reject);
  });
  if (response.headers["content-type"] !== "application/json") {
    throw new CallError("unknown", `HTTP ${response.statusCode}, not from banditd`);
  }
  const message = JSON.parse(text);
  if (response.statusCode !== 200) throw new CallError(message.code, message.message);
  return message;
}

/** Beyond loopback TLS is used, so that a token leaves in the clear only under `http://`. */
function parseAddress(address: string, hasCa: boolean): http.RequestOptions {
  if (address.startsWith("unix:")) return { socketPath: address.replace(/^unix:(\/\/)?/, "") };
  const isLocal = /^(localhost|127(\.\d+){3}|\[::1\]):/.test(address);
  const scheme = isLocal && !hasCa ? "http" : "https";
  const url = /^[^/]+:\d+$/.test(address) ? `${scheme}://${address}` : address;
  if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
    throw new TypeError(`the address is "${address}"; expected HOST:PORT or unix:PATH`);
  }
  const { protocol, hostname, port } = urlToHttpOptions(new URL(url));
  return { protocol, hostname, port };
}
