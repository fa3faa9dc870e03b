"""Reading and writing objects of any kind. A name is `namespace/name`, or just `name` for a cluster-wide kind."""

import copy
from urllib.parse import urlencode

from harness import HarnessError, Json
from harness.kube import Api, key
from harness.runtime import until

BUILT_IN = (
    "v1",
    "apps/v1",
    "batch/v1",
    "policy/v1",
    "coordination.k8s.io/v1",
    "rbac.authorization.k8s.io/v1",
    "storage.k8s.io/v1",
    "admissionregistration.k8s.io/v1",
    "apiextensions.k8s.io/v1",
)


def merged(base: Json, changes: Json) -> Json:
    """`base` with `changes` laid over it, mapping by mapping."""
    nested = {
        k: merged(base[k], v) for k, v in changes.items() if isinstance(v, dict) and isinstance(base.get(k), dict)
    }
    return base | changes | nested


class Objects:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._kinds: dict[str, tuple[str, Json]] = {}
        self._discovered: set[str] = set()
        self._namespaces = {"default", "kube-system"}

    async def apply(self, objects: list[Json]) -> list[Json]:
        """Creates each object, or merges it into the one that is there, and then writes its `status`, if any."""
        return [await self._apply(copy.deepcopy(each)) for each in objects]

    async def get(self, kind: str, name: str) -> Json | None:
        return await self._api.send("GET", await self._path(kind, name), allow=[404]) or None

    async def find(self, kind: str, labels: str = "", fields: str = "") -> list[Json]:
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        prefix, resource = await self._resource(kind)
        return list((await self._api.send("GET", f"{prefix}/{resource['name']}?{query}"))["items"])

    async def patch(self, kind: str, name: str, patch: Json) -> Json:
        return await self._api.send("PATCH", await self._path(kind, name), patch)

    async def write_status(self, kind: str, name: str, status: Json) -> Json:
        path = await self._path(kind, name)
        # A custom resource may keep its status without the subresource.
        body = {"status": status}
        return await self._api.send("PATCH", f"{path}/status", body, allow=[404]) or await self.patch(kind, name, body)

    async def delete(self, kind: str, name: str, grace: int | None = None) -> None:
        await self._api.send("DELETE", await self._path(kind, name), {"gracePeriodSeconds": grace})

    async def _apply(self, item: Json) -> Json:
        kind, metadata, status = item["kind"], item["metadata"], item.pop("status", None)
        prefix, resource = await self._resource(kind, item["apiVersion"])
        if resource["namespaced"]:
            prefix += f"/namespaces/{await self._ensure_namespace(metadata.setdefault('namespace', 'default'))}"
        for reference in filter(None, [item.get("involvedObject"), *metadata.get("ownerReferences", [])]):
            if "uid" not in reference:
                reference["uid"] = await self._uid(reference, metadata.get("namespace", ""))
        if kind == "Pod" and status:
            metadata.setdefault("annotations", {}).setdefault("sim/run", "manual")
        stored = await self._api.send("POST", f"{prefix}/{resource['name']}", item, allow=[409])
        stored = stored or await self.patch(kind, key(item), item)
        return await self.write_status(kind, key(stored), status) if status else stored

    async def _uid(self, reference: Json, namespace: str) -> str:
        _, resource = await self._resource(reference["kind"], reference.get("apiVersion"))
        name = f"{namespace}/{reference['name']}" if resource["namespaced"] else reference["name"]
        return str((await self._api.send("GET", await self._path(reference["kind"], name)))["metadata"]["uid"])

    async def _ensure_namespace(self, name: str) -> str:
        if name not in self._namespaces:
            await self._api.send("POST", "/api/v1/namespaces", {"metadata": {"name": name}}, allow=[409])
            self._namespaces.add(name)
        return name

    async def _path(self, kind: str, name: str) -> str:
        prefix, resource = await self._resource(kind)
        namespace, _, name = name.rpartition("/")
        scope = f"/namespaces/{namespace or 'default'}" if resource["namespaced"] else ""
        return f"{prefix}{scope}/{resource['name']}/{name}"

    async def _resource(self, kind: str, api_version: str | None = None) -> tuple[str, Json]:
        if api_version and kind not in self._kinds:
            # A new CRD takes a moment to be served.
            await until(f"{api_version} to serve {kind}", lambda: self._discover(api_version, kind))
        for each in BUILT_IN:
            if kind not in self._kinds and each not in self._discovered:
                await self._discover(each, kind)
        if kind not in self._kinds:
            raise HarnessError(f"unknown kind {kind}: apply one first")
        return self._kinds[kind]

    async def _discover(self, api_version: str, kind: str) -> bool:
        prefix = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
        for resource in (await self._api.send("GET", prefix, allow=[404])).get("resources", []):
            if "/" not in resource["name"]:
                self._kinds[resource["kind"]] = prefix, resource
        self._discovered.add(api_version)
        return kind in self._kinds
