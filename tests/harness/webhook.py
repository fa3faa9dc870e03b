"""A real validating admission webhook that denies evictions, as Strimzi's and KubeVirt's do."""

import asyncio
import base64
from dataclasses import dataclass

from aiohttp import web

from harness import Json
from harness.controlplane import ControlPlane
from harness.objects import Objects
from harness.runtime import Tasks, until

NAME = "evictions.harness.test"
PROBE = "harness-probe"


@dataclass
class Denial:
    pods: str = ""
    code: int = 429
    message: str = "the operator moves this pod itself"
    times: int | None = None
    delete_after: float | None = None


class Webhook:
    def __init__(self, plane: ControlPlane, objects: Objects, tasks: Tasks) -> None:
        self._plane = plane
        self._objects = objects
        self._tasks = tasks
        self._denials: list[Denial] = []
        self._in_force = False

    async def deny(self, denial: Denial) -> None:
        """Returns once the API server asks the webhook."""
        self._denials.append(denial)
        if not self._in_force:
            await self._register(await self._tasks.serve(web.Server(self._review), tls=self._plane.serving_context))
            await until("the webhook to be asked", self._probe)

    def allow(self) -> None:
        self._denials.clear()

    async def _register(self, port: int) -> None:
        authority = base64.b64encode(self._plane.authority.path.read_bytes()).decode()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
        webhook = {
            "name": NAME,
            "clientConfig": {"url": f"https://127.0.0.1:{port}/", "caBundle": authority},
            "rules": [rule],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "timeoutSeconds": 30,
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        await self._objects.apply([kind | {"metadata": {"name": NAME}, "webhooks": [webhook]}])

    async def _probe(self) -> bool:
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": PROBE}}
        await self._plane.api.request("POST", f"/api/v1/namespaces/default/pods/{PROBE}/eviction?dryRun=All", eviction)
        return self._in_force

    async def _review(self, http: web.BaseRequest) -> web.Response:
        review = await http.json()
        self._in_force = True
        request = review.pop("request")
        return web.json_response(review | {"response": {"uid": request["uid"], **self._verdict(request)}})

    def _verdict(self, request: Json) -> Json:
        name = request["name"]
        denial = next((each for each in self._denials if name.startswith(each.pods) and each.times != 0), None)
        if not denial or name == PROBE:
            return {"allowed": True}
        if not request.get("dryRun") and not request["object"].get("deleteOptions", {}).get("dryRun"):
            if denial.times:
                denial.times -= 1
            if denial.delete_after is not None:
                self._tasks.start(self._move(request["namespace"], name, denial.delete_after))
        return {"allowed": False, "status": {"code": denial.code, "message": denial.message}}

    async def _move(self, namespace: str, name: str, after: float) -> None:
        pod = await self._objects.get("Pod", f"{namespace}/{name}")
        await asyncio.sleep(after)
        if pod:
            options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
            await self._plane.api.send(
                "DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}", options, allow=[404, 409]
            )
