//! `snapshotted`, against programs that print what RKE2's and k3s's do.

use super::*;

const PROGRAM: &str = "opt/rke2/bin/rke2";
const SAVED: &str =
    r#"echo 'time="2030-01-01T00:00:00Z" level=info msg="Snapshot noderoll-one-1893456000.zip saved."' >&2"#;
const NAME: &str = "noderoll-one-1893456000.zip";
const REFUSED: &str = r#"echo 'level=fatal msg="Error: see server log for details: Internal error occurred: etcd-snapshot error ID 00042"' >&2; exit 1"#;

fn server() -> Host {
    let host = Host::new("rke2-server", &format!("{PROGRAM} server"));
    host.write(&format!("{RKE2_DATA}/server/db/etcd/member/snap/db"), "");
    host
}

fn snapshot(host: &Host) -> Module {
    host.module(json!({"state": "snapshotted"}))
}

fn log(host: &Host, message: &str) {
    host.write(
        "journal",
        &format!("one rke2[7]: level=error msg=\"{message}\"\none rke2[7]: level=info msg=\"Later\"\n"),
    );
}

#[test]
fn the_program_gets_the_servers_own_settings_and_names_the_snapshot() {
    let mut host = Host::new("k3s", "srv/start server -d @/data --https-listen-port 7443");
    host.write("data/server/db/etcd/member/snap/db", "");
    host.write("srv/k3s.yaml", "etcd-s3: true\nlog: /var/log/k3s.log");
    host.write("srv/k3s.env", "K3S_CONFIG_FILE=@/srv/k3s.yaml\nAWS_SECRET_ACCESS_KEY='from the unit'\n");
    host.set("EnvironmentFiles", "@/srv/k3s.env (ignore_errors=yes)");
    snapshot(&host).check_mode().run().code(2).says("k3s is not on PATH, nor in /usr/local/bin");

    let record = r#"echo "$* | $K3S_CONFIG_FILE | $AWS_SECRET_ACCESS_KEY" >> @/ran"#;
    host.program("usr/local/bin/k3s", &format!("{record}; {SAVED}; {SAVED}"));
    snapshot(&host).check_mode().run().succeeded().changed(true).has("snapshot", Value::Null).says("would take");
    snapshot(&host).run().succeeded().changed(true).has("snapshot", NAME).says(NAME).has("warnings", json!([]));
    let flags = "--name=noderoll --data-dir=@/data --etcd-server=https://127.0.0.1:7443 --log=";
    assert_eq!(
        host.read("ran"),
        host.rooted(&format!("etcd-snapshot save {flags} | @/srv/k3s.yaml | from the unit\n"))
    );

    host.program("usr/local/bin/k3s", SAVED);
    snapshot(&host).run().succeeded().has("snapshot", NAME).warns("upload to S3 is not confirmed");
}

