"""Finds the binary for a CPU on the controller, and builds it where none was shipped."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ansible import constants
from ansible.errors import AnsibleActionFail

ROOT = Path(__file__).resolve().parents[3]
# Each CPU as `uname -m` names it, with its number in an ELF header.
CPUS = {"x86_64": 62, "aarch64": 183}
# As in `make build`.
CARGO = ("cargo", "rustc", "--release", "--locked", "--bin", "noderoll")
BUILD_SECONDS = 3600
INSTALL_A_RELEASE = "Install the collection's release tarball, which holds a binary for each CPU."


def available() -> dict[str, Path]:
    """The binary for each CPU that has one now: shipped, else from `make build`, else built here earlier."""
    found = {}
    built = _build_folder()
    for cpu in CPUS:
        for path in (ROOT / "binaries" / f"noderoll-{cpu}", ROOT / "library" / "noderoll", built / cpu):
            if path.is_file() and _is_for(path, cpu):
                found[cpu] = path
                break
    return found


def checksum(path: Path) -> str:
    status = path.stat()
    name = f"binary-{status.st_dev}-{status.st_ino}-{status.st_ctime_ns}"
    return _once_a_run(name, lambda: hashlib.sha256(path.read_bytes()).hexdigest())


def verified_on(host: str) -> str:
    """What the host said of its copy when this run last verified that. Empty if it has not."""
    with suppress(FileNotFoundError):
        return _verified_file(host).read_text()
    return ""


def note_verified(host: str, description: str) -> None:
    """The text comes from the host, and goes into a command. A task that reads half of it takes a checksum."""
    if re.fullmatch(r"[\w:.+ -]+", description, re.ASCII) and description != verified_on(host):
        _verified_file(host).write_text(description)


def _verified_file(host: str) -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP, f"noderoll-verified-{hashlib.sha256(host.encode()).hexdigest()}")


def provide(platform: str, say: Callable[[str], None]) -> tuple[str, Path]:
    """The CPU and the binary for a host whose `uname -sm` printed `platform`."""
    system, _space, cpu = platform.partition(" ")
    if system != "Linux" or cpu not in CPUS:
        raise AnsibleActionFail(f"noderoll runs on Linux with {' or '.join(CPUS)} CPUs, and this host is {platform}.")
    return cpu, available().get(cpu) or _build_once(cpu, say)


def _is_for(path: Path, cpu: str) -> bool:
    with path.open("rb") as file:
        return int.from_bytes(file.read(20)[18:], "little") == CPUS[cpu]


def _build_folder() -> Path:
    """Named after the sources, so that an upgrade never runs an older build."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "noderoll", _once_a_run("sources", _digest_of_sources))


def _digest_of_sources() -> str:
    digest = hashlib.sha256()
    for pattern in ("Cargo.*", ".cargo/*", "library/*.yml", "src/**/*.rs", "crates/*/Cargo.toml", "crates/**/*.rs"):
        for source in sorted(ROOT.glob(pattern)):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _once_a_run(name: str, digest: Callable[[], str]) -> str:
    """Each task has a process of its own, so the digest is kept in the run's temporary folder."""
    kept = Path(constants.DEFAULT_LOCAL_TMP, f"noderoll-{name}")
    # A link comes into being whole, so a task that runs beside this one never reads half of it.
    if not kept.is_symlink():
        with suppress(FileExistsError):
            kept.symlink_to(digest())
    return os.readlink(kept)


def _build_once(cpu: str, say: Callable[[str], None]) -> Path:
    if not shutil.which("cargo"):
        raise AnsibleActionFail(
            f"This copy of noderoll has no binary for {cpu}, and cargo is not on the controller's PATH to build one. "
            f"{INSTALL_A_RELEASE} Or install Rust."
        )
    binary = _build_folder() / cpu
    binary.parent.mkdir(parents=True, exist_ok=True)
    # Each host has its own worker. One builds while the others wait.
    with binary.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            say(f"noderoll: no binary for {cpu} was shipped. Building {binary} once with cargo; this takes minutes.")
            _build(cpu, binary)
    return binary


def _build(cpu: str, binary: Path) -> None:
    triple = f"{cpu}-unknown-linux-gnu"
    with tempfile.TemporaryDirectory(dir=binary.parent) as scratch:
        target = os.path.abspath(os.environ.get("CARGO_TARGET_DIR") or scratch)
        try:
            subprocess.run(
                [*CARGO, "--target", triple, "--target-dir", target, "--", "-C", "relocation-model=static"],
                cwd=ROOT,
                env={**os.environ, "RUSTFLAGS": "-C target-feature=+crt-static"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=BUILD_SECONDS,
                check=True,
            )
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            ending = (error.stderr or b"").decode(errors="replace")[-1500:]
            raise AnsibleActionFail(
                f"cargo did not build noderoll for {triple}. {INSTALL_A_RELEASE}\n{ending}"
            ) from None
        os.replace(shutil.copy(Path(target, triple, "release", "noderoll"), scratch), binary)
