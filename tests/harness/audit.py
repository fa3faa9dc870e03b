"""What clients asked of the API server, from its audit log."""

import json
from datetime import datetime
from pathlib import Path

from harness import Json

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitManagedFields": True,
    "rules": [
        {"level": "None", "users": ["harness", "system:apiserver"]},
        {"level": "Request", "verbs": ["create", "update", "patch", "delete"]},
        {"level": "Metadata"},
    ],
}


def summary(event: Json) -> Json:
    target = event.get("objectRef", {})
    return {
        "at": datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        "ended": datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
        "agent": event.get("userAgent", ""),
        "user": event["user"].get("username"),
        "as": event.get("impersonatedUser"),
        "verb": event["verb"],
        "resource": "/".join(filter(None, [target.get("resource"), target.get("subresource")])),
        "namespace": target.get("namespace"),
        "name": target.get("name"),
        "uri": event["requestURI"],
        "dry_run": "dryRun" in event["requestURI"] or "dryRun" in json.dumps(event.get("requestObject")),
        "body": event.get("requestObject"),
        "code": event.get("responseStatus", {}).get("code"),
    }


class Audit:
    def __init__(self, log: Path) -> None:
        self._log = log
        self.forget()

    def forget(self) -> None:
        self._offset = self._log.stat().st_size

    def requests(self, agent: str = "noderoll/", **wanted: object) -> list[Json]:
        """The requests since `forget` whose User-Agent starts with `agent`, and whose other keys are as `wanted`."""
        with self._log.open("rb") as log:
            log.seek(self._offset)
            events = [json.loads(line) for line in log if line.endswith(b"\n")]
        # A request is logged on arrival, so none that was answered is missing. Later stages add the outcome.
        latest: dict[str, Json] = {}
        for event in events:
            if event["stage"] == "RequestReceived" or event["auditID"] in latest:
                latest[event["auditID"]] = event
        found = (summary(event) for event in latest.values())
        return [each for each in found if each["agent"].startswith(agent) and wanted.items() <= each.items()]
