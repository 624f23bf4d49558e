"""Keep a list of strangers' URLs from reaching the user's own machine or network."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import httpx

Network = IPv4Network | IPv6Network

GLOBAL_UNICAST = IPv6Network("2000::/3")
NAT64 = IPv6Network("64:ff9b::/96")
# Before 3.11.10, Python calls most of this range global.
PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")


class PrivateAddress(Exception):
    """A host is not on the public internet."""


def is_public(address: str) -> bool:
    """Whether an IP address is on the public internet. An IPv6 address that wraps an IPv4 one is judged by that."""
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        wrapped = IPv4Address(parsed.packed[-4:]) if parsed in NAT64 else parsed.ipv4_mapped or parsed.sixtofour
        return is_public(str(wrapped)) if wrapped else parsed.is_global and parsed in GLOBAL_UNICAST
    return parsed.is_global and not parsed.is_multicast and parsed not in PROTOCOL_ASSIGNMENTS


class PublicTransport(httpx.AsyncHTTPTransport):
    """Looks a host up once, checks its addresses and connects to one of those, so that DNS cannot change its answer."""

    def __init__(self, allowed: Sequence[Network] = ()) -> None:
        # Connections are known by address here, so a kept one could serve a host whose certificate nobody checked.
        super().__init__(limits=httpx.Limits(max_connections=None, max_keepalive_connections=0))
        self._allowed = allowed

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        host = request.url.raw_host.decode()
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        # IPv4 first: a machine with a broken route to IPv6 would wait out every time-out.
        addresses = [str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0] != socket.AF_INET)]
        for address in addresses:
            if not is_public(address) and not any(ip_address(address) in network for network in self._allowed):
                raise PrivateAddress(f"{host} is {address}")
        for address in addresses[:-1]:
            try:
                return await self._send_to(address, host, request)
            except httpx.ConnectError:
                continue
        return await self._send_to(addresses[-1], host, request)

    async def _send_to(self, address: str, host: str, request: httpx.Request) -> httpx.Response:
        extensions = {**request.extensions, "sni_hostname": host}
        url = request.url.copy_with(host=address)
        direct = httpx.Request(request.method, url, headers=request.headers, extensions=extensions)
        return await super().handle_async_request(direct)
