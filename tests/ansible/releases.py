"""Releases of RKE2 for simulated hosts, laid out as the official ones are."""

import hashlib
import io
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from harness.disk import release_program

TARBALL, CHECKSUMS, IMAGES = "rke2.linux-amd64.tar.gz", "sha256sum-amd64.txt", "rke2-images.linux-amd64.tar.zst"


def publish(root, version, crashes=False, holding=None, images=False):
    """Returns the release's folder. With `holding`, its program is of that other version."""
    folder = root / version
    folder.mkdir(parents=True, exist_ok=True)
    program = release_program(holding or version, crashes).encode()
    entry = tarfile.TarInfo("bin/rke2")
    entry.size, entry.mode = len(program), 0o755
    with tarfile.open(folder / TARBALL, "w:gz") as tarball:
        tarball.addfile(entry, io.BytesIO(program))
    if images:
        (folder / IMAGES).write_text("images")
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in folder.glob("rke2*"))
    (folder / CHECKSUMS).write_text("".join(sums))
    return folder


@contextmanager
def mirror(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
