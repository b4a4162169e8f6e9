//! A temporary sidecar with made-up traffic.
//!
//! Its clock starts some days ago and races to the present, so that there is a past to look at.
//! From then on it runs fast enough to watch an experiment learn.

mod visitors;

use std::sync::Arc;
use std::time::Duration;

use banditd::api::{Api, Tokens};
use banditd::bandit::Edit;
use banditd::engine::{self, Clock, Engine, Running};
use banditd::experiments_file;
use banditd::net::{self, Address};
use banditd::ops::Metrics;
use banditd::proto::bandit_service_client::BanditServiceClient;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use tempfile::TempDir;
use tonic::transport::{Channel, Endpoint};

use visitors::AUDIENCES;

pub const NOTICE: &str =
    "The visitors are made up, and ten minutes pass each second. Change anything you like.";

const PAST_DAYS: u32 = 9;
const TICK: Duration = Duration::from_millis(250);
const SECONDS_PER_TICK: u32 = 150;
/// The name in the history.
const BY: &str = "demo";

pub struct Demo {
    /// For `banditctl --addr`.
    pub address: String,
    pub channel: Channel,
    engine: Engine,
    running: Running,
    server: net::Server,
    clock: Clock,
    _folder: TempDir,
}

impl Demo {
    pub async fn start() -> anyhow::Result<Demo> {
        let (folder, clock) = (TempDir::with_prefix("banditd-demo-")?, Clock::default());
        clock.jump(-86_400 * i64::from(PAST_DAYS));
        let (engine, running) = Engine::start(engine::Config {
            event_log: None,
            data_dir: folder.path().join("data"),
            secret_file: None,
            fleet: None,
            file: Default::default(),
            clock: clock.clone(),
        })?;
        let address = Address::Unix(folder.path().join("banditd.sock"));
        let (addresses, address) = (vec![address.clone()], address.to_string());
        let tokens = arc_swap::ArcSwap::from_pointee(Tokens::read(None, None)?).into();
        let config = net::Config { addresses, tokens, tls: None };
        let metrics = Arc::new(Metrics::new(engine.clone()));
        let api = Api::new(engine.clone(), metrics.clone());
        let server = net::Server::start(config, api, metrics).await?;
        let channel = Endpoint::from_shared(address.clone())?.connect_lazy();
        Ok(Demo { address, channel, engine, running, server, clock, _folder: folder })
    }

    /// Brings the clock to the present.
    pub async fn play_the_past(&self) -> anyhow::Result<()> {
        let definitions = experiments_file::parse(include_str!("experiments.toml"))?;
        let mut rng = SmallRng::seed_from_u64(1);
        for days_ago in (0..=PAST_DAYS).rev() {
            for audience in AUDIENCES.iter().filter(|it| it.days_old == days_ago) {
                let name = audience.experiment;
                self.engine.create(name, definitions[name].clone(), BY).await?;
            }
            if let Some((name, edit)) = edit_made(days_ago) {
                self.engine.edit(name, edit, BY).await?;
            }
            for _ in 0..if days_ago > 0 { 24 } else { 0 } {
                self.play(3600, days_ago, &mut rng).await?;
            }
        }
        Ok(())
    }

    /// Returns only on an error.
    pub async fn play_on(&self) -> anyhow::Result<()> {
        let mut rng = SmallRng::seed_from_u64(2);
        loop {
            self.play(SECONDS_PER_TICK, 0, &mut rng).await?;
            tokio::time::sleep(TICK).await;
        }
    }

    /// Removes its folder too.
    pub async fn stop(self) {
        tokio::time::timeout(TICK, self.server.drain()).await.ok();
        self.running.stop();
    }

    async fn play(&self, seconds: u32, days_ago: u32, rng: &mut SmallRng) -> anyhow::Result<()> {
        let mut client = BanditServiceClient::new(self.channel.clone());
        for audience in AUDIENCES.iter().filter(|it| it.days_old >= days_ago) {
            audience.visit(f64::from(seconds) / 3600.0, &mut client, rng).await?;
        }
        // Once this is answered the decisions have been counted, so none slips into the next hour.
        self.engine.status().await?;
        self.clock.jump(seconds.into());
        Ok(())
    }
}

/// What the experiments' owner did that day.
fn edit_made(days_ago: u32) -> Option<(&'static str, Edit)> {
    let new_arm = Edit::AddArms { arms: vec!["pink".into()], payload: Some("#db2777".into()) };
    match days_ago {
        4 => Some(("checkout-button", new_arm)),
        1 => Some(("onboarding-tour", Edit::Pin("three-steps".into()))),
        _ => None,
    }
}
