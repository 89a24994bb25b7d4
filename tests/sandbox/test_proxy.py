"""The proxy, with names that an injected resolver leads to loopback."""

import asyncio
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import Address, clean_host
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.workstation.sandbox.hosts import DEFAULT_HOSTS, HostList
from herdr_mcp.workstation.sandbox.network import Doors
from herdr_mcp.workstation.sandbox.proxy import Proxy
from tests.sandbox.decoys import DECOY, web_server
from tests.support.proxies import HttpProxy


@pytest.fixture(scope="module")
def site():
    with web_server({"/page?q=1": ("text/plain", DECOY.encode())}) as server:
        yield server


@asynccontextmanager
async def proxy_for(*hosts, **settings):
    """Give a function that sends bytes and returns the answer. It has `refused` and `looked_up`."""

    async def resolver(host):
        send.looked_up.append(host)
        if host.startswith("only-the-proxy-knows"):
            raise NetError(Kind.DNS, "no such name")
        return ["127.0.0.1"]

    async def host_list():
        return HostList(hosts)

    async def on_refused(*refusal):
        send.refused.append(refusal)

    async def send(text):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(text.encode())
        writer.write_eof()
        answer = await reader.read()
        writer.close()
        return answer.decode()

    send.refused, send.looked_up = [], []
    proxy = Proxy(Settings(home=Path("/nowhere"), **settings), host_list, on_refused, resolver)
    listener = socket.create_server(("127.0.0.1", 0))
    address, serving = listener.getsockname(), Doors().open(listener, proxy.serve)
    yield send
    serving.cancel()


@pytest.mark.parametrize(
    ("entry", "host", "port", "allowed"),
    [
        ("pkg.test", "pkg.test", 443, True),
        ("PKG.test.", "pkg.test", 80, True),
        ("pkg.test", "pkg.test", 22, False),
        ("pkg.test", "a.pkg.test", 443, False),
        ("pkg.test", "pkg.test.other.test", 443, False),
        ("*.pkg.test", "a.b.pkg.test", 443, True),
        ("*.pkg.test", "pkg.test", 443, False),
        ("*.pkg.test", "otherpkg.test", 443, False),
        ("*.pkg.test:8443", "a.pkg.test", 8443, True),
        ("pkg.test:8443", "pkg.test", 443, False),
        ("*.0.0.1", "127.0.0.1", 443, False),
        ("[::1]:81", "0:0:0:0:0:0:0:1", 81, True),
    ],
)
def test_what_an_entry_allows(entry, host, port, allowed):
    assert HostList([entry]).allows(Address(host, port)) is allowed


@pytest.mark.parametrize("entry", ["*", "https://pkg.test/", "pkg.test:http", "a*.test"])
def test_a_bad_entry_is_named(entry):
    with pytest.raises(UserError, match="sandbox_hosts"):
        HostList([entry])


def test_the_default_hosts_are_exact_names():
    assert all(clean_host(host) == host for host in DEFAULT_HOSTS)


async def test_an_unlisted_host_is_refused_before_its_name_is_looked_up():
    async with proxy_for("pkg.test") as send:
        login = "Proxy-Authorization: Basic ZXhlY18xOng="
        assert (await send(f"CONNECT other.test:443 HTTP/1.1\r\n{login}\r\n\r\n")).startswith("HTTP/1.1 403")
        assert "blocked pkg.test:22" in await send("GET http://pkg.test:22/ HTTP/1.1\r\n\r\n")
        assert send.refused == [("other.test", "exec_1"), ("pkg.test:22", None)]
        assert send.looked_up == []


async def test_an_allowed_name_leads_to_a_private_address_only_if_that_is_listed(site):
    name, ip = f"pkg.test:{site.port}", f"127.0.0.1:{site.port}"
    tunnel = f"CONNECT {name} HTTP/1.1\r\n\r\nGET /page?q=1 HTTP/1.0\r\n\r\n"
    async with proxy_for(name) as send:
        assert "private address" in await send(tunnel)
        assert send.refused == [(ip, None)]
    async with proxy_for(name, ip) as send:
        assert (await send(tunnel)).endswith(DECOY)
        assert send.looked_up == ["pkg.test"]  # a second answer could have been another address


async def test_plain_http_goes_to_the_host_that_was_checked_without_the_login(site):
    name = f"pkg.test:{site.port}"
    async with proxy_for(name, f"127.0.0.1:{site.port}") as send:
        headers = "Host: other.test\r\nProxy-Authorization: Basic eDp5\r\nAccept: text/plain"
        assert (await send(f"GET http://{name}/page?q=1 HTTP/1.1\r\n{headers}\r\n\r\n")).endswith(DECOY)
    assert site.requests[-1][1] == {"Host": name, "Connection": "close", "Accept": "text/plain"}


async def test_it_goes_out_through_the_owners_proxy():
    with HttpProxy(status=403) as owners:
        name = "only-the-proxy-knows.test"
        async with proxy_for(name, link_proxy=f"http://127.0.0.1:{owners.port}") as send:
            answer = await send(f"CONNECT {name}:443 HTTP/1.1\r\n\r\n")
        assert answer.startswith("HTTP/1.1 502") and "403" in answer and str(owners.port) in answer


@pytest.mark.parametrize(
    "request_line",
    ["", "GET / HTTP/1.1", "CONNECT pkg.test HTTP/1.1", "GET ftp://pkg.test/ HTTP/1.1", "\x16\x03"],
)
async def test_what_is_no_proxy_request_is_refused(request_line):
    async with proxy_for("pkg.test") as send:
        assert (await send(f"{request_line}\r\n\r\n")).startswith("HTTP/1.1 400")
