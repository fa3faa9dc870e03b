"""Data in an emptyDir and a Job on its last try, both of which must survive a roll."""

import contextlib
import uuid
from collections.abc import Iterator
from pathlib import Path

import yaml

from harness import Json

from .cluster import Cluster, condition, eventually, is_ready

NAMESPACE = "noderoll-fragile"
REASONS_TO_STAY = {f"Deployment {NAMESPACE}/store": "EmptyDirData", f"Job {NAMESPACE}/export": "Work"}


@contextlib.contextmanager
def fragile_pods_survive(cluster: Cluster) -> Iterator[None]:
    """Starts both pods. After the block, the same containers must run, the data be there, and the Job succeed."""
    content = str(uuid.uuid4())
    cluster.apply(list(yaml.safe_load_all(Path(__file__).with_name("fragile.yaml").read_text())))
    try:
        store, export = eventually(lambda: _running_pods(cluster))
        _run_in_empty_dir(cluster, store, "data", f"echo {content} >samples")

        yield

        assert list(map(_identity, _running_pods(cluster))) == [_identity(store), _identity(export)]
        assert _run_in_empty_dir(cluster, store, "data", "cat samples") == content
        _run_in_empty_dir(cluster, export, "tmp", "touch finish")
        job = eventually(lambda: _completed_job(cluster), 60)
        assert (job["status"]["succeeded"], job["status"].get("failed", 0)) == (1, 0)
    finally:
        # Wait until they are gone, since they would stop the plan of a later check's reboot.
        cluster.api.run(*cluster.api.kubectl_command, "delete", "namespace", NAMESPACE)


def _running_pods(cluster: Cluster) -> tuple[Json, Json]:
    pods = cluster.get("pods", f"--namespace={NAMESPACE}", "--sort-by=.metadata.name")
    assert [(pod["metadata"]["labels"]["app"], is_ready(pod)) for pod in pods] == [("export", True), ("store", True)]
    export, store = pods
    return store, export


def _identity(pod: Json) -> tuple[str, str, int]:
    (container,) = pod["status"]["containerStatuses"]
    return pod["metadata"]["uid"], container["containerID"], container["restartCount"]


def _completed_job(cluster: Cluster) -> Json:
    (job,) = cluster.get("jobs", f"--namespace={NAMESPACE}")
    assert condition(job, "Complete").get("status") == "True", job["status"]
    return job


def _run_in_empty_dir(cluster: Cluster, pod: Json, volume: str, script: str) -> str:
    """Runs the script on the pod's host, in the folder that its kubelet keeps for the volume."""
    host = next(host for host, node in cluster.node_names.items() if node == pod["spec"]["nodeName"])
    folder = f"/var/lib/kubelet/pods/{pod['metadata']['uid']}/volumes/kubernetes.io~empty-dir/{volume}"
    return host.run("sh", "-c", f"cd {folder} && {script}")
