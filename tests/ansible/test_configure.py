"""The playbook `configure`, and the difference that it shows."""

import pytest

from harness.disk import CRASH
from noderoll_controller import difference
from noderoll_controller.settings import Refusal


def config(site, node, name="config.yaml"):
    return site.home(node) / "root/etc/rancher/rke2" / name


def configure(site, template, *flags, drop_in="", **settings):
    site.write("config.j2", template)
    return site.job(
        "configure", *flags, given={"configure_template": "config.j2", "configure_drop_in": drop_in}, **settings
    )


@pytest.mark.parametrize(
    "secret",
    [
        "token: {}",
        "agent-token: |\n  {}",
        "etcd-s3-secret-key: '{}'",
        "etcd-s3-access-key: {}",
        "datastore-endpoint: 'mysql://me:{}@tcp(db)/'",
        "etcd-s3-proxy: http://me:{}@proxy",
        "kube-apiserver-arg+: [oidc-client-secret={}]",
        '{{"token": "{}"}}',
    ],
)
def test_a_secret_is_seen_to_change_and_is_not_shown(secret):
    shown = "\n".join(difference.lines(secret.format("hunter2").encode(), secret.format("hunter3")))
    assert "hunter" not in shown
    assert "(secret 1)" in shown
    assert "(secret 2)" in shown


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        (b"a: 1\ntoken: x\n", "token: x\na: 2\n", ["-a: 1", "+a: 2", " token: (secret 1)"]),
        (b"", "a: 1", ["+a: 1"]),
        (b"\xef\xbb\xbfa: 1\r\n", "# Why.\na: 1\n", ["Only comments or the layout change."]),
        (b"token: [hunter2", "a: 1", ["The present file is invalid YAML, at line 1."]),
    ],
)
def test_the_difference_is_one_of_settings(old, new, lines):
    assert difference.lines(old, new) == lines


@pytest.mark.parametrize(
    ("new", "words"),
    [("a: 1\ntoken: [hunter2", "invalid YAML, at line 2"), ("- a", "no mapping"), ("# a", "gives nothing")],
)
def test_a_template_that_gives_no_settings_is_refused(new, words):
    with pytest.raises(Refusal, match=words) as refused:
        difference.lines(b"a: 1", new)
    assert "hunter2" not in str(refused.value)


def test_only_the_nodes_whose_file_would_change_are_restarted_and_each_gets_it_in_its_turn(site):
    site = site(servers=1, agents=2)
    template = "{% if 'agent' in inventory_hostname %}token: hunter2\nnode-label: [a=b]\n{% endif %}"
    # Another file that has changed is no reason for this playbook.
    site.write(config(site, "server-1", "registries.yaml"), "mirrors: {}")
    last_is_untouched = site.tasks("look.yml", {"raw": f"test ! -s {config(site, 'agent-2')}"})

    rehearsal = configure(site, template, "--check", "--diff", "-v").succeeded()
    assert rehearsal.output.count("+- a=b") == 2
    assert config(site, "agent-1").read_text() == ""
    site.assert_untouched()

    run = configure(site, template, "--diff", "-v", before_drain_tasks=last_is_untouched).succeeded()

    assert run.outcomes() == {"server-1": "unneeded", "agent-1": "restarted", "agent-2": "restarted"}
    assert config(site, "agent-2").read_text() == "token: hunter2\nnode-label: [a=b]\n"
    assert "hunter2" not in rehearsal.output + run.output
    # The file is right on this one, but its service has not read it.
    config(site, "agent-2").write_text(config(site, "agent-2").read_text())
    rerun = configure(site, template).succeeded()
    assert site.restarted() == ["agent-1", "agent-2", "agent-2"]
    compared = rerun.output.split("Find out what would change]")[1].split("TASK")[0]
    assert "skipping: [agent-1]" in compared, "its digest shows that it is right"


