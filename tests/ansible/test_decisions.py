"""The controller's pure decisions, and the lists that must agree."""

import os
import re
import subprocess

import pytest
import yaml
from playing import ROLE

from harness import ROOT
from noderoll_controller import holder, launcher, lineup, schedule


def load(path):
    return yaml.safe_load((ROOT / path).read_text())


def test_the_roles_variables_are_declared_and_documented():
    defaults = load(f"roles/{ROLE}/defaults/main.yml")
    declared = load(f"roles/{ROLE}/meta/argument_specs.yml")["argument_specs"]["main"]["options"]
    assert list(defaults) == list(declared)
    for name, option in declared.items():
        assert option.get("default", defaults[name]) == defaults[name]
    manual = (ROOT / "docs/role.md").read_text()
    assert [name for name in defaults if f"`{name.removeprefix(f'{ROLE}_')}`" not in manual] == []


def test_only_a_near_miss_of_a_variable_is_refused():
    prefix, declared = f"{ROLE}_", load(f"roles/{ROLE}/defaults/main.yml")
    own = re.findall(rf"{prefix}\w+", "".join(path.read_text() for path in (ROOT / "roles" / ROLE).glob("*/*.yml")))
    lineup.check_spelling(prefix, [*own, f"{prefix}enabled", f"{prefix}wanted"], declared)
    for typed, meant in [("delete_emptydir", "delete_emptydir_data"), ("metod", "method"), ("gate", "gates")]:
        with pytest.raises(lineup.Refusal, match=f"Did you mean {prefix}{meant}\\?"):
            lineup.check_spelling(prefix, [prefix + typed], declared)


def test_the_collection_has_the_crates_version():
    assert f'\nversion = "{load("galaxy.yml")["version"]}"\n' in (ROOT / "Cargo.toml").read_text()


@pytest.mark.parametrize(
    ("text", "seconds"), [(600, 600), ("0", 0), ("90s", 90), ("1h 30m", 5400), ("5min", 300), ("2 hours", 7200)]
)
def test_durations(text, seconds):
    assert schedule.seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5", "5x", "m5"])
def test_other_text_is_no_duration(text):
    with pytest.raises(lineup.Refusal):
        schedule.seconds(text)


def test_a_holder_has_ended_only_when_its_process_is_provably_gone():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        name = holder.name(process.pid)
        assert not holder.has_ended(name)
    assert holder.has_ended(name)
    assert holder.has_ended(name.replace(f":{process.pid}/", f":{os.getpid()}/1")), "a reused pid"
    assert not holder.has_ended(name + "0"), "another boot, machine, container or user"
    assert not holder.has_ended("nightly job")


@pytest.mark.parametrize(
    "arguments",
    [
        {"api_key": "x"},
        {"password": "x"},
        {"proxy": "http://user:x@proxy"},
        {"kubeconfig": {"users": []}},
        {"kubeconfig": [{"users": []}]},
        {"kubeconfig": "users:\n- token: x"},
        {"restart_command": ["ipmitool", "-P", "x"]},
        {"nodes": ["node"] * 10_000},
    ],
)
def test_these_stay_off_the_command_line(arguments):
    assert launcher.fits_a_command_line({"kubeconfig": "/etc/rancher/rke2/rke2.yaml"}, "")
    assert not launcher.fits_a_command_line(arguments, "")


def test_a_group_that_lacks_the_hosts_is_another_clusters():
    groups = {"k8s_cluster": ["prod-1"], "masters": ["prod-1"], "staging": ["test-1"]}
    play = lineup.Play(groups, ["test-1"], ["test-1"], ["test-1"], "inventory")
    member = {"cluster_group": "", "servers_group": "", "agents_group": ""}
    cluster = lineup.cluster_hosts(play, {"test-1": member})
    assert lineup.spare_servers(play, cluster, member, {}) == []


def test_two_hosts_cannot_be_one_node():
    with pytest.raises(lineup.Refusal, match="a and b are both the node n"):
        lineup.check_hosts([{"host": host, "node": "n", "server": False} for host in "ab"], [])
