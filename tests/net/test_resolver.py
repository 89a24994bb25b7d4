"""Lookups, with the system's resolver replaced so that no query is sent."""

import asyncio
import socket
import threading

import pytest

from herdr_mcp.net.failures import NetError
from herdr_mcp.net.resolver import resolve


@pytest.fixture
def dns(monkeypatch):
    def getaddrinfo(host, *_, **__):
        getaddrinfo.asked.append(host)
        if host.startswith("stuck"):
            getaddrinfo.release.wait()
        if host.startswith("unknown"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 0))] * 2

    getaddrinfo.asked, getaddrinfo.release = [], threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    yield getaddrinfo
    getaddrinfo.release.set()


async def test_special_names_never_reach_dns(dns):
    assert await resolve("app.localhost") == ["127.0.0.1", "::1"]
    with pytest.raises(NetError):
        await resolve("edge.invalid")
    assert dns.asked == []


async def test_an_unknown_name_is_a_dns_failure(dns):
    with pytest.raises(NetError, match="not known") as caught:
        await resolve("unknown.test")
    assert caught.value.kind == "dns"


async def test_stuck_lookups_are_shared_and_hold_up_nothing_else(dns):
    stuck = [asyncio.create_task(resolve(f"stuck{number % 20}.test")) for number in range(100)]
    assert await asyncio.create_task(resolve("proxy.test")) == ["127.0.0.1"]
    assert await asyncio.to_thread(sum, [1, 2]) == 3
    stuck.pop(0).cancel()
    await asyncio.sleep(0)
    dns.release.set()
    assert await asyncio.gather(*stuck) == [["127.0.0.1"]] * 99
    assert len(dns.asked) == 21
