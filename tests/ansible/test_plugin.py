"""How the binary gets to the target."""

import os
import shutil

import pytest
from playing import BINARY, COLLECTION


def inspect(site, *flags):
    site.environment["ANSIBLE_ACTION_PLUGINS"] = str(COLLECTION / "plugins/action")
    return site.play({"tasks": [{"noderoll": {"state": "inspected"}}] * 2}, "-v", *flags)


def test_the_binary_is_uploaded_once_and_again_only_when_damaged(site):
    site = site(servers=1)
    assert inspect(site).succeeded().output.count("uploading the binary") == 1
    [cached] = (site.home("server-1") / ".noderoll").iterdir()
    assert [path.stat().st_mode & 0o777 for path in (cached, cached.parent)] == [0o700, 0o700]

    cached.write_text(f"#!/bin/sh\ntouch {site.folder}/ran\n")
    assert inspect(site).succeeded().output.count("uploading the binary") == 1
    assert not (site.folder / "ran").exists()
    assert cached.read_bytes() == BINARY.read_bytes()

    cached.parent.chmod(0o770)
    refused = inspect(site).failed(f"{cached.parent} must be a folder that this user owns, with mode 700")
    assert f"unsafe {cached.parent}" not in refused.output, "the launcher's own report is no message"


def test_a_run_takes_a_second_checksum_only_of_a_binary_that_has_changed(site):
    site = site(servers=1)
    inspect(site).succeeded()
    [cached] = (site.home("server-1") / ".noderoll").iterdir()
    sums = site.folder / "sums"
    site.write(site.home("server-1") / "bin/sha256sum", f"#!/bin/sh\necho >>{sums}\nexec {shutil.which('sha256sum')}\n")
    inspect(site).succeeded()
    assert sums.read_text() == "\n"

    # The same inode, size and time of modification.
    same = site.folder / "same"
    damage = f"touch -r {cached} {same} && printf '#' | dd of={cached} conv=notrunc && touch -r {same} {cached}"
    call = {"noderoll": {"state": "inspected"}}
    run = site.play({"tasks": [call, {"raw": damage}, call]}, "-v").succeeded()
    assert run.output.count("uploading the binary") == 1
    assert cached.read_bytes() == BINARY.read_bytes()


def test_an_unsupported_cpu_is_named(site):
    site = site(servers=1)
    site.write(site.home("server-1") / "bin/uname", "#!/bin/sh\necho Linux riscv64\n")
    inspect(site).failed("x86_64 or aarch64", "this host is Linux riscv64")


@pytest.mark.parametrize("remedy", [{"ansible_user": "root"}, {"ansible_become": False}])
def test_a_host_without_sudo_is_told_so_and_the_remedy_works(site, remedy):
    site = site(servers=1)
    site.use_ssh()
    del site.inventory["rke2_cluster"]["vars"]["ansible_become"]
    site.host("server-1")["ansible_become_exe"] = str(site.folder / "absent/sudo")

    refused = site.roll().failed("through sudo", "absent/sudo", next(iter(remedy)))
    assert "sha256sum" not in refused.output
    site.assert_untouched()

    site.host("server-1").update(remedy)
    assert site.roll().succeeded().outcomes() == {"server-1": "restarted"}


def test_each_other_cause_of_a_binary_that_does_not_start_is_named(site):
    site = site(servers=1)
    site.use_ssh()
    host = site.host("server-1")

    refusing = site.write("sudo", "#!/bin/sh\necho 'deploy is not in the sudoers file'; exit 1\n")
    host.update(ansible_become=True, ansible_become_exe=str(refusing))
    assert "sha256sum" not in inspect(site).failed("through sudo", "not in the sudoers file").output

    host["ansible_user"] = "root"
    site.write(site.home("server-1") / "bin/sha256sum", "#!/bin/sh\nexit 127\n")
    assert "through sudo" not in inspect(site).failed("It needs sha256sum").output

    host["ansible_ssh_executable"] = str(site.write("greeter", "#!/bin/sh\necho 'Please log in as admin'; exit 142\n"))
    assert "through sudo" not in inspect(site).failed("runs no shell commands", "Please log in as admin").output


def test_the_bare_binary_needs_no_plugin(site):
    site = site(servers=1)
    os.mkdir(site.folder / "library")
    shutil.copy(BINARY, site.folder / "library")
    site.play({"tasks": [{"noderoll": {"state": "rolled", "data_dir": "{{ rke2_data_path }}"}}]}).succeeded()
    assert site.restarted() == ["server-1"]
    assert not (site.home("server-1") / ".noderoll").exists()
