//! `export` and `import`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::iter;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use banditd::proto::{ExportRequest, ImportRequest, ImportResponse};
use banditd::words::{plural, some_of};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tonic::Code;

use crate::confirm::Consent;
use crate::output::{self, Screen, View, totals};
use crate::remote::{AdminClient, Remote};

const CHUNK_BYTES: u64 = 1 << 20;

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
    pub async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let request = ExportRequest { names: self.names };
        match self.format {
            Format::Json => download(remote, request, output::write).await,
            Format::Csv => {
                let mut json = tempfile::spooled_tempfile(CHUNK_BYTES as usize);
                download(remote, request, |chunk| Ok(json.write_all(chunk)?)).await?;
                output::write(&totals::csv(json)?)
            }
        }
    }
}

async fn download(
    remote: &Remote,
    request: ExportRequest,
    mut take: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut pieces = remote.admin_for_snapshots().await?.export(request).await?.into_inner();
    // A bar would be drawn through a snapshot that goes to the same terminal.
    let bar = match io::IsTerminal::is_terminal(&io::stdout()) {
        true => ProgressBar::hidden(),
        false => progress(ProgressBar::no_length(), "{spinner} {bytes} exported"),
    };
    while let Some(piece) = pieces.message().await? {
        take(&piece.chunk)?;
        bar.inc(piece.chunk.len() as u64);
    }
    Ok(())
}

impl Import {
    pub async fn run(self, remote: &Remote, consent: Consent) -> anyhow::Result<ImportResponse> {
        let json = self.open().with_context(|| self.file.display().to_string())?;
        let mut client = remote.admin_for_snapshots().await?;
        // Only a snapshot that does overwrite something needs consent.
        match upload(&mut client, &json, self.replace && consent.yes).await? {
            Err(status) if status.code() == Code::AlreadyExists => {
                ensure!(self.replace, "{}; --replace overwrites it", status.message());
                consent.ask(&format!("overwrite evidence: {}", status.message()))?;
                Ok(upload(&mut client, &json, true).await??)
            }
            Err(status) if status.code() == Code::InvalidArgument => {
                Err(anyhow!("{}: {}", self.file.display(), status.message()))
            }
            answer => Ok(answer?),
        }
    }

    /// The snapshot may have to be sent twice, so one that comes through a pipe is copied to a file.
    fn open(&self) -> io::Result<File> {
        let is_stdin = self.file.as_os_str() == "-";
        if !is_stdin && self.file.is_file() {
            return File::open(&self.file);
        }
        let mut copy = tempfile::tempfile()?;
        match is_stdin {
            true => io::copy(&mut io::stdin(), &mut copy)?,
            false => io::copy(&mut File::open(&self.file)?, &mut copy)?,
        };
        Ok(copy)
    }
}

async fn upload(
    client: &mut AdminClient,
    mut json: &File,
    replace: bool,
) -> io::Result<tonic::Result<ImportResponse>> {
    json.rewind()?;
    let bar =
        progress(ProgressBar::new(json.metadata()?.len()), "{wide_bar} {bytes} of {total_bytes}");
    let mut json = bar.wrap_read(json.try_clone()?);
    // If the file cannot be read to its end, banditd refuses the part that it got.
    let pieces = iter::from_fn(move || {
        let mut chunk = Vec::new();
        (&mut json).take(CHUNK_BYTES).read_to_end(&mut chunk).ok().filter(|bytes| *bytes > 0)?;
        Some(ImportRequest { chunk: chunk.into(), replace })
    });
    let answer = client.import(tokio_stream::iter(pieces)).await;
    bar.finish_and_clear();
    Ok(answer.map(tonic::Response::into_inner))
}

/// It shows only if standard error is a terminal.
fn progress(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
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
