"""The units of a simulated host, as `systemctl show` and `journalctl` print them."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.runtime import timestamp, until

SUB_STATES = {
    "active": "running",
    "activating": "start",
    "deactivating": "stop-sigterm",
    "inactive": "dead",
    "failed": "failed",
}


@dataclass
class Unit:
    name: str
    properties: dict[str, str] = field(default_factory=dict)
    journal: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.properties = {
            "Result": "success",
            "NRestarts": "0",
            "ExecMainStartTimestampMonotonic": "0",
            "Id": f"{self.name}.service",
            "LoadState": "not-found",
            "ActiveState": "inactive",
            "SubState": "dead",
            "UnitFileState": "",
            "Type": "notify",
            "InvocationID": "",
        } | self.properties

    def enter(self, state: str, **properties: str) -> None:
        self.properties |= {"ActiveState": state, "SubState": SUB_STATES[state], **properties}
        if state == "active":
            self.properties["ActiveEnterTimestampMonotonic"] = str(time.monotonic_ns() // 1000)

    def runs(self, program: Path, argument: str) -> None:
        rest = "ignore_errors=no ; start_time=[n/a] ; stop_time=[n/a] ; pid=0 ; code=(null) ; status=0/0"
        self.properties["ExecStart"] = f"{{ path={program} ; argv[]={program} {argument} ; {rest} }}"

    def launch(self, restarts: int = 0) -> None:
        started = str(time.monotonic_ns() // 1000)
        self.enter("activating", InvocationID=uuid.uuid4().hex, ExecMainStartTimestampMonotonic=started)
        self.properties |= {"NRestarts": str(restarts), "Result": "success"}
        self.properties["ExecMainStartTimestamp"] = time.strftime("%a %Y-%m-%d %H:%M:%S UTC", time.gmtime())
        self.log(f"Starting {self.name}.service...")

    async def started(self) -> None:
        """With `Type=notify`, `systemctl restart` returns only once the new process has said that it is ready."""

        async def is_active() -> bool:
            return self.properties["ActiveState"] == "active"

        await until(f"{self.name} to start", is_active)

    def log(self, text: str, source: str = "systemd[1]") -> None:
        self.journal.append(f"{timestamp().removesuffix('Z')}+0000 host {source}: {text}")

    def show(self, names: Sequence[str]) -> str:
        return "".join(f"{name}={value}\n" for name, value in self.properties.items() if not names or name in names)


def installed_units(service: str) -> dict[str, Unit]:
    """The running unit. RKE2 installs both of its own on every node."""
    names = ["rke2-server", "rke2-agent"] if service.startswith("rke2-") else [service]
    units = {name: Unit(name, {"LoadState": "loaded", "UnitFileState": "disabled"}) for name in names}
    units[service].launch()
    units[service].enter("active", UnitFileState="enabled")
    return units
