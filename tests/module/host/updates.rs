//! The updates that `inspected` lists for the playbook `patch`. The lab tries the real package managers.

use super::reboot::host;
use super::*;

const APT: &str = r"Reading package lists...
Inst libc6 [2.36-9] (2.36-10 Debian:12/stable [amd64]) []
Inst linux-image-6.1.0-41 (6.1.158-1 Debian:12/stable [amd64])
Inst libssl3:i386 [3.0.1] (3.0.2 Debian:12/stable [i386])
Conf libc6 (2.36-10 Debian:12/stable [amd64])";
const ZYPPER: &str = r#"<stream><update-status version="0.6"><update-list>
<update kind="package" name="glibc" edition="2"><summary>A name="x"</summary></update><update name="sudo" kind="package"/>
</update-list></update-status></stream>"#;

fn ask(host: &Host, manager: &str) -> Module {
    host.module(json!({"state": "inspected", "carry": {"updates": {"manager": manager, "left_alone": ["rke2"]}}}))
}

#[test]
fn each_package_manager_refreshes_its_lists_and_names_what_it_would_upgrade() {
    for (os, manager, program, listing, refresh, packages) in [
        ("ID=debian", "apt", "apt-get", APT, "update", json!(["libc6", "libssl3:i386"])),
        ("ID=rhel", "dnf", "dnf", "sudo\n\nkernel\nrke2-agent\nsudo\n", "--refresh", json!(["kernel", "sudo"])),
        ("ID=sles", "zypper", "zypper", ZYPPER, "refresh", json!(["glibc", "sudo"])),
    ] {
        let host = host(os);
        host.write("listing", listing);
        host.program(&format!("path/{program}"), r#"echo "$*" >> @/asked; /bin/cat @/listing"#);

        assert_eq!(ask(&host, "auto").run().succeeded()["updates"], json!({"manager": manager, "packages": packages}));
        assert!(host.read("asked").lines().next().unwrap().contains(refresh), "{manager}");
    }
}

#[test]
fn apt_lists_only_what_it_would_upgrade_with_the_packages_that_are_left_alone_held() {
    let host = host("ID=debian");
    let sudo = "Inst sudo [1] (2 stable [all])";
    let own = "Remv rke2-agent [1:1.0~rc+1] [rke2-tools:amd64 ]\nInst rke2-tools:arm64 [1] (2 stable [arm64]) []";
    host.write("unheld", &format!("{own}\nInst rke2-new (2 stable [all]) []\nInst addon [1] (2 stable [all])\n{sudo}"));
    host.write("held", sudo);
    host.program(
        "path/apt-get",
        r#"echo "$*" > @/asked; case "$*" in *=*) /bin/cat @/held ;; *) /bin/cat @/unheld; esac"#,
    );

    assert_eq!(ask(&host, "apt").run().succeeded()["updates"]["packages"], json!(["sudo"]));
    assert_eq!(host.read("asked").trim(), "--simulate dist-upgrade rke2-agent=1:1.0~rc+1 rke2-tools:arm64=1");
}

#[test]
fn a_package_manager_that_cannot_answer_is_not_one_with_no_updates() {
    let host = host("ID=alpine");
    ask(&host, "auto").run().code(2).mentions("ansible_package_use").mentions("alpine");
    ask(&host, "pacman").run().code(2).mentions("not apt, dnf or zypper");
    ask(&host, "zypper").run().code(2).mentions("zypper could not be run");

    host.program(
        "path/dnf",
        "echo 'Curl error for https://me:hunter2@mirror/hunter3/repo?token=hunter4 today' >&2; exit 1",
    );
    ask(&host, "dnf5").run().code(2).mentions("https://mirror/******** today");
    host.program("path/dnf", "/usr/bin/yes sudo | /usr/bin/head -c 20000000");
    ask(&host, "dnf").run().code(2).mentions("printed more than can be read");
    host.program("path/dnf", "exec /bin/sleep 600");
    timed_out("looking for updates", || ask(&host, "dnf"));
}

#[test]
fn apt_is_tried_again_and_its_warning_of_a_lost_repository_is_an_error() {
    let host = host("ID=debian");
    host.program("path/apt-get", "[ -e @/tried ] || { : > @/tried; echo 'E: Could not get lock' >&2; exit 100; }");
    assert_eq!(ask(&host, "auto").run().succeeded()["updates"]["packages"], json!([]));

    host.program("path/apt-get", "echo 'W: Failed to fetch http://mirror/InRelease' >&2");
    ask(&host, "auto").run().code(2).mentions("Failed to fetch http://mirror/");
}
