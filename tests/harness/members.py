"""The `/health` and `/metrics` pages of each simulated server's etcd member. The real etcd has one member."""

from collections.abc import Sequence

from aiohttp import web

from harness.faults import reset
from harness.host import Host


def member_id(host: Host) -> str:
    return host.spec.name.encode().hex()[-16:]


def pages(host: Host, members: Sequence[Host]) -> web.Server:
    async def answer(request: web.BaseRequest) -> web.Response:
        if not host.etcd_up:
            return reset(request)
        has_quorum = 2 * sum(each.etcd_up for each in members) > len(members)
        if request.path == "/health":
            return web.json_response({"health": str(has_quorum).lower()}, status=200 if has_quorum else 503)
        peers = (
            f'etcd_network_active_peers{{Local="{member_id(host)}",Remote="{member_id(each)}"}} {each.etcd_up:d}\n'
            for each in members
            if each is not host
        )
        return web.Response(text=f"{''.join(peers)}etcd_server_has_leader {has_quorum:d}\n")

    return web.Server(answer)
