"""Fills a cluster with thousands of healthy pods and nodes, by copying one of each inside etcd."""

import asyncio
import hashlib
import uuid
from collections.abc import Callable
from itertools import cycle

from harness import Json
from harness.controlplane import ControlPlane
from harness.kubelet import LEASES, Kubelet
from harness.objects import Objects, merged
from harness.runtime import Tasks, timestamp, until
from harness.workloads import pod_template

COPIES_PER_WRITE = 100
PODS = "/api/v1/namespaces/crowd/pods"
TEMPLATE_HASH = "7d9f8c6b5"


def numbered(prefix: str, number: int) -> str:
    """All of one length, so that one can replace another inside stored protobuf."""
    return f"crowd-{prefix}-{number:06}"


def ready_since_an_hour(*types: str) -> list[Json]:
    return [{"type": each, "status": "True", "lastTransitionTime": timestamp(-3600)} for each in types]


def owner_of(number: int) -> Json:
    """Its name and UID do not compress, which is the worst case for what is stored of them."""
    digest = hashlib.sha512(str(number).encode()).hexdigest()
    return {"name": digest[:63], "uid": str(uuid.UUID(digest[-32:]))}


def typical_pod() -> Json:
    """About 5 KB of JSON once the server has added its defaults and managed fields."""
    pod = pod_template("crowd", probe=10)
    pod["spec"]["containers"][0] |= {
        "env": [{"name": f"SETTING_{number}", "value": f"value-of-setting-{number}"} for number in range(12)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}},
        "volumeMounts": [{"name": "settings", "mountPath": "/etc/settings"}],
    }
    container = {"name": "app", "image": "app", "imageID": f"sha256:{'0' * 64}", "ready": True, "restartCount": 0}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": True} | owner_of(0)
    return merged(
        pod,
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": numbered("pod", 0), "namespace": "crowd", "ownerReferences": [owner]},
            "spec": {"nodeName": numbered("node", 0), "volumes": [{"name": "settings", "configMap": {"name": "a"}}]},
            "status": {
                "phase": "Running",
                "conditions": ready_since_an_hour("PodScheduled", "Initialized", "ContainersReady", "Ready"),
                "containerStatuses": [container | {"state": {"running": {"startedAt": timestamp(-3600)}}}],
            },
        },
    )


def typical_workloads(replicas: int) -> tuple[Json, Json, Json]:
    """A Deployment that has rolled out, its ReplicaSet, and one of their pods."""
    pod, owner = typical_pod(), owner_of(0)
    name = f"{owner['name']}-{TEMPLATE_HASH}"
    labels = pod["metadata"]["labels"] | {"owner": owner["name"]}
    hashed = labels | {"pod-template-hash": TEMPLATE_HASH}
    pod["metadata"]["labels"] = hashed
    pod["metadata"]["ownerReferences"][0]["name"] = name
    unplaced = {field: value for field, value in pod["spec"].items() if field != "nodeName"}

    def workload(kind: str, metadata: Json, labels: Json) -> Json:
        template = {"metadata": {"labels": labels}, "spec": unplaced}
        return {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": metadata | {"namespace": "crowd", "labels": labels},
            "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
            "status": dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), replicas),
        }

    deployment = workload("Deployment", {"name": owner["name"]}, labels)
    deployment["status"] |= {"updatedReplicas": replicas, "observedGeneration": 1}
    owned = {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "controller": True} | owner]}
    return deployment, workload("ReplicaSet", {"name": name} | owned, hashed), pod


class Crowd:
    def __init__(self, plane: ControlPlane, objects: Objects, tasks: Tasks) -> None:
        self._plane = plane
        self._tasks = tasks
        self._objects = objects

    async def add(
        self, pods: int, nodes: int, owners: int = 1, ready: bool = True, leases: bool = False, workloads: bool = False
    ) -> None:
        """For a cluster without controllers, since nothing keeps these objects alive."""
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": numbered("node", 0)}}
        status = {"conditions": ready_since_an_hour("Ready"), "capacity": {"cpu": "8", "memory": "32Gi", "pods": "110"}}
        await self._multiply(node | {"status": status}, "minions", nodes, nodes, owners)
        pod = typical_pod()
        if workloads:
            deployment, replica_set, pod = typical_workloads(replicas=pods // owners)
            await self._multiply(deployment, "deployments/crowd", owners, nodes, owners)
            await self._multiply(replica_set, "replicasets/crowd", owners, nodes, owners)
        if not ready:
            pod = merged(pod, {"status": {"conditions": []}})
        await self._multiply(pod, "pods/crowd", pods, nodes, owners)
        for number in range(nodes if leases else 0):
            name = numbered("node", number)
            # It lasts a day, so that nothing has to renew it.
            spec = {"holderIdentity": name, "leaseDurationSeconds": 86400, "renewTime": timestamp(0, "microseconds")}
            await self._plane.api.send("POST", LEASES, {"metadata": {"name": name}, "spec": spec})

    async def replace(self, pods: list[Json], nodes: list[str]) -> None:
        """Does for evicted `pods` what their controllers and kubelets would. It deals them out to `nodes`."""

        async def start(pod: Json, node: str) -> None:
            kept = {field: pod["metadata"][field] for field in ("labels", "ownerReferences")}
            new = {"metadata": kept | {"generateName": "crowd-pod-"}, "spec": pod["spec"] | {"nodeName": node}}
            name = (await self._plane.api.send("POST", PODS, new))["metadata"]["name"]
            await self._plane.api.send("PATCH", f"{PODS}/{name}/status", {"status": pod["status"]})

        await asyncio.gather(*map(start, pods, cycle(nodes)))

    async def restart(self, node: str) -> None:
        kubelet = Kubelet(node, self._plane.api, self._tasks)
        await kubelet.announce()
        await kubelet.heartbeat()

    async def _multiply(self, item: Json, folder: str, count: int, nodes: int, owners: int) -> None:
        [original] = await self._objects.apply([item])
        key = f"/registry/{folder}/{original['metadata']['name']}".encode()
        value = await self._plane.etcd.get(key)

        def renaming(number: int) -> Callable[[bytes], bytes]:
            def rename(data: bytes) -> bytes:
                # Consecutive pods have one owner, so that its pods are on different nodes.
                for old, new in zip(owner_of(0).values(), owner_of(number * owners // count).values(), strict=True):
                    data = data.replace(old.encode(), new.encode())
                data = data.replace(original["metadata"]["uid"].encode(), str(uuid.uuid4()).encode())
                data = data.replace(numbered("pod", 0).encode(), numbered("pod", number).encode())
                return data.replace(numbered("node", 0).encode(), numbered("node", number % nodes).encode())

            return rename

        for first in range(1, count, COPIES_PER_WRITE):
            renames = map(renaming, range(first, min(count, first + COPIES_PER_WRITE)))
            await self._plane.etcd.put({rename(key): rename(value) for rename in renames})
        kind = item["kind"].lower()
        group = "api" if item["apiVersion"] == "v1" else "apis"
        last = renaming(count - 1)(original["metadata"]["name"].encode()).decode()
        cached = f"/{group}/{item['apiVersion']}/{kind}s?resourceVersion=0&fieldSelector=metadata.name={last}"

        async def in_cache() -> bool:
            return bool((await self._plane.api.send("GET", cached))["items"])

        await until(f"the API server to read {count} {kind}s", in_cache)
