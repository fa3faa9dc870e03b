"""A real Kubernetes control plane on loopback, with simulated kubelets and hosts. See README.md."""

from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT = Path(__file__).resolve().parents[2]
KUBERNETES_BIN = ROOT / ".tools/kubernetes/bin"


class HarnessError(Exception):
    """The harness could not do what it was asked."""
