use banditd::bandit::Time;
use banditd::proto::{HistoryRequest, HistoryResponse};
use banditd::words::moment;

use crate::output::table::Table;
use crate::output::{Screen, View, plain};
use crate::remote::Remote;

/// Show who changed what, and when
#[derive(clap::Args)]
#[command(after_help = "Example:\n  banditctl history checkout-button")]
pub struct History {
    /// The experiment, which may have been deleted [default: the latest changes of all]
    name: Option<String>,
}

#[derive(serde::Serialize)]
#[serde(transparent)]
pub struct Changes {
    answer: HistoryResponse,
    #[serde(skip)]
    is_of_all: bool,
}

impl History {
    pub async fn run(self, remote: &Remote) -> anyhow::Result<Changes> {
        let is_of_all = self.name.is_none();
        let answer = remote.admin().await?.history(HistoryRequest { name: self.name }).await?;
        Ok(Changes { answer: answer.into_inner(), is_of_all })
    }
}

impl View for Changes {
    fn text(&self, _: Screen) -> String {
        if self.answer.changes.is_empty() {
            return "No change has been recorded.\n".into();
        }
        let experiment = self.is_of_all.then_some("<EXPERIMENT");
        let headings = ["<TIME (UTC)", "<BY"].into_iter().chain(experiment).chain(["<CHANGE"]);
        let mut table = Table::new(&headings.collect::<Vec<_>>());
        for change in &self.answer.changes {
            let time = moment(Time(change.time_ms));
            let experiment = self.is_of_all.then_some(&change.experiment);
            let cells = [&time, &change.by].into_iter().chain(experiment).chain([&change.change]);
            table.row(cells.map(|cell| plain(cell)).collect());
        }
        table.to_string()
    }
}
