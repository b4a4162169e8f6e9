//! The file `manifest`: which files make up the last checkpoint. Replacing it puts the next in force.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use super::files::{self, Fingerprint};
use crate::bandit::Time;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// Grows with each checkpoint.
    pub number: u64,
    /// Seeds the checksums of the log that follows this checkpoint.
    pub log_seed: u32,
    /// The sled databases that hold the state, in order.
    pub databases: Vec<String>,
    /// The size of the records in those.
    pub state_bytes: u64,
    pub units: MapManifest,
    pub orders: MapManifest,
    /// Every file that a restart needs, but for the log and `progress`.
    pub files: BTreeMap<PathBuf, Fingerprint>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct MapManifest {
    /// Oldest first.
    pub tables: Vec<String>,
    /// When expired entries were last dropped from all tables.
    pub swept: Time,
}

impl Manifest {
    /// Fails unless every file that it names is exactly as it was written.
    pub fn load(folder: &Path) -> anyhow::Result<Manifest> {
        let text = fs::read_to_string(folder.join("manifest")).context("cannot read `manifest`")?;
        let (json, _) = text.split_once('\n').unwrap_or_default();
        ensure!(with_checksum(json) == text, "`manifest` has changed");
        let manifest: Manifest = serde_json::from_str(json)?;
        for (name, written) in &manifest.files {
            let found = Fingerprint::of(&folder.join(name));
            let name = name.display();
            let found = found.with_context(|| format!("cannot read `{name}`"))?;
            ensure!(found == *written, "`{name}` has changed");
        }
        Ok(manifest)
    }

    /// The files that it names must have been synced.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        // Their names must be safe before the manifest's is.
        files::sync(folder)?;
        files::replace(folder, "manifest", with_checksum(&serde_json::to_string(self)?).as_bytes())
    }
}

fn with_checksum(json: &str) -> String {
    format!("{json}\n{:08x}\n", crc32fast::hash(json.as_bytes()))
}
