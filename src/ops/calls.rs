//! Counts calls, their errors and a sample of their latency.

use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Registry, Unit};
use tonic::Code;

use crate::proto::{ADMIN_PATH, BANDIT_PATH};

/// Timing every call would add two readings of the clock and a lock to a few microseconds.
const TIMED_ONE_IN: u64 = 32;
const BUCKET_SECONDS: [f64; 12] =
    [5e-6, 1e-5, 2.5e-5, 1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01, 0.025, 0.1, 1.0, 10.0];

/// The methods of `BanditService`, and those of `AdminService` as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    Choose,
    ChooseTopK,
    Report,
    ChooseBatch,
    ReportBatch,
    Seen,
    Lookup,
    Admin,
}

const METHODS: [Method; 8] = [
    Method::Choose,
    Method::ChooseTopK,
    Method::Report,
    Method::ChooseBatch,
    Method::ReportBatch,
    Method::Seen,
    Method::Lookup,
    Method::Admin,
];

impl Method {
    /// The method at `/SERVICE/METHOD`.
    pub fn at(path: &str) -> Option<Method> {
        match path.strip_prefix(BANDIT_PATH) {
            Some("Choose") => Some(Method::Choose),
            Some("ChooseTopK") => Some(Method::ChooseTopK),
            Some("Report") => Some(Method::Report),
            Some("ChooseBatch") => Some(Method::ChooseBatch),
            Some("ReportBatch") => Some(Method::ReportBatch),
            Some("Seen") => Some(Method::Seen),
            Some("Lookup") => Some(Method::Lookup),
            _ => path.starts_with(ADMIN_PATH).then_some(Method::Admin),
        }
    }
}

type Labels = Vec<(&'static str, String)>;

pub struct Calls {
    /// In the order of [`METHODS`], so that a call looks nothing up.
    series: [(Counter, Histogram); METHODS.len()],
    errors: Family<Labels, Counter>,
}

impl Calls {
    pub(super) fn new(registry: &mut Registry) -> Calls {
        let calls = Family::<Labels, Counter>::default();
        let errors = Family::default();
        let latency =
            Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(BUCKET_SECONDS));
        let series = METHODS.map(|method| {
            let labels = vec![("method", format!("{method:?}"))];
            (calls.get_or_create_owned(&labels), latency.get_or_create_owned(&labels))
        });
        registry.register("calls", "Calls begun", calls);
        registry.register("errors", "Failed calls and failed items of batches", errors.clone());
        let help =
            format!("Time from a call's start to its answer, for one call in {TIMED_ONE_IN}");
        registry.register_with_unit("call_duration", help, Unit::Seconds, latency);
        Calls { series, errors }
    }

    pub fn begin(&self, method: Method) -> Call<'_> {
        let earlier = self.series[method as usize].0.inc();
        Call { calls: self, method, began: earlier.is_multiple_of(TIMED_ONE_IN).then(Instant::now) }
    }

    pub fn count_error(&self, method: Method, code: Code) {
        let labels = vec![("method", format!("{method:?}")), ("code", format!("{code:?}"))];
        self.errors.get_or_create(&labels).inc();
    }
}

pub struct Call<'a> {
    calls: &'a Calls,
    method: Method,
    began: Option<Instant>,
}

impl Call<'_> {
    pub fn end(self, code: Code) {
        if code != Code::Ok {
            self.calls.count_error(self.method, code);
        }
        if let Some(began) = self.began {
            self.calls.series[self.method as usize].1.observe(began.elapsed().as_secs_f64());
        }
    }
}
