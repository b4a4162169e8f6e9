import { Client, type DecisionRequest, type ReportRequest, type Served } from "./client.js";

/** A reward. `arm` is absent for a decision or a unit that the fake has not served. */
export interface Report {
  experiment?: string;
  arm?: string;
  reward: number;
  eventId?: string;
  metric?: string;
}

/** Stands in for a `Client` in unit tests. It needs no sidecar, and records what is reported. */
export class FakeClient extends Client {
  readonly reports: Report[] = [];
  readonly seenIds: string[] = [];
  readonly #served: { id: string; experiment: string; arm: string; units: unknown[] }[] = [];

  /**
   * @param arms For each experiment, its arm or its arms from best to worst. The first that is
   *   eligible is chosen. Any other experiment gets its fallback, as in an outage.
   * @param payloads By the name of the arm.
   */
  constructor(
    readonly arms: Record<string, string | readonly string[]> = {},
    readonly payloads: Record<string, string> = {},
  ) {
    super({ address: "unix:", onWarning: () => {} });
  }

  protected override async fetchDecisions(request: DecisionRequest): Promise<Served[]> {
    const { experiment, eligibleArms, unitId, previousUnitId, k = 1 } = request;
    const arms = [this.arms[experiment] ?? []].flat();
    const ranking = arms.filter((arm) => eligibleArms?.includes(arm) ?? true);
    if (ranking.length === 0) throw new Error("the fake has no arm for it");
    return ranking.slice(0, k).map((arm) => {
      const id = `fake-${this.#served.length + 1}`;
      this.#served.unshift({ id, experiment, arm, units: [unitId, previousUnitId] });
      return { id, arm, payload: this.payloads[arm] ?? "" };
    });
  }

  protected override async fetchUnit(name: string, unitId: string): Promise<Served | undefined> {
    const served = this.#served.find((it) => it.experiment === name && it.units.includes(unitId));
    return served && { id: served.id, arm: served.arm, payload: this.payloads[served.arm] ?? "" };
  }

  protected override queueSeen(decisionId: string): void {
    this.seenIds.push(decisionId);
  }

  protected override queueReport(report: ReportRequest): void {
    const served = this.#served.find(({ id, experiment, units }) =>
      "decisionId" in report
        ? id === report.decisionId
        : experiment === report.experiment && units.includes(report.unitId),
    );
    const experiment = "experiment" in report ? report.experiment : served?.experiment;
    const { reward, eventId, metric } = report;
    const given = { ...(eventId && { eventId }), ...(metric && { metric }) };
    this.reports.push({ experiment, arm: served?.arm, reward, ...given });
  }
}
