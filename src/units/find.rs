//! Finds the decision that a report by unit, or by a unit's id, is for.
//!
//! Beside the units, the map holds *credits*: for each event of a unit, the decision that it first
//! went to. So a retry finds that decision by any route, and after any move.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::map::UnitMap;
use super::window;
use crate::bandit::{
    Cohort, Experiment, ExperimentId, Generation, MetricId, RewardKind, Settings, Time, limits,
};
use crate::record::{
    Claim, DecisionToken, KeyKind, Serial, UnitEntry, UnitKey, UnitRecord, UnitReport,
};

/// How long a credit outlives its decision. Under `revenue`, it waits for refunds too.
const KEEP_CREDITS: Duration = Duration::from_hours(24);

/// A report's decision.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Finding {
    /// If the report is in time, the deadline is the latest that visits can give the decision, since
    /// retries must be known until then. If not, it is the one that the report has missed.
    pub token: DecisionToken,
    /// The credit that names this decision.
    pub credit: Option<UnitKey>,
}

/// Returns each report's decision, if its unit has one.
///
/// `experiment` gives an experiment as this pod knows it. What is stored on the way is added to
/// `claims`, for the journal.
pub fn find_decisions(
    map: &mut UnitMap,
    reports: &[UnitReport],
    experiment: impl Fn(ExperimentId) -> Option<Arc<Experiment>>,
    claims: &mut Vec<Claim>,
) -> anyhow::Result<Vec<Option<Finding>>> {
    let entries = map.look_up(&reports.iter().map(|it| it.unit).collect::<Vec<_>>())?;
    let searches = reports.iter().zip(entries);
    let mut searches: Vec<_> = searches.map(|(report, entry)| Search::new(report, entry)).collect();

    let keys: Vec<UnitKey> = searches.iter().flat_map(Search::keys).map(|(_, key)| key).collect();
    let mut entries = if keys.is_empty() { Vec::new() } else { map.look_up(&keys)? }.into_iter();
    searches.iter_mut().for_each(|search| search.choose(&mut entries, &experiment));

    for step in
        [Search::claim_shown, Search::claim_refund, Search::claim_credit, Search::claim_last_order]
    {
        let steps = searches.iter_mut().filter_map(|search| Some((step(search)?, search)));
        let (asked, askers): (Vec<Claim>, Vec<&mut Search>) = steps.unzip();
        let answers = if asked.is_empty() { Vec::new() } else { map.claim(&asked)? };
        for ((claim, search), settled) in asked.iter().zip(askers).zip(answers) {
            claims.extend(claim.as_settled(&settled));
            search.settle(claim, settled.entry.record);
        }
    }
    Ok(searches.iter().map(Search::finding).collect())
}

/// Where a report's decision may be found, in order of preference.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Place {
    Credit,
    /// The credit of a refund's order, or of an order's early refund, which has the same event id.
    Counterpart,
    /// The decision id that the report gave.
    Id,
    /// The unit's last decision with an order. A refund with an event id of its own goes there.
    LastOrder,
    Pinned,
    Unit,
}

struct Search<'a> {
    report: &'a UnitReport,
    entry: UnitEntry,
    root: UnitKey,
    experiment: Option<Arc<Experiment>>,
    /// All that the map holds for the report.
    found: Vec<(Place, UnitKey, UnitRecord)>,
    decision: Option<UnitRecord>,
    credit: Option<UnitKey>,
}

impl<'a> Search<'a> {
    fn new(report: &'a UnitReport, entry: UnitEntry) -> Self {
        let root = entry.root(report.unit);
        let found = entry.record.map(|record| (Place::Unit, root, record)).into_iter().collect();
        Search { report, entry, root, experiment: None, found, decision: None, credit: None }
    }

    /// An event may have been credited before the unit's ids were linked, under either of them.
    fn keys(&self) -> Vec<(Place, UnitKey)> {
        let UnitReport { unit, pinned, order, .. } = *self.report;
        let mut ids = vec![self.root];
        for id in self.entry.alias.into_iter().flat_map(|alias| [unit, alias.partner]) {
            ids.extend((!ids.contains(&id)).then_some(id));
        }
        let mut keys = Vec::new();
        for id in ids {
            let [own, counterpart] = self.report.credit_keys(id);
            keys.extend(own.map(|key| (Place::Credit, key)));
            keys.extend(counterpart.map(|key| (Place::Counterpart, key)));
            let last_order = id.derive(KeyKind::LastOrder, 0);
            let has_no_id = self.report.shown.is_none();
            keys.extend(
                (self.report.is_refund() && has_no_id).then_some((Place::LastOrder, last_order)),
            );
        }
        keys.extend(order.map(|key| (Place::Credit, key)));
        keys.extend(pinned.map(|key| (Place::Pinned, key)));
        keys
    }

