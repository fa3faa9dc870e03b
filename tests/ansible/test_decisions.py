"""The controller's pure decisions, and the lists that must agree."""

import ast
import os
import re
import subprocess

import pytest
import yaml
from playing import ROLE

from harness import ROOT
from noderoll_controller import holder, hosts, launcher, settings, variables


def load(path):
    return yaml.safe_load((ROOT / path).read_text())


def test_the_roles_variables_are_declared_and_documented():
    defaults = load(f"roles/{ROLE}/defaults/main.yml")
    declared = load(f"roles/{ROLE}/meta/argument_specs.yml")["argument_specs"]["main"]["options"]
    assert list(defaults) == list(declared)
    for name, option in declared.items():
        assert option.get("default", defaults[name]) == defaults[name]
    manual = (ROOT / "docs/reference/role.md").read_text()
    assert [name for name in defaults if f"`{name.removeprefix(f'{ROLE}_')}`" not in manual] == []


def test_any_unknown_variable_with_the_roles_prefix_is_refused():
    prefix, declared = f"{ROLE}_", load(f"roles/{ROLE}/defaults/main.yml")
    own = re.findall(rf"\b{prefix}\w+", "".join(path.read_text() for path in (ROOT / "roles" / ROLE).glob("*/*.yml")))
    variables.check_names([*own, "rke2_version"], declared)
    for typed, advice in [
        ("delete_emptydir", f"Did you mean {prefix}delete_emptydir_data?"),
        ("metod", f"Did you mean {prefix}method?"),
        ("roll_id", f"Did you mean {prefix}id?"),
        ("enabled", "another prefix"),
    ]:
        with pytest.raises(settings.Refusal, match=re.escape(advice)):
            variables.check_names([prefix + typed], declared)


def test_the_collection_has_the_crates_version():
    assert f'\nversion = "{load("galaxy.yml")["version"]}"\n' in (ROOT / "Cargo.toml").read_text()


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
        {"carry": {"jobs": [{"options": {"gates": [{"token": "x"}]}}]}},
        {"carry": {"reboot_command": "ipmitool -P x"}},
        {"carry": {"stops": [{"reason": "what a task printed"}]}},
        {"nodes": ["node"] * 10_000},
    ],
)
def test_these_stay_off_the_command_line(arguments):
    assert launcher.fits_a_command_line({"kubeconfig": "/etc/rancher/rke2/rke2.yaml"}, "")
    assert not launcher.fits_a_command_line(arguments, "")


def test_a_group_that_lacks_the_hosts_is_another_clusters():
    groups = {"k8s_cluster": ["prod-1"], "masters": ["prod-1"], "staging": ["test-1"]}
    play = hosts.Play(groups, ["test-1"], ["test-1"], ["test-1"], "inventory")
    cluster = hosts.cluster_hosts(play, "", ["test-1"])
    assert hosts.possible_servers(play, cluster, "", "", {}) == {}


def test_the_plugins_use_no_private_attribute_of_another_ansible_object():
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
                # `poller` is a copy of the action plugin itself.
                assert ast.unparse(node.value) in ("self", "poller", "os", "atexit"), f"{path}:{node.lineno}"
