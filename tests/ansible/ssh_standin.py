"""Stands in for ssh and sshd, and opens no socket: it runs the command on this machine.

With -tt the command leads a session on a terminal of its own, as under sshd. So it gets none of the client's signals,
and is hung up when the client dies.
"""

import contextlib
import os
import pty
import signal
import sys

if "-O" in sys.argv:
    sys.exit()
if "shutdown" in sys.argv[-1]:
    sys.exit("The test has no reboot_command, and would reboot this machine.")
command = ["/bin/sh", "-c", f"exec {sys.argv[-1]}" if sys.argv[-1].startswith("/") else sys.argv[-1]]
if "-tt" not in sys.argv:
    os.execv(command[0], command)
pid, terminal = pty.fork()
if pid == 0:
    # A test run under nohup inherits an ignored SIGHUP.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    os.execv(command[0], command)
with contextlib.suppress(OSError):
    while output := os.read(terminal, 65536):
        sys.stdout.buffer.write(output)
sys.stdout.flush()
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
