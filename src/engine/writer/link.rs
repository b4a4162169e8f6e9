//! The writer's connection to Valkey, and whether there is an outage.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::fleet::{Dialer, Valkey};
use crate::record::Revision;

pub struct Link {
    pub dialer: Dialer,
    pub pod_name: String,
    valkey: Option<Valkey>,
    /// Dialling a frozen server takes a while, and reports must not wait for it.
    dialling: Option<JoinHandle<anyhow::Result<Valkey>>>,
    /// The cause, from the first failure until the next complete sync.
    pub outage: Option<String>,
    pub back_at: Option<Instant>,
    /// The number of our last parcel that Valkey has.
    pub sent: u64,
    pub has_shared_keyring: bool,
    /// Revisions that this pod has seen and Valkey has lost.
    pub lost_edits: Vec<Revision>,
    /// Events given up on: too old for Valkey to judge, or past the outbox's limit.
    pub dropped: u64,
    pub synced: Instant,
    pub sync_at: Instant,
    pub heartbeat_at: Instant,
}

impl Link {
    pub fn new(dialer: Dialer, pod_name: String) -> Link {
        let now = Instant::now();
        Link {
            dialer,
            pod_name,
            valkey: None,
            dialling: None,
            outage: None,
            back_at: None,
            sent: 0,
            has_shared_keyring: false,
            lost_edits: Vec::new(),
            dropped: 0,
            synced: now,
            sync_at: now,
            heartbeat_at: now,
        }
    }

    pub fn valkey(&mut self) -> anyhow::Result<&mut Valkey> {
        self.valkey.as_mut().context("not connected")
    }

    pub fn dial_now(&mut self) -> anyhow::Result<()> {
        self.valkey = Some(self.dialer.dial()?);
        Ok(())
    }

    /// Dials in the background. Returns how that went, once it is known.
    pub fn redial(&mut self) -> Option<anyhow::Result<()>> {
        if self.dialling.is_none() {
            let dialer = self.dialer.clone();
            self.dialling =
                thread::Builder::new().name("dial".into()).spawn(move || dialer.dial()).ok();
        }
        let dialled = self.dialling.take_if(|dialling| dialling.is_finished())?.join().ok()?;
        Some(dialled.map(|valkey| self.valkey = Some(valkey)))
    }

    /// Drops the connection: a reply that came late would answer the wrong call.
    pub fn fail(&mut self, error: &anyhow::Error) {
        let error = format!("{error:#}");
        if self.outage.is_none() {
            tracing::warn!(
                valkey = self.dialer.address(),
                error,
                "Valkey cannot be used; reports are queued on disk"
            );
        }
        (self.valkey, self.outage) = (None, Some(error));
    }

    pub fn succeed(&mut self) {
        self.synced = Instant::now();
        if self.outage.take().is_some() {
            tracing::info!(valkey = self.dialer.address(), "Valkey is back");
            self.back_at = Some(self.synced);
        }
    }

    pub fn is_back_within(&self, span: Duration) -> bool {
        self.back_at.is_some_and(|back| back.elapsed() < span)
    }
}
