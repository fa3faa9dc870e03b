"""A real Kubernetes control plane on loopback, with simulated kubelets and hosts. See README.md."""

import os
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
KUBERNETES_BIN = ROOT / ".tools/kubernetes/bin"
# NODEROLL_KUBERNETES picks the control plane. kubectl and Prometheus stay the same.
_PICKED = os.environ.get("NODEROLL_KUBERNETES")
CONTROL_PLANE_BIN = ROOT / f".tools/kubernetes-{_PICKED}/bin" if _PICKED else KUBERNETES_BIN
ETCD = Path(os.environ.get("NODEROLL_ETCD") or KUBERNETES_BIN / "etcd")
VERSION = f"v{_PICKED or '1.34.3'}"
MINOR = int(VERSION.split(".")[1])


class HarnessError(Exception):
    """The harness could not do what it was asked."""
