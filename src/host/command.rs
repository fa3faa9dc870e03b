//! The user's own restart command. Its arguments may hold secrets, so only the program is ever named.

use std::path::PathBuf;

use noderoll_core::text;
use tokio::process::Command;

use crate::failure::{Code, Failure, Outcome, invalid};
use crate::program;
use crate::progress::Progress;

pub struct RestartCommand {
    program: PathBuf,
    arguments: Vec<String>,
}

pub struct CommandFailure {
    pub failure: Failure,
    /// The last lines that it printed.
    pub output: Vec<String>,
}

impl RestartCommand {
    /// Finds the program now, so that a slip shows before the node is drained.
    pub fn find(name: &str, arguments: &[String]) -> Outcome<Self> {
        let program =
            which::which(name).map_err(|_| match name.split_once(|at: char| at.is_whitespace() || at == '=') {
                Some((variable, _)) if name[variable.len()..].starts_with('=') => invalid(format!(
                    "restart_command runs without a shell, so set {} with the task's environment.",
                    text::clip(variable, 200)
                )),
                Some((first, _)) => invalid(format!(
                    "restart_command runs without a shell, so give it as a list of words: [{first}, ...]."
                )),
                None => {
                    invalid(format!("restart_command: \"{}\" is not a program on this host.", text::clip(name, 200)))
                }
            })?;
        Ok(Self { program, arguments: arguments.into() })
    }

    pub async fn run(&self, progress: &Progress) -> Result<(), CommandFailure> {
        let name = self.program.display();
        progress.waiting(Code::NotBack, format!("restarting: waiting for {name} to end"));
        let failed = |message: String, output| CommandFailure { failure: Code::NotBack.because(message), output };
        let finished = program::run(Command::new(&self.program).args(&self.arguments))
            .await
            .map_err(|error| failed(format!("restart_command {name} could not be run: {error}."), Vec::new()))?;
        if finished.status.success() {
            return Ok(());
        }
        let output = super::last_lines(finished.stdout.lines().chain(finished.stderr.lines()));
        let last = output.last().map(|line| format!(" It said: {}", text::sentence(line))).unwrap_or_default();
        Err(failed(format!("restart_command {name} failed with {}.{last}", finished.status), output))
    }
}