    /// Takes the entries of its keys, and picks the decision.
    fn choose(
        &mut self,
        entries: &mut impl Iterator<Item = UnitEntry>,
        experiment: impl Fn(ExperimentId) -> Option<Arc<Experiment>>,
    ) {
        let keys = self.keys().into_iter().zip(entries);
        self.found.extend(keys.filter_map(|((place, key), it)| Some((place, key, it.record?))));
        let any = self.report.shown.or(self.found.first().map(|(.., it)| it.token));
        self.experiment = any.and_then(|token| experiment(token.evidence.experiment));
        let named = self.named().map(|record| (Place::Id, self.root, record));
        let fits = |(place, _, record): &(Place, UnitKey, UnitRecord)| match place {
            Place::Counterpart | Place::LastOrder => self.is_timely(record),
            _ => true,
        };
        let candidates = self.found.iter().copied().chain(named).filter(fits);
        let rank = |(place, _, record): &(Place, _, UnitRecord)| {
            (self.has_passed(&record.token), *place as u8)
        };
        let best = candidates.min_by_key(rank);
        self.decision = best.map(|(.., record)| record);
        self.credit = best
            .filter(|it| it.0 == Place::Credit && !self.has_passed(&it.2.token))
            .map(|(_, key, _)| key);
        // A reset ends the decision of an id, whatever its unit has got since.
        let shown = named.map(|(.., it)| it).or(self.provisional().map(UnitRecord::new));
        if shown.is_some_and(|it| self.has_passed(&it.token)) {
            (self.decision, self.credit) = (shown, None);
        }
        // A claim now would give the unit a second trial, beside that of its previous id.
        if self.report.awaits_link() && self.unclaimed().is_some() {
            self.decision = None;
        }
    }

    /// The decision of a unit's id. The id lacks its generation and its window.
    fn named(&self) -> Option<UnitRecord> {
        let token = self.report.shown.filter(|token| !token.provisional)?;
        if let Some((.., record)) = self.found.iter().find(|(.., it)| it.is_of(&token)) {
            return Some(*record);
        }
        let mut token = DecisionToken { deadline: token.issued + self.settings().window, ..token };
        if let Some(Experiment { generation, .. }) = self.experiment.as_deref() {
            let home = generation.home_of(Generation::UNKNOWN, token.issued);
            token.evidence.generation = home.unwrap_or(Generation::FIRST);
        }
        Some(UnitRecord::new(token))
    }

    fn provisional(&self) -> Option<DecisionToken> {
        self.report.shown.filter(|token| token.provisional)
    }

    /// The decision of a provisional id, if the map has none in its place and it still takes reports.
    fn unclaimed(&self) -> Option<DecisionToken> {
        let shown = self.provisional()?;
        let gives_way = |held: UnitRecord| {
            self.has_passed(&held.token)
                || held.period < self.report.period
                || held.token.issued + self.settings().sticky_for <= shown.issued
        };
        let is_missing = self.entry.record.is_none_or(gives_way) && self.credit.is_none();
        let is_open = !self.has_passed(&shown) && self.report.received <= shown.deadline;
        (is_missing && is_open).then_some(shown)
    }

    /// The pod that made a provisional decision may be cut off or gone, so this one claims it.
    fn claim_shown(&self) -> Option<Claim> {
        let shown = self.unclaimed().filter(|shown| !shown.awaits_link)?;
        let replaces = self.entry.record.map_or(Time(0), |lapsed| lapsed.token.issued);
        let token = DecisionToken {
            serial: Serial { issuer: Serial::new_issuer(), number: 0 },
            issued: shown.issued.max(Time(replaces.0 + 1)),
            provisional: false,
            ..shown
        };
        let record = UnitRecord { period: self.report.period, ..UnitRecord::new(token) };
        let claim = Claim::new(self.report.unit, record, self.last_close(&record), replaces);
        Some(Claim { counts: true, root: self.root, ..claim })
    }

    /// An order and its refund may come at once. Both claim the refund's credit, so the first of them
    /// decides where both go.
    fn claim_refund(&self) -> Option<Claim> {
        self.claim_first(self.refund_key()?)
    }

    /// For an order under `revenue`.
    fn refund_key(&self) -> Option<UnitKey> {
        let is_order = self.report.metric.is_none() && self.report.value > 0.0;
        self.report.credit_keys(self.root)[1].filter(|_| is_order)
    }

