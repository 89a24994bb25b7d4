import codecs

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from herdr_mcp.net.failures import NetError
from herdr_mcp.net.http import request
from tests.support.home import free_port
from tests.support.proxies import PROXY_ONLY_NAME, Forwarder, HttpProxy, SocksProxy
from tests.support.tls import TlsFront


async def failure(settings, url, **options):
    with pytest.raises(NetError) as caught:
        await request(settings, "GET", url, **options)
    return caught.value


async def test_a_request_arrives_whole_over_tls(settings, front):
    url = f"{front.origin}/a b/é?x=1%202#private"
    response = await request(settings(), "POST", url, headers={"X-Note": "hi"}, body=b"x" * 500_000)
    seen = response.json()
    assert (response.status, seen["target"], seen["body"]) == (200, "/a%20b/%C3%A9?x=1%202", "x" * 500_000)
    assert seen["headers"]["x-note"] == "hi"
    assert seen["headers"]["host"] == f"localhost:{front.port}"


@pytest.mark.parametrize("scheme", ["http", "https", "socks5", "socks5h"])
async def test_every_kind_of_proxy_gets_the_name_unresolved(settings, front, authority, scheme, monkeypatch):
    tls = authority.server_context() if scheme == "https" else None
    with SocksProxy() if "socks" in scheme else HttpProxy(tls=tls) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://localhost:{proxy.port}")
        assert (await request(settings(), "GET", front.proxy_only_origin)).status == 200
        assert proxy.carried == [(PROXY_ONLY_NAME, front.port)]


async def test_loopback_is_never_sent_to_a_proxy(settings, site):
    with HttpProxy() as proxy:
        assert (await request(settings(link_proxy=proxy.url), "GET", site.origin)).status == 200
        assert proxy.accepted == 0


@pytest.mark.parametrize(
    ("make", "scheme", "kind", "words"),
    [
        (lambda: HttpProxy(status=407), "http", "proxy_login", "needs a login"),
        (lambda: SocksProxy(needs_login=True), "socks5", "proxy_login", "needs a login"),
        (lambda: HttpProxy(status=403), "http", "proxy", "HTTP 403"),
        (SocksProxy, "http", "proxy", "write socks5://"),
        (HttpProxy, "socks5", "proxy", "no SOCKS5 connection"),
    ],
)
async def test_a_proxy_that_refuses_is_named_with_its_reason(settings, front, make, scheme, kind, words):
    with make() as proxy:
        error = await failure(
            settings(link_proxy=f"{scheme}://127.0.0.1:{proxy.port}"), front.proxy_only_origin
        )
    assert error.kind == kind
    assert words in error.message
    assert "HERDR_LINK_PROXY" in error.message


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("host", ["127.0.0.1", "proxy.invalid"])
async def test_a_dead_proxy_is_the_proxys_failure(settings, front, scheme, host):
    error = await failure(settings(link_proxy=f"{scheme}://{host}:{free_port()}"), front.proxy_only_origin)
    assert error.kind == "proxy"
    assert "can't be reached" in error.message


async def test_a_pac_setting_is_mentioned_when_direct_fails_and_never_fetched(settings, site, scutil):
    scutil(ProxyAutoConfigEnable=1, ProxyAutoConfigURLString=f"{site.origin}/p.pac")
    assert "PAC" in (await failure(settings(), f"https://{PROXY_ONLY_NAME}")).message
    assert site.requests == []


async def test_network_failures_are_told_apart(settings):
    assert (await failure(settings(), f"https://{PROXY_ONLY_NAME}")).kind == "dns"
    assert (await failure(settings(), f"http://127.0.0.1:{free_port()}")).kind == "refused"
    with Forwarder() as nowhere:
        assert (await failure(settings(), nowhere.origin)).kind == "closed"
        assert (await failure(settings(), f"https://localhost:{nowhere.port}")).kind in ("closed", "tls")
        nowhere.black_hole()
        assert (await failure(settings(), nowhere.origin, timeout=0.1)).kind == "timeout"


async def test_an_untrusted_issuer_is_named_and_gets_no_request(settings, front, site):
    error = await failure(settings(link_ca_file=None), front.origin)
    assert (error.kind, error.issuer) == ("tls", "CN=Test Authority")
    assert "HERDR_LINK_CA_FILE" in error.message
    assert site.requests == []


@pytest.mark.parametrize(
    ("name", "days", "words"), [("other.invalid", 9, "mismatch"), ("localhost", -1, "expired")]
)
async def test_a_trusted_issuer_does_not_excuse_a_bad_certificate(
    settings, site, authority, name, days, words
):
    with TlsFront(authority, site.server_port, name, days=days) as front:
        error = await failure(settings(), front.origin)
    assert (error.kind, error.issuer) == ("tls", None)
    assert words in error.message


@pytest.mark.parametrize("form", ["der", "utf16", "comments"])
async def test_the_ca_file_works_as_tools_really_save_it(settings, front, authority, tmp_path, form):
    pem = authority.file.read_text()
    (tmp_path / "ca").write_bytes(
        {
            "der": authority.certificate.public_bytes(Encoding.DER),
            "utf16": pem.replace("\n", "\r\n").encode("utf-16"),
            "comments": codecs.BOM_UTF8 + f"# Société\n{pem}".encode(),
        }[form]
    )
    assert (await request(settings(link_ca_file=str(tmp_path / "ca")), "GET", front.origin)).status == 200


@pytest.mark.parametrize("content", [None, "", "not a certificate"])
async def test_a_bad_ca_file_is_named(settings, front, tmp_path, content):
    if content is not None:
        (tmp_path / "ca").write_text(content)
    error = await failure(settings(link_ca_file=str(tmp_path / "ca")), front.origin)
    assert f"HERDR_LINK_CA_FILE names {tmp_path / 'ca'}" in error.message


async def test_a_redirect_is_returned_not_followed(settings, site):
    site.answers["/old"] = b"HTTP/1.1 302 Found\r\nLocation: /new\r\nContent-Length: 0\r\n\r\n"
    response = await request(settings(), "GET", f"{site.origin}/old")
    assert (response.status, response.headers["location"], len(site.requests)) == (302, "/new", 1)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\n" + b"x" * 101, "too_large"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\nshort", "closed"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "protocol"),
    ],
)
async def test_a_bad_answer_is_refused(settings, site, answer, kind):
    site.answers["/"] = answer
    assert (await failure(settings(), site.origin, max_bytes=100)).kind == kind


async def test_a_header_cannot_smuggle_another_and_is_not_echoed(settings, site):
    error = await failure(settings(), site.origin, headers={"authorization": "sesame\r\nX-Admin: 1"})
    assert "sesame" not in error.message
    assert site.requests == []


@pytest.mark.parametrize(
    "url",
    ["http://edge.invalid/", "ftp://localhost/", "https://me:sesame@edge.invalid/", "https://a b/", "sesame"],
)
async def test_an_address_we_do_not_dial_is_refused_without_quoting_it(settings, url):
    error = await failure(settings(), url)
    assert error.kind == "address"
    assert "sesame" not in error.message
