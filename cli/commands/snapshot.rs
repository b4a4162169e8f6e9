//! `export` and `import`.

use std::io::{self, Read};
use std::{fs, path::PathBuf};

use anyhow::{Context, anyhow, ensure};
use banditd::proto::{ExportRequest, ImportRequest, ImportResponse};
use banditd::record::snapshot;
use banditd::words::{plural, some_of};
use bytes::Bytes;
use tonic::Code;

use crate::confirm::Consent;
use crate::output::{Screen, View, totals};
use crate::remote::{AdminClient, Remote};

const CHUNK_BYTES: usize = 1 << 20;

/// Write a snapshot to standard output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl export > snapshot.json")]
pub struct Export {
    /// The experiments to take [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[arg(long, default_value = "json")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Everything, for import
    Json,
    /// Each arm's totals, for a spreadsheet
    Csv,
}

/// Restore a snapshot, whole or not at all
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl import snapshot.json --replace --yes")]
pub struct Import {
    /// What export wrote; - is standard input
    file: PathBuf,
    /// Overwrite experiments of the same name
    #[arg(long)]
    replace: bool,
}

impl Export {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Vec<u8>> {
        let mut client = remote.admin_for_snapshots().await?;
        let mut pieces = client.export(ExportRequest { names: self.names }).await?.into_inner();
        let mut json = Vec::new();
        while let Some(piece) = pieces.message().await? {
            json.extend_from_slice(&piece.chunk);
        }
        match self.format {
            Format::Json => Ok(json),
            Format::Csv => totals::csv(&snapshot::decode(&json)?),
        }
    }
}

impl Import {
    pub async fn run(self, remote: &Remote, consent: Consent) -> anyhow::Result<ImportResponse> {
        let json = Bytes::from(self.read().with_context(|| self.file.display().to_string())?);
        let mut client = remote.admin_for_snapshots().await?;
        // Only a snapshot that does overwrite something needs consent.
        match send(&mut client, &json, self.replace && consent.yes).await {
            Err(status) if status.code() == Code::AlreadyExists => {
                ensure!(self.replace, "{}; --replace overwrites it", status.message());
                consent.ask(&format!("overwrite evidence: {}", status.message()))?;
                Ok(send(&mut client, &json, true).await?)
            }
            Err(status) if status.code() == Code::InvalidArgument => {
                Err(anyhow!("{}: {}", self.file.display(), status.message()))
            }
            answer => Ok(answer?),
        }
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        if self.file.as_os_str() != "-" {
            return fs::read(&self.file);
        }
        let mut json = Vec::new();
        io::stdin().read_to_end(&mut json)?;
        Ok(json)
    }
}

async fn send(
    client: &mut AdminClient,
    json: &Bytes,
    replace: bool,
) -> tonic::Result<ImportResponse> {
    let piece = |chunk| ImportRequest { chunk: json.slice_ref(chunk), replace };
    let pieces: Vec<_> = json.chunks(CHUNK_BYTES).map(piece).collect();
    Ok(client.import(tokio_stream::iter(pieces)).await?.into_inner())
}

impl View for ImportResponse {
    fn text(&self, screen: Screen) -> String {
        let counted = plural(self.names.len() as u64, "experiment");
        let listed = if self.names.is_empty() {
            String::new()
        } else {
            format!(": {}", some_of(&self.names))
        };
        screen.wrap(&format!("Imported {counted}{listed}."))
    }
}
