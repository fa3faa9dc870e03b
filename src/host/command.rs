//! The user's own restart command. Its arguments may hold secrets, so only the program is ever named.

use std::path::PathBuf;

use tokio::process::Command;

use crate::failure::{Code, Outcome, invalid};
use crate::report::Call;
use crate::{program, text};

pub struct RestartCommand {
    program: PathBuf,
    arguments: Vec<String>,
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

    pub async fn run(&self, call: &Call) -> Outcome<()> {
        let name = self.program.display();
        call.waiting(Code::NotBack, format!("restarting: waiting for {name} to end"));
        let finished = program::run(Command::new(&self.program).args(&self.arguments))
            .await
            .map_err(|error| Code::NotBack.because(format!("restart_command {name} could not be run: {error}.")))?;
        if finished.status.success() {
            return Ok(());
        }
        let output = super::last_lines(finished.stdout.lines().chain(finished.stderr.lines()));
        let last = output.last().map(|line| format!(" It said: {}", text::sentence(line))).unwrap_or_default();
        call.set("journal", output);
        Err(Code::NotBack.because(format!("restart_command {name} failed with {}.{last}", finished.status)))
    }
}