#[test]
fn settings_on_the_servers_command_line_are_handed_on_and_its_keys_stay_off_ours() {
    let flags = "--etcd-s3 --etcd-s3-bucket backups --etcd-s3-secret-key=hunter --etcd-snapshot-dir /srv --token t0ken";
    let host = Host::new("k3s", &format!("usr/bin/k3s server -d @/data {flags}"));
    host.write("data/server/db/etcd/member/snap/db", "");
    host.program("usr/bin/k3s", &format!(r#"echo "$* | $AWS_SECRET_ACCESS_KEY" > @/ran; {SAVED}; {SAVED}"#));

    snapshot(&host).run().succeeded().has("warnings", json!([]));

    let expected = "--data-dir=@/data --etcd-s3=true --etcd-s3-bucket=backups --etcd-snapshot-dir=/srv | hunter";
    assert_eq!(host.read("ran"), host.rooted(&format!("etcd-snapshot save --name=noderoll {expected}\n")));
}

#[test]
fn where_fapolicyd_may_have_refused_the_program_the_message_has_the_rule() {
    let host = server();
    // The kernel refuses this with the error that fapolicyd gives.
    host.remove(PROGRAM);
    host.write(PROGRAM, "#!@/etc/os-release\n");
    fs::set_permissions(host.path(PROGRAM), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let without = snapshot(&host).run().code(10).says("Permission denied");
    assert!(!without.msg().contains("fapolicyd"));

    host.write("etc/fapolicyd/rules.d/90-deny.rules", "");

    snapshot(&host).run().code(10).says(&host.rooted(&format!("`allow perm=any all : path=@/{PROGRAM}`")));
}

#[test]
fn no_snapshot_is_a_failure_with_its_cause_whatever_the_exit_code() {
    let host = server();
    let fails = |script: &str| {
        host.program(PROGRAM, script);
        let outcome = snapshot(&host).run().code(10).changed(false).says("took no snapshot");
        outcome.has("snapshot", Value::Null)
    };
    fails("true").says("named no snapshot");
    log(&host, "Failed to take etcd snapshot: no space left on device");
    fails("true").says("no space left on device");
    log(&host, "etcd-snapshot error ID 00042: failed to get etcd-snapshot-dir");
    fails(REFUSED).says("failed to get etcd-snapshot-dir").mentions("Later");
    fails(&format!("{SAVED}; echo 'signal: killed' >&2; exit 1")).says("signal: killed");

    let older_release = r#"echo 'level=info msg="Saving etcd snapshot to @/snapshots/noderoll-one-1"' >&2"#;
    fails(older_release);
    host.write("snapshots/noderoll-one-1.zip", "data");
    snapshot(&host).run().succeeded().has("snapshot", "noderoll-one-1.zip");

    host.program(PROGRAM, "exec /bin/sleep 600");
    timed_out("to save a snapshot", || snapshot(&host)).code(10);
}

#[test]
fn a_scheduled_snapshot_is_waited_for() {
    let host = server();
    log(&host, "etcd-snapshot error ID 00042: snapshot save already in progress");
    host.program(PROGRAM, &format!("if [ -e @/over ]; then {SAVED}; else {REFUSED}; fi"));
    let mut running = snapshot(&host).spawn();
    running.wait_for_progress("finish another snapshot");
    host.write("over", "");
    running.finish().succeeded().has("snapshot", NAME);
}

#[test]
fn no_secret_of_the_server_reaches_the_output() {
    let mut host = server();
    host.write("etc/rancher/rke2/config.yaml", "etcd-s3-secret-key: hunter-1\netcd-s3-proxy: http://me:hunter-2@proxy");
    host.write(&format!("{RKE2_DATA}/server/token"), "K10ab::server:hunter-3\n");
    host.set("Environment", "AWS_SESSION_TOKEN=hunter-4");
    log(&host, "bad key hunter-1");
    host.program(PROGRAM, "echo denied hunter-1 hunter-2 hunter-3 hunter-4 hunter-5 >&2; exit 1");
    let outcome = snapshot(&host).env("AWS_SECRET_ACCESS_KEY", "hunter-5").spawn().finish();
    outcome.code(10).says("denied").mentions("bad key").never_mentions("hunter");
}

#[test]
fn a_host_without_a_running_member_is_refused_in_check_mode_too() {
    let refuses = |host: &Host, code, words| {
        snapshot(host).run().code(code).changed(false).says(words);
        snapshot(host).check_mode().run().code(code).changed(false).says(words);
    };
    refuses(&Host::new("k3s", "usr/bin/k3s agent"), 2, "it is an agent");
    refuses(&Host::new("k3s", "usr/bin/k3s server"), 2, "no etcd member");
    refuses(&Host::new("kubelet", "usr/bin/kubelet"), 2, "etcdctl snapshot save");
    let mut host = server();
    host.remove(PROGRAM);
    refuses(&host, 2, "rke2 is missing");
    host.set("ActiveState", "failed");
    refuses(&host, 10, "rke2-server is failed");
    host.write("etc/rancher/rke2/config.yaml", "disable-etcd: true");
    refuses(&host, 2, "no etcd member");
}
