"""The guards on where a request may go. Should one fail here, the connection still ends on loopback."""

import pytest

from herdr_mcp.net.addresses import is_public
from herdr_mcp.net.failures import NetError
from herdr_mcp.net.http import check_guarded_url, guarded_request, request
from tests.support.proxies import PROXY_ONLY_NAME, HttpProxy

PUBLIC = "93.184.215.14"  # only ever judged, never dialled


@pytest.fixture
def pretend_public(monkeypatch):
    """127.0.0.1 plays the internet, and ::1 the LAN."""
    monkeypatch.setattr("herdr_mcp.net.http.is_public", lambda address: address == "127.0.0.1")


def resolving_to(*answers):
    async def resolver(host):
        if host == "127.0.0.1":
            return [host]
        resolver.asked.append(host)
        return list(answers)

    resolver.asked = []
    return resolver


def test_only_addresses_on_the_open_internet_are_public():
    public = [PUBLIC, "2606:4700::1", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"]
    others = """0.0.0.0 127.0.0.2 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 192.0.0.8
        198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1
        64:ff9b::10.0.0.1 2002:a00:1:: 2001::1 example.com"""
    assert [address for address in public + others.split() if is_public(address)] == public


@pytest.mark.parametrize(
    "host",
    [
        "localhost",
        "a.LOCALHOST.",
        "127.0.0.1",
        "[::1]",
        "[::ffff:127.0.0.1]",
        "127.1",
        "2130706433",
        "0x7f.1",
    ],
)
def test_loopback_is_refused_however_it_is_spelled(settings, host):
    with pytest.raises(NetError, match="not a public address"):
        check_guarded_url(settings(), f"https://{host}/")


async def test_a_name_that_resolves_to_loopback_is_refused_before_any_connection(settings, front):
    with pytest.raises(NetError, match=f"adding {PROXY_ONLY_NAME}:{front.port} to HERDR_MCP_OUTBOUND_ALLOW"):
        await guarded_request(settings(), "GET", front.proxy_only_origin, resolver=resolving_to("127.0.0.1"))
    assert front.accepted == 0


async def test_a_public_name_goes_through_the_proxy_only_if_every_address_is_public(
    settings, front, pretend_public
):
    with HttpProxy() as proxy:
        chosen, url = settings(link_proxy=proxy.url), front.proxy_only_origin
        with pytest.raises(NetError, match="not a public address"):
            await guarded_request(chosen, "GET", url, resolver=resolving_to("127.0.0.1", "::1"))
        with pytest.raises(NetError, match="If only a proxy can"):
            await guarded_request(chosen, "GET", url)
        assert proxy.accepted == 0
        assert (await guarded_request(chosen, "GET", url, resolver=resolving_to("127.0.0.1"))).status == 200
        assert proxy.carried == [(PROXY_ONLY_NAME, front.port)]


async def test_the_connection_goes_to_the_answer_that_was_checked(settings, front, pretend_public):
    resolver = resolving_to("127.0.0.1")
    assert (
        await guarded_request(settings(), "GET", front.proxy_only_origin, resolver=resolver)
    ).status == 200
    assert resolver.asked == [PROXY_ONLY_NAME]


async def test_the_owner_can_allow_one_host_and_port(settings, site, front):
    allowing = settings(outbound_allow=("nonsense", f"127.0.0.1:{site.server_port}"))
    assert (await guarded_request(allowing, "POST", site.origin, body=b"hi")).json()["body"] == "hi"
    with pytest.raises(NetError, match="not a public address"):
        await guarded_request(allowing, "GET", f"https://127.0.0.1:{front.port}")


async def test_a_lan_webhook_may_be_plain_and_skips_the_proxy(settings, site):
    url, resolver = f"http://assistant.invalid:{site.server_port}/hook", resolving_to("127.0.0.1")
    with HttpProxy() as proxy:
        response = await request(settings(link_proxy=proxy.url), "POST", url, lan=True, resolver=resolver)
        assert (response.status, proxy.accepted) == (200, 0)


async def test_plain_text_for_the_lan_never_goes_to_a_public_address(settings, site, pretend_public):
    url = f"http://assistant.invalid:{site.server_port}/hook"
    with pytest.raises(NetError, match="for the LAN only"):
        await request(settings(), "POST", url, lan=True, resolver=resolving_to("127.0.0.1"))
    assert site.requests == []
