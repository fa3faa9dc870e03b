"""Both ways to install the collection, outside the checkout, on the oldest and the newest ansible-core."""

import json
import os
import platform
import shutil
import subprocess
import tarfile
import tomllib
from pathlib import Path

import pytest
import yaml
from playing import DEADLINE
from releases import mirror, publish

from harness import ROOT

NEW = "v1.34.3+rke2r1"
# The tests have no privileges, so this stands in for sudo: it notes the call, and runs the command as it is.
SUDO = '#!/bin/sh\necho "$*" >> "$0.log"\nwhile [ "$1" != -u ]; do shift; done\nshift 2\nexec "$@"\n'


def run(*command, **options):
    return subprocess.run(command, check=True, timeout=DEADLINE, stdout=subprocess.PIPE, text=True, **options).stdout


def install_tarball(site):
    binary = shutil.copy(ROOT / "library/noderoll", site.folder / f"noderoll-{platform.machine()}")
    path = f"{site.programs}:{os.environ['PATH']}"
    run(ROOT / "scripts/dist-pack", site.folder, binary, env=site.environment | {"PATH": path})
    [tarball] = site.folder.glob("noderoll-k8s-*.tar.gz")
    site.start("ansible-galaxy", "collection", "install", tarball).succeeded()
    site.environment["PATH"] = "/usr/bin:/bin"


def install_from_git(site):
    repository = site.folder / "repository"
    files = run("git", "ls-files", cwd=ROOT).splitlines()
    for name in files:
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name, follow_symlinks=False)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false")
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=Snapshot"]):
        run(*git, *command, cwd=repository)
    site.start("ansible-galaxy", "collection", "install", f"git+file://{repository}").succeeded()

    # With a copy of the checkout's build and the checkout's file times, cargo has minutes less to do.
    installed = site.folder / ".ansible/collections/ansible_collections/noderoll/k8s"
    assert os.access(installed / ".cargo/configure-openssl", os.X_OK), "the copied build below would hide its absence"
    for name in files:
        if (installed / name).exists():
            shutil.copystat(ROOT / name, installed / name)
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    for part in ("release", f"{platform.machine()}-unknown-linux-gnu/release"):
        shutil.copytree(target / part, site.folder / "target" / part)
    site.environment["CARGO_TARGET_DIR"] = str(site.folder / "target")


def pack(folder, repository):
    environment = os.environ | {"NODEROLL_REPOSITORY": repository, "PATH": f"{ROOT}/.tools/venv/bin:{os.defpath}"}
    command = [ROOT / "scripts/dist-pack", folder, ROOT / "LICENSE"]
    return subprocess.run(command, env=environment, timeout=DEADLINE, capture_output=True, text=True)


@pytest.mark.parametrize("repository", ["", "https://git.example.test:8443/ops/node_roll"])
def test_the_tarball_has_the_crates_version_and_only_the_address_that_it_was_given(tmp_path, repository):
    assert pack(tmp_path, repository).returncode == 0

    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    with tarfile.open(tmp_path / f"noderoll-k8s-{version}.tar.gz") as tarball:
        manifest = json.load(tarball.extractfile("MANIFEST.json"))["collection_info"]
    addresses = {key: manifest[key] for key in ("repository", "documentation", "homepage", "issues") if manifest[key]}
    assert addresses == ({"repository": repository} if repository else {})
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    assert f"noderoll-k8s-{version}.tar.gz" in (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    "repository", ["https://me:hunter2@git.example.test/a", "git@git.example.test:a", 'https://example.test/?hunter2"']
)
def test_an_address_that_may_hold_a_secret_is_refused_and_not_repeated(tmp_path, repository):
    refused = pack(tmp_path, repository)

    assert (refused.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "NODEROLL_REPOSITORY" in refused.stderr
    assert repository not in refused.stdout + refused.stderr


@pytest.mark.parametrize(("release", "install"), [("oldest", install_from_git), ("newest", install_tarball)])
def test_the_installed_collection_rolls_a_cluster(site, release, install):
    site = site(servers=1, agents=1, version="v1.34.2+rke2r1")
    site.use_ansible(release)
    del site.environment["ANSIBLE_ROLES_PATH"]
    install(site)

    documented = yaml.safe_load((ROOT / "library/noderoll.yml").read_text())
    output = site.start("ansible-doc", "--json", "noderoll.k8s.noderoll").succeeded().output
    shown = json.loads(output[output.index("{") :])["noderoll.k8s.noderoll"]
    assert shown["doc"]["options"] == documented["DOCUMENTATION"]["options"]
    assert (shown["examples"], shown["return"]) == (documented["EXAMPLES"], documented["RETURN"])

    rolled = site.roll(playbook="noderoll.k8s.rke2_rolling_restart").succeeded()
    assert rolled.outcomes() == {"server-1": "restarted", "agent-1": "restarted"}
    assert site.restarted() == ["server-1", "agent-1"]
    assert rolled.output.count("once with cargo") == (install is install_from_git)
    shutil.rmtree(site.folder / "target", ignore_errors=True)

    publish(site.folder / "mirror", NEW)
    with mirror(site.folder / "mirror") as url:
        site.roll("-e", f"upgrade_version={NEW} upgrade_mirror={url}", playbook="noderoll.k8s.upgrade").succeeded()
    assert site.versions() == [NEW, NEW]
    site.write("50-mine.j2", "node-label: [{{ inventory_hostname }}=true]")
    drop_in = "configure_template=50-mine.j2 configure_drop_in=50-mine"
    assert "+- agent-1=true" in site.roll("-e", drop_in, playbook="noderoll.k8s.configure").succeeded().output

    site.call("workload", name="odd", kind="Pod", node="agent-1")
    waiting = {"waiting": {"reason": "ErrImagePull", "message": "{{ 6 * 7 }}"}}
    container = {"name": "main", "image": "odd", "imageID": "", "ready": False, "restartCount": 0, "state": waiting}
    status = {"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [container]}
    site.call("write_status", kind="Pod", name="odd", status=status)
    sudo = site.write("sudo", SUDO)
    site.environment["ANSIBLE_BECOME_ALLOW_SAME_USER"] = "true"
    variables = site.write("module_variables.yml", {"api": site.info, "sudo": str(sudo)})
    used = site.roll("-vvvv", "-e", f"@{variables}", playbook=Path(__file__).with_name("module_tasks.yml")).succeeded()
    assert site.info["tokens"]["admin"] not in used.output
    assert "once with cargo" not in used.output
    assert "-u root" in Path(f"{sudo}.log").read_text()
