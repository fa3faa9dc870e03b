"""How the binary gets to the target."""

import os
import shutil

from harness import ROOT


def inspect(site, *flags):
    site.environment["ANSIBLE_ACTION_PLUGINS"] = str(ROOT / "plugins/action")
    return site.play({"tasks": [{"noderoll": {"state": "inspected"}}] * 2}, "-v", *flags)


def test_the_binary_is_uploaded_once_and_again_only_when_damaged(site):
    site = site(servers=1)
    assert inspect(site).succeeded().output.count("uploading the binary") == 1
    [cached] = (site.home("server-1") / ".noderoll").iterdir()
    assert [path.stat().st_mode & 0o777 for path in (cached, cached.parent)] == [0o700, 0o700]

    cached.write_text(f"#!/bin/sh\ntouch {site.folder}/ran\n")
    assert inspect(site).succeeded().output.count("uploading the binary") == 1
    assert not (site.folder / "ran").exists()
    assert cached.read_bytes() == (ROOT / "library/noderoll").read_bytes()

    cached.parent.chmod(0o770)
    inspect(site).failed(f"{cached.parent} must be a folder that this user owns, with mode 700")


def test_an_unsupported_cpu_is_named(site):
    site = site(servers=1)
    site.write(site.home("server-1") / "bin/uname", "#!/bin/sh\necho Linux riscv64\n")
    inspect(site).failed("x86_64 or aarch64", "this host is Linux riscv64")


def test_the_bare_binary_needs_no_plugin(site):
    site = site(servers=1)
    os.mkdir(site.folder / "library")
    shutil.copy(ROOT / "library/noderoll", site.folder / "library")
    site.play({"tasks": [{"noderoll": {"state": "rolled", "data_dir": "{{ rke2_data_path }}"}}]}).succeeded()
    assert site.restarted() == ["server-1"]
    assert not (site.home("server-1") / ".noderoll").exists()
