const QUIET_MS = 60_000;
const MOST_MESSAGES = 100;

/** Passes the same message on at most once a minute, so that an outage does not flood the log. */
export function throttled(warn: (message: string) => void): (message: string) => void {
  const lastWarned = new Map<string, number>();
  return (message) => {
    if (Date.now() - (lastWarned.get(message) ?? 0) < QUIET_MS) return;
    if (lastWarned.size >= MOST_MESSAGES) lastWarned.clear();
    lastWarned.set(message, Date.now());
    warn(message);
  };
}
