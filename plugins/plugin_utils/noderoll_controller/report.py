"""The tables before and after a roll. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .text import Data, printable, table

STEPS = ("check", "drain", "restart", "prove", "settle")
CALLS = ("prepared", "restarted", "restored")
LOST = "it became unreachable, or left the play, during its turn"


def plan_lines(plan: Sequence[Data], batches: Sequence[Sequence[str]]) -> list[str]:
    turn_of = {node: str(number) for number, batch in enumerate(batches, 1) for node in batch}
    rows = [["TURN", "NODE", "ROLE", "ACTION", "DRAIN", "PODS", "BLOCKERS"]]
    notes = []
    for entry in plan:
        name, blockers = entry["name"], entry["blockers"]
        role = "server" if entry["server"] else "agent"
        drain = "yes" if entry["drain"] else "no"
        counts = [str(len(entry["pods"])), str(len(blockers))]
        rows.append([turn_of.get(name, "-"), name, role, entry["action"], drain, *counts])
        notes += [f"{name}: blocked by {pod['namespace']}/{pod['name']} ({pod['reason']})" for pod in blockers]
        notes += [f"{name}: warning: {warning}" for warning in entry["warnings"]]
    return [*table(rows), *map(printable, notes)]


def warnings_beside_plan(planned: Data, ended_holders: Sequence[str]) -> list[str]:
    """Without those that the table shows, and those about the claims of dead runs, which this run will adopt."""
    shown = {warning for entry in planned["plan"] for warning in entry["warnings"]}
    return [
        warning
        for warning in planned.get("warnings", ())
        if warning not in shown and not any(holder in warning for holder in ended_holders)
    ]


def stop_reason(failed: Sequence[Data]) -> str:
    return " ".join(
        row["failure"] if row["node"] in row["failure"] else f"{row['node']}: {row['failure']}" for row in failed
    )


def left_out(state: Data) -> bool:
    """Whether a host failed between its drain and its proof, where no call of the module says how it was left."""
    return state["prepared"].get("rc") == 0 and not state["prepared"]["already_done"] and "rc" not in state["restored"]


def rows(roll: Data, states: Mapping[str, Data], check_mode: bool) -> list[Data]:
    """One for each host, from what it registered: `finished_turn`, `failure` and the results of its calls."""
    finished = {entry["name"] for entry in roll["plan"] if entry["action"] == "skip"}
    stopped_turn = next(
        (
            number
            for number, turn in enumerate(roll["turns"])
            if any(states[host]["finished_turn"] < number for host in turn["hosts"])
        ),
        None,
    )
    result = []
    for host in sorted(roll["members"], key=lambda host: roll["places"].get(host, {}).get("turns", [-1])):
        node = roll["known"].get(host, {}).get("node", host)
        state, turns = states[host], roll["places"].get(host, {}).get("turns", [])
        failure: Data = {}
        if turns and state["finished_turn"] == turns[-1]:
            outcome = _success(state, check_mode)
        elif stopped_turn in turns and state["finished_turn"] < stopped_turn:
            failure = state["failure"] or {"msg": LOST}
            outcome = _failure(failure)
        elif state["finished_turn"] >= 0:
            outcome = "restarted, not proved"
        else:
            outcome = "already done" if node in finished else "not started"
        result.append(
            {
                "host": host,
                "node": node,
                "outcome": outcome,
                "pods_moved": len(state["prepared"].get("evicted", ())),
                "timings": _timings(state),
                "failure": failure.get("msg", ""),
                "diagnostics": failure.get("diagnostics", ""),
            }
        )
    return result


def outcome_lines(outcomes: Sequence[Data]) -> list[str]:
    lines = [["NODE", "OUTCOME", "PODS MOVED", *map(str.upper, STEPS), "TOTAL"]]
    for row in outcomes:
        timings = row["timings"]
        times = [f"{timings[step]:.1f}s" if step in timings else "-" for step in STEPS]
        total = f"{sum(timings.values()):.1f}s" if timings else "-"
        lines.append([row["node"], row["outcome"], str(row["pods_moved"]), *times, total])
    return table(lines)


def _success(state: Data, check_mode: bool) -> str:
    if state["prepared"].get("already_done"):
        return "already done"
    if state["prepared"].get("restart_needed", True):
        outcome = "would restart" if check_mode else "restarted"
    else:
        outcome = "would resume" if check_mode else "resumed"
    return outcome + (", cordon kept" if state["restored"].get("cordon_kept") else "")


def _failure(failure: Data) -> str:
    if failure.get("step"):
        return f"FAILED at {failure['step']} (code {failure['rc']})"
    return f"FAILED in '{failure['task']}'" if failure.get("task") else "FAILED, host lost"


def _timings(state: Data) -> dict[str, float]:
    timings: dict[str, float] = {}
    for call in CALLS:
        for step, spent in state[call].get("timings", {}).items():
            timings[step] = timings.get(step, 0) + spent
    if "elapsed" in state["rebooted"]:
        timings["restart"] = timings.get("restart", 0) + state["rebooted"]["elapsed"]
    return timings