    /// Of two pods that take one event at once, the first decides where it goes.
    fn claim_credit(&self) -> Option<Claim> {
        let by_provisional_id = self.report.order.filter(|_| self.provisional().is_some());
        let key = self.report.credit_keys(self.root)[0].or(by_provisional_id)?;
        self.claim_first(key)
    }

    /// Nothing, if the report has found its credit.
    fn claim_first(&self, key: UnitKey) -> Option<Claim> {
        let held =
            self.found.iter().find(|(_, found, it)| *found == key && self.has_passed(&it.token));
        let replaces =
            held.map_or(Time(0), |(.., from_before_reset)| from_before_reset.token.issued);
        self.note(key, replaces).filter(|_| self.credit.is_none())
    }

    fn claim_last_order(&self) -> Option<Claim> {
        let token = self.decision?.token;
        let is_order = token.evidence.reward == RewardKind::Revenue
            && self.report.metric.is_none()
            && self.report.value > 0.0;
        let older = Time(token.issued.0.saturating_sub(1));
        self.note(self.root.derive(KeyKind::LastOrder, 0), older).filter(|_| is_order)
    }

    /// A claim that stores the decision under `key`, if the report is going to count for it.
    fn note(&self, key: UnitKey, replaces: Time) -> Option<Claim> {
        let decision =
            self.decision.filter(|it| self.is_timely(it) && !self.has_passed(&it.token))?;
        let kind = self.report.metric.map_or(decision.token.evidence.reward, MetricId::kind);
        let is_silence =
            self.report.value == 0.0 && kind.silence_is_zero() && !self.report.is_sighting;
        let wait = if kind == RewardKind::Revenue { limits::REFUND_WINDOW } else { KEEP_CREDITS };
        let record =
            UnitRecord { closes: self.closes(&decision), ..UnitRecord::new(decision.token) };
        (!is_silence).then(|| Claim::new(key, record, self.last_close(&record) + wait, replaces))
    }

    fn settle(&mut self, claim: &Claim, winner: Option<UnitRecord>) {
        if claim.counts {
            self.decision = winner;
            self.credit = None;
        } else if Some(claim.unit) == self.refund_key() {
            self.decision = winner.filter(|it| self.is_timely(it)).or(self.decision);
        } else if claim.unit != self.root.derive(KeyKind::LastOrder, 0) {
            (self.decision, self.credit) = (winner, Some(claim.unit));
        }
    }

    fn finding(&self) -> Option<Finding> {
        let record = self.decision.or(self.provisional().map(UnitRecord::new))?;
        let is_timely = self.is_timely(&record);
        // No pod has claimed it: the report awaits a link, or is a refund with nothing to take back.
        if record.token.provisional && is_timely && !self.has_passed(&record.token) {
            return None;
        }
        let deadline = if is_timely { self.last_close(&record) } else { self.closes(&record) };
        let token = DecisionToken { deadline, owner: Some(self.root), ..record.token };
        Some(Finding { token, credit: self.credit })
    }

    /// A visit opens the window of the unit's earlier decisions too. It may be one that only a
    /// provisional id knows of so far. A pinned decision is no trial, and its id takes any report.
    fn closes(&self, record: &UnitRecord) -> Time {
        let last = window::last_close(record.token.issued, self.settings());
        let visits = self.found.iter().map(|(.., it)| it.closes);
        let latest = visits.chain(self.provisional().map(|shown| shown.deadline)).max();
        let is_pinned_id = record.token.cohort == Cohort::Pinned && self.report.shown.is_some();
        record.closes.max(if is_pinned_id { last } else { latest.unwrap_or_default().min(last) })
    }

    fn last_close(&self, record: &UnitRecord) -> Time {
        window::last_close(record.token.issued, self.settings()).max(record.closes)
    }

    fn is_timely(&self, record: &UnitRecord) -> bool {
        let grace = if self.report.is_refund() { limits::REFUND_WINDOW } else { Duration::ZERO };
        self.report.received <= self.closes(record) + grace
    }

    /// Whether a reset has come since.
    fn has_passed(&self, token: &DecisionToken) -> bool {
        let generation = self.experiment.as_ref().map(|it| it.generation);
        generation.is_some_and(|it| it.home_of(token.evidence.generation, token.issued).is_none())
    }

    fn settings(&self) -> &Settings {
        static DEFAULTS: LazyLock<Settings> = LazyLock::new(Settings::default);
        self.experiment.as_ref().map_or(&DEFAULTS, |it| it.settings())
    }
}
