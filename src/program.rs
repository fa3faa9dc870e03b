//! Runs another program: no shell, no terminal, bounded output, and ended with its caller.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, setsid};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

const USUAL_OUTPUT: usize = 1 << 20;
/// A daemon that the program started may keep the pipes open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(100);

const LAST_WORDS: Duration = Duration::from_millis(500);

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    /// `stdout` may lack its beginning.
    pub is_cut: bool,
}

/// Ends the program and its children if the caller stops waiting for it.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::TERM);
            std::thread::sleep(LAST_WORDS);
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

pub async fn run(command: &mut Command) -> io::Result<Finished> {
    run_keeping(USUAL_OUTPUT, command).await
}

/// Keeps at least the last `bytes` of each output.
pub async fn run_keeping(bytes: usize, command: &mut Command) -> io::Result<Finished> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // SAFETY: setsid is one system call, which is safe between fork and exec.
    // In a session of its own, a program that prompts on /dev/tty fails instead of hanging.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    let mut child = command.spawn()?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    let (out, err) = (child.stdout.take(), child.stderr.take());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let read = futures::future::join(keep_tail(out, &mut stdout, bytes), keep_tail(err, &mut stderr, bytes));
    let exit = async {
        let _ = child.wait().await;
        tokio::time::sleep(LAST_OUTPUT).await;
    };
    tokio::select! { _ = read => {}, () = exit => {} }
    let status = child.wait().await?;
    group.0 = None;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok(Finished { status, stdout: text(&stdout), stderr: text(&stderr), is_cut: stdout.len() >= bytes })
}

pub async fn run_within(limit: Duration, command: &mut Command) -> io::Result<Finished> {
    let late = |_| io::Error::other(format!("it did not finish in {} s", limit.as_secs()));
    tokio::time::timeout(limit, run(command)).await.map_err(late)?
}

async fn keep_tail(pipe: Option<impl AsyncRead + Unpin>, tail: &mut Vec<u8>, bytes: usize) {
    let Some(mut pipe) = pipe else { return };
    while pipe.read_buf(tail).await.is_ok_and(|read| read > 0) {
        if tail.len() > 2 * bytes {
            tail.drain(..tail.len() - bytes);
        }
    }
}
