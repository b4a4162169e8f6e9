//! From a data folder to a writer that is ready to serve.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, bail, ensure};

use super::{Disk, Link, TIDY_EVERY, Writer};
use crate::bandit::{Source, Time};
use crate::engine::inbox::Mail;
use crate::engine::state::{Catalog, Member, State};
use crate::engine::{Config, Shared};
use crate::fleet::Dialer;
use crate::record::Change;
use crate::store::{self, Contents, Store};

impl Writer {
    pub(in crate::engine) fn start(
        shared: Arc<Shared>,
        mut config: Config,
        store: Store,
        contents: Contents,
        dialer: Option<Dialer>,
        mail: Mail,
    ) -> anyhow::Result<Writer> {
        let now = shared.clock.now();
        let mut catalog = Catalog::default();
        catalog.set_file(std::mem::take(&mut config.file), now);
        let mut state = State::replay(catalog, contents, now)
            .with_context(|| store::damaged(&config.data_dir))?;
        let enlisted = enlist(&mut state, &config, now)?;
        let mut writer = Writer {
            shared,
            mail,
            state,
            disk: Disk::new(store),
            link: dialer.zip(config.fleet).map(|(dialer, fleet)| Link::new(dialer, fleet.pod_name)),
            collected: Vec::new(),
            unsettled: Vec::new(),
            file_changed: true,
            collect_at: None,
            tidied: Instant::now(),
            tidy_every: TIDY_EVERY[0],
            started: now,
            data_dir: config.data_dir,
        };
        if enlisted {
            writer.checkpoint()?;
        }
        if !writer.shared.secrets.adopt(&writer.state.keyring) {
            tracing::warn!(
                "the secret has changed: earlier decision ids are refused, and units are decided anew"
            );
        }
        // The pods that it waited for before its restart may still be on their way.
        if let Ok((link, member)) = writer.fleet()
            && !member.deferred.is_empty()
        {
            link.back_at = Some(Instant::now());
        }
        writer.store_keyring();
        writer.join_at_start()?;
        writer.settle_edits();
        writer.flush()?;
        writer.publish();
        Ok(writer)
    }

    pub(super) fn store_keyring(&mut self) {
        let keyring = self.shared.secrets.keyring();
        if keyring != self.state.keyring {
            self.record(Change::Keyring(keyring));
        }
    }
}

/// Makes sure that a lone pod's evidence and a fleet's never mix. True if the pod is new to a fleet.
fn enlist(state: &mut State, config: &Config, now: Time) -> anyhow::Result<bool> {
    let folder = config.data_dir.display();
    match (&state.member, &config.fleet) {
        (None, None) => {}
        (Some(_), None) => bail!(
            "the data folder {folder} belongs to a pod of a fleet; pass --valkey, or name another \
             with --data-dir"
        ),
        (Some(member), Some(fleet)) => ensure!(
            member.prefix == fleet.prefix,
            "the data folder {folder} belongs to the fleet with the prefix {:?}; pass that to \
             --valkey-prefix, or name another folder with --data-dir",
            member.prefix
        ),
        (None, Some(fleet)) => {
            let is_blank = state.catalog.all().all(|active| {
                let experiment = &active.experiment;
                experiment.source == Source::File
                    && experiment.history.is_empty()
                    && active.evidence().arms.is_empty()
            });
            ensure!(
                is_blank,
                "the data folder {folder} holds experiments from its time alone, which the fleet \
                 does not have. Start without --valkey and run `banditctl export`; then join with an \
                 empty --data-dir and run `banditctl import`"
            );
            let member = Some(Member::new(&fleet.prefix));
            *state = State { catalog: state.catalog.emptied(now), member, ..State::default() };
            return Ok(true);
        }
    }
    Ok(false)
}
