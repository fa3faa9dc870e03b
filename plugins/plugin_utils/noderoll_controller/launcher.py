"""The shell script that verifies the target's copy of the binary and runs it, all in one round trip.

The script is one line without backslashes or exclamation marks, so that any login shell passes it on unharmed.
It reports through lines that open with a random token, which nothing else on the host can print.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from shlex import quote

from .text import Data

# These may hold credentials. A command line shows in `ps`, in sudo's log and at -vvv.
SECRET_OPTIONS = ("api_key", "password", "host", "proxy", "proxy_headers", "restart_command")
LONGEST_COMMAND = 32_000
BOOT_ID = "/proc/sys/kernel/random/boot_id"


@dataclass(frozen=True)
class Launcher:
    """The scripts of one call."""

    cache_dir: str | None
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    def verify(self, checksums: Mapping[str, str], upload: str | None, verified: str) -> str:
        """Reports `ready` with the binary's path, or ends with `unsafe` or `absent`. Installs `upload` first.

        A checksum takes a tenth of a second, so it is left out while the file is as an earlier call has `verified` it.
        """
        by_cpu = " ".join(f'"Linux {cpu}") sum={checksum};;' for cpu, checksum in checksums.items())
        steps = [
            self._locate(),
            "platform=$(uname -sm)",
            f"case $platform in {by_cpu} *) sum=none;; esac",
            'binary="$dir/noderoll-$sum"',
            'mkdir -p -m 700 "$dir"',
            f'case $(stat -c %u:%a "$dir") in "$(id -u)":*700) ;; *) {self._say("unsafe", "$dir")}; exit;; esac',
        ]
        if upload:
            steps += [
                'find "$dir" -type f "(" -name "noderoll-*" -o -name "call-*" ")" -mtime +30 -delete',
                f'cp {quote(upload)} "$binary.$$" && chmod 700 "$binary.$$" && mv -f "$binary.$$" "$binary"',
                'rm -f "$binary.$$"',
            ]
        # Any write changes the file's ctime, and a crash that could lose its content changes the boot ID.
        steps += [f'{{ read -r boot <{BOOT_ID} && file=$(stat -c "$sum $boot %d %i %s %z" "$binary"); }} 2>/dev/null']
        unchanged = f'[ "$file" = {quote(verified or "never")} ]'
        intact = f'[ -x "$binary" ] && {{ {unchanged} || [ "$(sha256sum <"$binary")" = "$sum  -" ]; }}'
        steps += [f"{intact} || {{ {self._say('absent', '$platform')}; exit; }}"]
        steps += [self._say("verified", "$file"), self._say("ready", "$binary")]
        return "; ".join(steps)

    def run(self, arguments: Data, environment: str, own_files: list[str]) -> str:
        """Follows `verify`. Each option in `own_files` gets a file in the cache folder, for this call only."""
        template = "{" + "".join(f'"{option}":"%s",' for option in own_files) + "%s"
        paths = " ".join(map(self._file, own_files))
        steps = [
            # A shell runs a trap only when its command has ended, so the module has cleaned up by then.
            f"trap {quote(f'rm -f {paths}')} EXIT",
            'trap "exit 1" INT HUP TERM PIPE',
            # printf is built into the shell, so the arguments reach neither a process list nor a disk.
            f'printf {quote(template)} {paths} {quote(json.dumps(arguments)[1:])} | {environment} "$binary" /dev/stdin',
            "status=$?",
            "echo",
            self._say("exit", "$status"),
        ]
        if "diagnostics_file" in own_files:
            steps.append(f"cat {self._file('diagnostics_file')} 2>/dev/null")
        # The traps need a subshell. Over ssh the outer shell leads the session, and only its death hangs up the module.
        return f"( {'; '.join(steps)} ); true"

    def last_progress(self, given_path: str | None) -> str:
        """Reports `progress` with the last line of the call's progress file."""
        path = _expand_home(given_path) if given_path else self._file("progress_file")
        return f"{self._locate()}; {self._say('progress', f'$(tail -n 1 -- {path} 2>/dev/null)')}"

    def reports(self, output: str) -> dict[str, tuple[str, str]]:
        """For each word that a script reported, its value and the output that followed."""
        parts = re.split(rf"{self.token} (\w+) ([^\r\n]*)", output)[1:]
        return dict(zip(parts[::3], zip(parts[1::3], parts[2::3])))

    def without_reports(self, output: str) -> str:
        return re.sub(rf"{self.token} [^\r\n]*", "", output)

    def _locate(self) -> str:
        if self.cache_dir:
            return f"dir={_expand_home(self.cache_dir)}"
        # Under become, HOME may be missing or still be the login user's, who could swap the folder.
        return 'dir="$HOME/.noderoll"; [ -O "$HOME" ] && [ -w "$HOME" ] || dir=/var/tmp/noderoll-$(id -u)'

    def _file(self, option: str) -> str:
        return f'"$dir/call-{self.token}.{option}"'

    def _say(self, word: str, value: str) -> str:
        return f'printf "%s %s %s" {self.token} {word} "{value}"; echo'


def fits_a_command_line(arguments: Data, environment: str) -> bool:
    """Whether a call holds nothing secret, nothing that a login shell would mangle, and not too much."""
    text = json.dumps(arguments)
    kubeconfig = json.dumps(arguments.get("kubeconfig") or "")
    return not (
        environment
        or any(arguments.get(option) for option in SECRET_OPTIONS)
        # Those of a gate, wherever it stands, the role's command, and a task's error.
        or re.search(r'(token|url|reboot_command|reason)": "[^"]', text, re.IGNORECASE)
        or not re.fullmatch(r'"[\w./~-]*"', kubeconfig)
        or re.search(r"[\\!]", text)
        or len(text) > LONGEST_COMMAND
    )


def _expand_home(path: str) -> str:
    return '"$HOME"' + quote(path[1:]) if path.startswith("~/") else quote(path)