@pytest.mark.parametrize("release", ["oldest", pytest.param("current", marks=pytest.mark.quick), "newest"])
def test_a_drop_in_that_stops_the_service_costs_one_node_and_is_removed_again(site, release):
    site = site(servers=1, agents=2)
    site.use_ansible(release)

    run = configure(site, f"{CRASH}: true\n", "--limit=workers", drop_in="50-bad").failed("has crashed 3 times")

    assert run.outcomes() == {"agent-1": "FAILED at restart (code 13), rolled back", "agent-2": "not started"}
    assert site.restarted() == ["agent-1", "agent-1"]
    assert list(config(site, "agent-1", "config.yaml.d").iterdir()) == []
    assert "stays cordoned" not in run.output
    assert "agent-1 was rolled back" in site.module(state="status")["last_failure"]["msg"]
    site.assert_nothing_left()


def test_a_file_that_the_service_could_not_start_with_is_put_back_with_no_restart(site):
    site = site(servers=1)

    run = configure(site, "token-file: /nowhere\n").failed("might not return")

    assert run.outcomes() == {"server-1": "FAILED at restart (code 15), rolled back"}
    assert (config(site, "server-1").read_text(), site.restarted()) == ("", [])
    site.assert_nothing_left()


def test_a_bad_template_or_name_is_refused_before_anything_changes(site):
    site = site(servers=1, agents=1)
    site.job("configure").failed("Name the template")
    configure(site, "a: {{ 1 if 'server' in inventory_hostname else nobody }}").failed("nobody", "no node was touched")
    configure(site, "a: [").failed("invalid YAML", "no node was touched")
    configure(site, "a: 1", drop_in="../x").failed("without a folder")
    given = {"configure_template": "config.j2"}
    site.job("configure", given=given | {"configure_dropin": "50"}).failed("Did you mean configure_drop_in?")
    site.job("configure", given=given | {"window": "Mon"}).failed("Did you mean rke2_rolling_restart_window?")
    assert config(site, "server-1").read_text() == ""
    site.assert_untouched()


@pytest.mark.parametrize("release", ["oldest", "current", "newest"])
def test_a_typo_in_the_template_is_named_and_its_secrets_are_not(site, release):
    site = site(servers=1)
    site.use_ansible(release)
    site.environment["ANSIBLE_DISPLAY_ARGS_TO_STDOUT"] = "true"

    typo = configure(site, "token: hunter2\na: {{ b }\n", "-v", report_file="report.json").failed("unexpected '}'")
    invalid = configure(site, "token: hunter2\na: [", "-v").failed("invalid YAML")
    unknown = configure(site, "token: hunter2\na: {{ nobody }}", "-v").failed("'nobody' is undefined")

    assert "hunter2" not in typo.output + invalid.output + unknown.output + (site.folder / "report.json").read_text()


def test_a_file_that_was_there_already_is_not_called_rolled_back(site):
    site = site(servers=1)
    config(site, "server-1").write_text("a: 1\n")

    run = configure(site, "a: 1\n", verify_tasks=site.tasks("verify.yml", {"fail": {}})).failed("no older ones")

    assert run.outcomes() == {"server-1": "FAILED in 'fail' (verify_tasks), rollback FAILED too"}
    assert (site.restarted(), site.call("monitor.report")["cordoned"]) == (["server-1"], ["server-1"])


def test_a_resumed_turn_goes_back_to_the_file_from_before_the_first_run(site):
    site = site(servers=1)
    verify = {"verify_tasks": site.tasks("verify.yml", {"fail": {}})}
    # This leaves the node claimed, with the first new file in place.
    spoil = site.tasks("undo.yml", {"raw": f"echo 'a: 1' > {config(site, 'server-1')}"}, {"fail": {}})
    configure(site, "a: 1\n", rollback_tasks=spoil, **verify).failed("rollback FAILED too")

    configure(site, "a: 2\n", **verify).failed("Rolled back: server-1")

    assert config(site, "server-1").read_text() == ""
    site.assert_nothing_left()
