"""The controller's pure decisions, and the lists that must agree."""

import ast
import os
import re
import subprocess
from contextlib import nullcontext

import pytest
import yaml
from playing import ROLE

from harness import ROOT
from noderoll_controller import holder, hosts, launcher, plan, settings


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
    settings.check_spelling([*own, f"{prefix}enabled", f"{prefix}wanted"], declared)
    for typed, meant in [("delete_emptydir", "delete_emptydir_data"), ("metod", "method"), ("gate", "gates")]:
        with pytest.raises(settings.Refusal, match=f"Did you mean {prefix}{meant}\\?"):
            settings.check_spelling([prefix + typed], declared)


def test_the_collection_has_the_crates_version():
    assert f'\nversion = "{load("galaxy.yml")["version"]}"\n' in (ROOT / "Cargo.toml").read_text()


@pytest.mark.parametrize(
    ("text", "seconds"), [(600, 600), ("0", 0), ("90s", 90), ("1h 30m", 5400), ("5min", 300), ("2 hours", 7200)]
)
def test_durations(text, seconds):
    assert settings.seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5", "5x", "m5"])
def test_other_text_is_no_duration(text):
    with pytest.raises(settings.Refusal):
        settings.seconds(text)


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
    play = hosts.Play(groups, ["test-1"], ["test-1"], ["test-1"], "inventory")
    cluster = hosts.cluster_hosts(play, "", ["test-1"])
    assert hosts.possible_servers(play, cluster, "", "", {}) == []


def test_two_hosts_cannot_be_one_node():
    with pytest.raises(settings.Refusal, match="a and b are both the node n"):
        hosts.check_distinct([hosts.Host(name, node="n") for name in "ab"])


@pytest.mark.parametrize(
    ("now", "later", "refused"), [("AS", "", False), ("S", "SA", False), ("A", "S", True), ("S", "AS", True)]
)
def test_serial_may_not_bring_a_server_after_an_agent(now, later, refused):
    known = [hosts.Host(f"host-{index}", server=kind == "S") for index, kind in enumerate(now + later)]
    with pytest.raises(settings.Refusal, match="would go before") if refused else nullcontext():
        hosts.check_serial_order(known[: len(now)], known[len(now) :])


@pytest.mark.parametrize(
    ("code", "about", "this_round", "stops"),
    [
        (12, "b", "ab", False),
        (12, "a", "ab", True),
        (15, "b", "ab", False),
        (15, "a", "ab", True),
        (15, "a", "b", False),
    ],
)
def test_a_plan_call_speaks_only_for_the_nodes_that_have_its_options(code, about, this_round, stops):
    def result(code):
        entries = [
            {"name": node, "blockers": [{"name": "pod"}] if (code, node) == (12, about) else []} for node in "ab"
        ]
        claims = [{"node": about, "owed": ["reboot"]}]
        return {"rc": code, "msg": "No.", "plan": entries, "batches": [], "claims": claims}

    merged = plan.merge([{"nodes": ["a"]}, {"nodes": ["b"]}], [result(code), result(0)], set(this_round))
    assert merged.problem == ("No." if stops else "")


def test_the_plugins_use_no_private_attribute_of_another_ansible_object():
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_"):
                # `poller` is a copy of the action plugin itself.
                assert ast.unparse(node.value) in ("self", "poller"), f"{path}:{node.lineno}"
