//! The registry, and the metrics of the process around the engine.

use std::fmt;

use prometheus_client::encoding::{prometheus_text, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::calls::Calls;
use super::engine_metrics::EngineMetrics;
use crate::engine::Engine;

pub struct Metrics {
    pub calls: Calls,
    pub connections: Connections,
    reloads: Counter,
    reload_failures: Counter,
    file_stale: Gauge,
    registry: Registry,
}

pub struct Connections {
    pub open: Gauge,
    pub refused: Counter,
    pub stalled: Counter,
    pub failed_handshakes: Counter,
}

impl Metrics {
    pub fn new(engine: Engine) -> Metrics {
        let mut registry = Registry::with_prefix("banditd");
        registry.register(
            "build",
            "The version",
            Info::new([("version", env!("CARGO_PKG_VERSION"))]),
        );
        registry.register_collector(Box::new(EngineMetrics(engine)));
        let calls = Calls::new(&mut registry);
        let connections = Connections::new(&mut registry);

        let (reloads, reload_failures) = (Counter::default(), Counter::default());
        let file_stale = Gauge::default();
        registry.register(
            "reloads",
            "Changes of the experiments file put in force",
            reloads.clone(),
        );
        let help = "Changes of the experiments file that were refused";
        registry.register("reload_failures", help, reload_failures.clone());
        let help = "1 while the experiments file on disk is not the one in force";
        registry.register("experiments_file_stale", help, file_stale.clone());
        Metrics { calls, connections, reloads, reload_failures, file_stale, registry }
    }

    pub fn record_reload(&self, succeeded: bool) {
        if succeeded { &self.reloads } else { &self.reload_failures }.inc();
        self.file_stale.set((!succeeded).into());
    }

    pub fn experiments_file_is_stale(&self) -> bool {
        self.file_stale.get() == 1
    }

    pub(super) fn render(&self, is_openmetrics: bool) -> Result<String, fmt::Error> {
        let mut page = String::new();
        let encode = if is_openmetrics { text::encode } else { prometheus_text::encode };
        encode(&mut page, &self.registry)?;
        Ok(page)
    }
}

impl Connections {
    fn new(registry: &mut Registry) -> Connections {
        let (open, dropped) = (Gauge::default(), Family::<_, Counter>::default());
        registry.register("connections", "Open connections of callers", open.clone());
        registry.register(
            "connections_dropped",
            "Connections that banditd closed",
            dropped.clone(),
        );
        let dropped_for = |reason| dropped.get_or_create_owned(&[("reason", reason)]);
        Connections {
            open,
            refused: dropped_for("limit"),
            stalled: dropped_for("stalled"),
            failed_handshakes: dropped_for("tls"),
        }
    }
}
