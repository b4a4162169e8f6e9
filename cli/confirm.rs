//! What destroys data asks first.

use std::io::{self, IsTerminal, Write};

use anyhow::ensure;

use crate::failure::Usage;

#[derive(Clone, Copy, clap::Args)]
pub struct Consent {
    /// Destroy data without asking; needed without a terminal
    #[arg(short, long, global = true)]
    pub yes: bool,
}

impl Consent {
    /// Fails unless the operator agrees. `effect` follows "This would".
    pub fn ask(self, effect: &str) -> anyhow::Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(
            io::stdin().is_terminal(),
            Usage(format!("this would {effect}; add --yes to go on"))
        );
        write!(io::stderr(), "This would {effect}. Go on? [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was changed");
        Ok(())
    }
}
