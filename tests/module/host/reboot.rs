//! The reason `reboot_required`.

use super::*;

const REASON: &str = "reboot_required";

pub(super) fn host(os_release: &str) -> Host {
    let host = Host::new("rke2-agent", "usr/bin/rke2 agent");
    host.write("etc/os-release", os_release);
    host
}

#[test]
fn debian_and_suse_say_so_with_a_file() {
    let debian = host("ID=ubuntu\nID_LIKE=debian\n");
    debian.lacks(REASON);
    debian.write("boot/vmlinuz-6.1.0-40-amd64", "");
    debian.has(REASON, "The kernel vmlinuz-6.1.0-40-amd64 was installed after the host booted");
    debian.write("run/reboot-required", "");
    debian.has(REASON, "/run/reboot-required exists.");
    debian.write("run/reboot-required.pkgs", "libc6\ndbus\n");
    debian.has(REASON, "for libc6, dbus.");

    let suse = host("ID=\"sles\"\nID_LIKE=\"suse\"\n");
    suse.lacks(REASON);
    suse.write("run/reboot-needed", "kexec");
    suse.has(REASON, "/run/reboot-needed");

    host("ID=alpine\n").cannot_tell(REASON, "\"alpine\"");
}

#[test]
fn rhel_is_asked_only_on_demand_and_an_error_is_no_answer() {
    let host = host("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\n");
    host.cannot_tell(REASON, "`needs-restarting -r` could not be run");
    let required =
        r#"[ "$LC_ALL" = C ] && printf '  * kernel\n  * glibc\n\nReboot is required to use them.\n'; exit 1"#;
    host.program("path/needs-restarting", required);
    host.has(REASON, "`needs-restarting -r` asks for a reboot, for kernel, glibc.");

    host.program("path/dnf", r#"echo "$*" >> @/asked"#);
    host.inspect(&["config"]).succeeded().mentions("dnf is asked only if");
    host.lacks(REASON);
    assert_eq!(host.read("asked"), "needs-restarting -r\n");
    host.program("path/dnf", required);
    host.has(REASON, "kernel, glibc");
    host.program("path/dnf", "echo 'No such command: needs-restarting.' >&2; exit 1");
    host.cannot_tell(REASON, "No such command");
    host.program("path/dnf", "exec /bin/sleep 600");
    timed_out("whether a reboot is required", || host.module(json!({"state": "inspected", "only_if": REASON})));
}
