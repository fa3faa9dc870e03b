//! What the module reads and runs on a host. Most of these tests need only a folder that stands for one.

mod certificates;
mod config;
mod fitness;
mod identity;
mod openrc;
mod reboot;
mod simulated;
mod snapshot;
mod updates;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use tempfile::TempDir;

use crate::common::*;

const RKE2_DATA: &str = "var/lib/rancher/rke2";

/// A host's root folder, with one unit.
struct Host {
    root: TempDir,
    unit: String,
    properties: BTreeMap<&'static str, String>,
}

impl Host {
    /// `command` is the unit's. Its first word is a path under the root, where a stand-in is put.
    fn new(unit: &str, command: &str) -> Self {
        let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut host = Self { root, unit: unit.into(), properties: BTreeMap::new() };
        host.program("path/systemctl", r#"cat "$NODEROLL_SYSROOT/unit""#);
        host.program("path/journalctl", r#"cat "$NODEROLL_SYSROOT/journal""#);
        symlink("/bin/cat", host.path("path/cat")).unwrap();
        host.write("journal", "");
        host.write("etc/os-release", "ID=debian\n");
        let program = command.split(' ').next().unwrap();
        host.program(program, "exit 1");
        let line = format!("{}/{}", host.root.path().display(), host.rooted(command));
        host.set("ExecStart", &format!("{{ path={} ; argv[]={line} ; pid=7 }}", host.path(program).display()));
        host.set("Id", &format!("{unit}.service"));
        host.set("LoadState", "loaded");
        host.set("Type", "notify");
        host.start();
        host
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    /// `@/` stands for the root.
    fn rooted(&self, text: &str) -> String {
        text.replace("@/", &format!("{}/", self.root.path().display()))
    }

    fn write(&self, path: &str, content: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), self.rooted(content)).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    fn remove(&self, path: &str) {
        fs::remove_file(self.path(path)).unwrap();
    }

    fn program(&self, path: &str, script: &str) {
        self.write(&format!("{path}.sh"), script);
        if !self.path(path).exists() {
            symlink(repository("tests/module/host/standin"), self.path(path)).unwrap();
        }
    }

    fn set(&mut self, property: &'static str, value: &str) {
        self.properties.insert(property, self.rooted(value));
        let shown: String = self.properties.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
        self.write("unit", &shown);
    }

    /// The process starts, writes what `during` does, and reports that it is ready.
    fn start_with(&mut self, during: impl FnOnce(&Self)) {
        let started = self.stamp("ExecMainStartTimestampMonotonic");
        self.set_clock_at_start(started);
        during(self);
        self.stamp("ActiveEnterTimestampMonotonic");
        self.set("ActiveState", "active");
    }

    fn start(&mut self) {
        self.start_with(|_| ());
    }

    fn set_clock_at_start(&mut self, shown: Timestamp) {
        self.set("ExecMainStartTimestamp", &shown.strftime("%a %F %T UTC").to_string());
    }

    fn stamp(&mut self, property: &'static str) -> Timestamp {
        self.wait_for_file_clock();
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `now` is valid for the call.
        assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) }, 0);
        let shown = Timestamp::now();
        self.set(property, &(now.tv_sec * 1_000_000 + now.tv_nsec / 1000).to_string());
        self.wait_for_file_clock();
        shown
    }

    /// Files are stamped by a clock that moves in steps of some milliseconds.
    fn wait_for_file_clock(&self) {
        let now = Timestamp::now();
        wait_until("the file system's clock", || {
            self.write("tick", "x");
            let status = self.path("tick").metadata().unwrap();
            Timestamp::new(status.ctime(), status.ctime_nsec() as i32).unwrap() > now
        });
    }

    /// Only the host's own programs are on its PATH.
    fn module(&self, args: Value) -> Module {
        let module = Module::new(merged(json!({"service": self.unit}), args));
        module.env("NODEROLL_SYSROOT", self.root.path()).env("PATH", self.path("path"))
    }

    fn inspect(&self, only_if: &[&str]) -> Outcome {
        self.module(json!({"state": "inspected", "only_if": only_if})).run().changed(false)
    }

    #[track_caller]
    fn has(&self, reason: &str, words: &str) {
        let outcome = self.inspect(&[reason]).succeeded().says(words);
        assert!(items(&outcome["reasons"]).contains(&reason.into()), "{outcome}");
        assert!(text(&outcome["reason_details"][reason]).contains(words), "{outcome}");
    }

    #[track_caller]
    fn lacks(&self, reason: &str) {
        let outcome = self.inspect(&[reason]).succeeded();
        assert!(!items(&outcome["reasons"]).contains(&reason.into()), "{outcome}");
    }

    /// That fails a call which asks for the reason, and is only noted by one which does not.
    #[track_caller]
    fn cannot_tell(&self, reason: &str, words: &str) {
        self.inspect(&[reason]).code(2).says("cannot tell").says(words);
        let outcome = self.inspect(&[]).succeeded().has("warnings", json!([]));
        assert!(outcome["reasons_unknown"][reason].is_string(), "{outcome}");
    }
}
