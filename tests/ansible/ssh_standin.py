"""Stands in for ssh and sshd, and opens no socket: it runs the command on this machine.

With -tt the command leads a session on a terminal of its own, as under sshd. So it gets none of the client's signals,
and is hung up when the client dies.

Each command line is added to the file STANDIN_LOG.
Each file in the folder STANDIN_FAULTS strikes one session, for one step of a node's turn, or else for a state:

    late         it opens after `seconds`
    held         it opens when the test lets it go, even if its client has died, as a packet on its way would
    refused      it never opens
    dropped      it is hung up after `seconds`
    answer_lost  it runs to its end, and then the connection breaks
    noticed      nothing happens, but the test can see that it has begun
"""

import contextlib
import json
import os
import pty
import re
import signal
import sys
import time
from pathlib import Path

BROKEN = 255


def take_fault(command):
    """Returns the rule that strikes this session, and the file that says so."""
    staged = re.search(r"/[^\s'\"]+/call-[0-9a-f]+(?![\w.])", command)
    if staged and "cat >" not in command and os.path.exists(staged[0]):
        command += Path(staged[0]).read_text()
    for due in sorted(Path(os.environ["STANDIN_FAULTS"]).glob("*.due")):
        with contextlib.suppress(FileNotFoundError):
            rule = json.loads(due.read_text())
            in_a_turn = rf'"turn": {{.*"node": "{rule["node"]}".*"step": "{rule["step"]}"'
            if re.search(in_a_turn if rule["node"] else f'"state": "{rule["step"]}"', command):
                return rule, due.rename(due.with_suffix(".struck"))
    return {"fault": None}, None


def run_session(command, shows_output):
    pid, terminal = pty.fork()
    if pid == 0:
        # A held client ignores SIGHUP, and its session must not.
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        os.execv(command[0], command)
    with contextlib.suppress(OSError):
        while output := os.read(terminal, 65536):
            if shows_output:
                os.write(1, output)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def break_off(*_signal):
    os.write(2, b"client_loop: send disconnect: Broken pipe\n")
    os._exit(BROKEN)


def main():
    line = sys.argv[-1]
    command = ["/bin/sh", "-c", f"exec {line}" if line.startswith("/") else line]
    with open(os.environ["STANDIN_LOG"], "a") as log:
        print(line, file=log)
    rule, struck = take_fault(line)
    fault = rule["fault"]
    if fault == "late":
        time.sleep(rule["seconds"])
    if fault == "held":
        os.setsid()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        while struck.exists():
            time.sleep(0.05)
    if fault == "refused":
        break_off()
    if fault == "dropped":
        signal.signal(signal.SIGALRM, break_off)
        signal.setitimer(signal.ITIMER_REAL, rule["seconds"])
    if "-tt" not in sys.argv and fault in (None, "late", "noticed"):
        os.execv(command[0], command)
    status = run_session(command, shows_output=fault not in ("dropped", "answer_lost"))
    if fault in ("dropped", "answer_lost"):
        break_off()
    return status


sys.exit(0 if "-O" in sys.argv else main())
