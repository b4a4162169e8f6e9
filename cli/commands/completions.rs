use clap::CommandFactory;
use clap_complete::Shell;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(banditctl completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Vec<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::Cli::command(), "banditctl", &mut script);
        script
    }
}
