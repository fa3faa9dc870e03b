"""Ready-made pods, workloads, budgets and permissions."""

from collections.abc import Sequence

from harness import Json
from harness.kube import Api, is_serving
from harness.objects import Objects, merged
from harness.runtime import until


def pod_template(name: str, sim: Json | None = None, probe: int | None = None) -> Json:
    """A pod labelled app=`name`. `probe` is the period of a readiness probe."""
    container: Json = {"name": "app", "image": "app"}
    if probe:
        container["readinessProbe"] = {"exec": {"command": ["true"]}, "periodSeconds": probe}
    annotations = {f"sim/{option}": str(value) for option, value in (sim or {}).items()}
    return {"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": {"containers": [container]}}


def preference_for(node: str) -> Json:
    term = {
        "weight": 100,
        "preference": {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]},
    }
    return {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}


def manifest(kind: str, name: str, replicas: int, template: Json) -> Json:
    if kind == "Pod":
        return {"apiVersion": "v1", **template}
    if kind == "Job":
        template = merged({"spec": {"restartPolicy": "Never"}}, template)
        return {"apiVersion": "batch/v1", "spec": {"parallelism": replicas, "template": template}}
    spec: Json = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "spec": spec if kind == "DaemonSet" else spec | {"replicas": replicas}}


class Workloads:
    def __init__(self, api: Api, objects: Objects) -> None:
        self._api = api
        self._objects = objects

    async def create(
        self,
        name: str,
        kind: str = "Deployment",
        namespace: str = "default",
        replicas: int = 1,
        node: str | None = None,
        sim: Json | None = None,
        probe: int | None = None,
        budget: Json | None = None,
        labels: Json | None = None,
        pod_spec: Json | None = None,
        extra: Json | None = None,
        wait: bool = True,
    ) -> list[Json]:
        """Returns its pods, which with `wait` are Ready and counted by their owner and their budget."""
        template = merged(
            pod_template(name, sim, probe), {"metadata": {"labels": labels or {}}, "spec": pod_spec or {}}
        )
        if node:
            template["spec"] |= {"nodeName": node} if kind == "Pod" else {"affinity": preference_for(node)}
        metadata = {"name": name, "namespace": namespace, "labels": template["metadata"]["labels"]}
        item = merged(manifest(kind, name, replicas, template), {"kind": kind, "metadata": metadata})
        items = [merged(item, extra or {})]
        if budget:
            spec = {"selector": {"matchLabels": {"app": name}}} | budget
            items.append({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})
        await self._objects.apply(items)

        async def pods() -> list[Json]:
            return await self._objects.find("Pod", f"app={name}", f"metadata.namespace={namespace}")

        async def status(of_kind: str) -> Json:
            return dict((await self._objects.get(of_kind, f"{namespace}/{name}") or {}).get("status", {}))

        async def settled() -> bool:
            owner = await status(kind)
            wanted = owner.get("desiredNumberScheduled") if kind == "DaemonSet" else replicas
            counted = owner.get("readyReplicas") or owner.get("numberReady") or owner.get("ready")
            if kind != "Pod" and counted != wanted:
                return False
            if budget and (await status("PodDisruptionBudget")).get("currentHealthy") != wanted:
                return False
            return sum(map(is_serving, await pods())) == wanted

        if wait:
            await until(f"{kind} {namespace}/{name} to be ready", settled)
        return await pods()

    async def grant(self, rules: Sequence[Json], user: str = "limited") -> None:
        """Binds a ClusterRole with these rules to `user`, and returns once the server honours it."""
        common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": f"granted-to-{user}"}}
        # A marker that no test asks for shows when the authorizer has seen this very role.
        marker = f"/granted/{abs(hash(repr(rules)))}"
        role = common | {"kind": "ClusterRole", "rules": [*rules, {"nonResourceURLs": [marker], "verbs": ["get"]}]}
        binding = common | {
            "kind": "ClusterRoleBinding",
            "roleRef": {"kind": "ClusterRole", "name": f"granted-to-{user}"},
            "subjects": [{"kind": "User", "name": user}],
        }
        await self._objects.apply([role, binding])
        review = {"spec": {"user": user, "nonResourceAttributes": {"path": marker, "verb": "get"}}}

        async def honoured() -> bool:
            answer = await self._api.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
            return bool(answer["status"]["allowed"])

        await until(f"the role of {user}", honoured)
