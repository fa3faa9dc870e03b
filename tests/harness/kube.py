"""The harness's own client of the API server. It rides out restarts of that server."""

import asyncio
import json
import time
from collections.abc import Callable, Collection

import aiohttp

from harness import HarnessError, Json
from harness.runtime import PATIENCE, until

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
UNREACHABLE = (aiohttp.ClientError, OSError)
TRY_AGAIN = (429, 503, 504)


def version(item: Json) -> int:
    """With etcd behind the server, resource versions are its revisions, so they order all writes."""
    return int(item["metadata"]["resourceVersion"])


def key(item: Json) -> str:
    return "/".join(filter(None, [item["metadata"].get("namespace"), item["metadata"]["name"]]))


def has_labels(item: Json, labels: dict[str, str]) -> bool:
    return bool(labels.items() <= item["metadata"].get("labels", {}).items())


def is_ready(item: Json) -> bool:
    conditions = item.get("status", {}).get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def is_serving(pod: Json) -> bool:
    return is_ready(pod) and "deletionTimestamp" not in pod["metadata"]


class Api:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.session = session

    async def request(self, method: str, path: str, body: object = None, content_type: str | None = None) -> Json:
        """One try. Returns the `code` and `body` of any answer."""
        headers = {"Content-Type": content_type or (MERGE if method == "PATCH" else "application/json")}
        data = None if body is None else json.dumps(body)
        timeout = aiohttp.ClientTimeout(total=PATIENCE)
        async with self.session.request(method, path, data=data, headers=headers, timeout=timeout) as response:
            is_json = response.content_type == "application/json"
            return {"code": response.status, "body": await (response.json() if is_json else response.text())}

    async def send(
        self, method: str, path: str, body: object = None, content_type: str | None = None, allow: Collection[int] = ()
    ) -> Json:
        """Tries until the server answers. Returns the object, or {} for a code in `allow`."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                answer = await self.request(method, path, body, content_type)
            except UNREACHABLE as error:
                answer = {"code": 503, "body": repr(error)}
            if answer["code"] < 300:
                return dict(answer["body"])
            if answer["code"] in allow:
                return {}
            # A server that is starting refuses writes with 403 until its admission caches are filled.
            passing = answer["code"] in TRY_AGAIN or "not yet ready to handle request" in str(answer["body"])
            if not passing or time.monotonic() > deadline:
                raise HarnessError(f"{method} {path}: {answer['code']} {answer['body']}")
            await asyncio.sleep(0.1)


class Informer:
    """Mirrors one collection. Listeners get each object that changed, and whether it is gone."""

    def __init__(self, api: Api, path: str, field_selector: str = "") -> None:
        self.items: dict[str, Json] = {}
        self.listeners: list[Callable[[Json, bool], None]] = []
        self._api = api
        self._path = f"{path}?fieldSelector={field_selector}"
        self._version = 0

    async def run(self) -> None:
        while True:
            await self._list()
            while await self._watch():
                await asyncio.sleep(0.1)

    async def catch_up(self) -> None:
        """Returns once every write made before the call has been seen."""
        listing = await self._api.send("GET", self._path)
        newest = max(map(version, listing["items"]), default=0)
        uids = {item["metadata"]["uid"] for item in listing["items"]}

        async def seen() -> bool:
            kept = all(uid in uids or version(item) > version(listing) for uid, item in self.items.items())
            return kept and self._version >= newest

        await until(f"the watch of {self._path}", seen)

    async def _list(self) -> None:
        listing = await self._api.send("GET", self._path)
        for uid in self.items.keys() - {item["metadata"]["uid"] for item in listing["items"]}:
            self._store(self.items[uid], gone=True)
        for item in sorted(listing["items"], key=version):
            if item != self.items.get(item["metadata"]["uid"]):
                self._store(item, gone=False)
        self._version = version(listing)

    async def _watch(self) -> bool:
        """Returns whether the watch can go on from where it ended."""
        try:
            async with self._api.session.get(f"{self._path}&watch=1&resourceVersion={self._version}") as response:
                if response.status != 200:
                    return response.status in TRY_AGAIN
                async for line in response.content:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        return False
                    self._store(event["object"], gone=event["type"] == "DELETED")
                    self._version = version(event["object"])
        except UNREACHABLE:
            pass
        return True

    def _store(self, item: Json, gone: bool) -> None:
        if gone:
            self.items.pop(item["metadata"]["uid"], None)
        else:
            self.items[item["metadata"]["uid"]] = item
        for listener in self.listeners:
            listener(item, gone)
