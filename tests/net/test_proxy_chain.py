import pytest
from hypothesis import given
from hypothesis import strategies as st

from herdr_mcp.net.addresses import Address, parse_url
from herdr_mcp.net.failures import NetError
from herdr_mcp.net.proxies import Proxy, find_proxy, is_exempt, parse_proxy
from herdr_mcp.net.routes import last_good_first, plan_routes, remember_route
from herdr_mcp.net.system_proxy import parse_scutil

EDGE = Address("mcp.example.com", 443)


def system_settings(*names):
    values = {"Enable": 1, "Port": 8080}
    return {name + key: value for name in names for key, value in (values | {"Proxy": name}).items()}


def test_the_chain_is_followed_in_order(settings, scutil, monkeypatch):
    variables = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
    scutil(**system_settings("HTTPS", "HTTP", "SOCKS"))
    for variable in variables:
        monkeypatch.setenv(variable, "http://proxy:3128")
    assert find_proxy(settings(link_proxy="first:1"), EDGE).source == "HERDR_LINK_PROXY"
    for variable in variables:
        assert find_proxy(settings(), EDGE).source == variable
        monkeypatch.setenv(variable, " ")
    assert str(find_proxy(settings(), EDGE)) == "http://https:8080"
    scutil(**system_settings("HTTPS", "HTTP", "SOCKS") | {"HTTPSEnable": 0})
    assert str(find_proxy(settings(), EDGE)) == "http://http:8080"
    scutil(**system_settings("SOCKS"))
    assert str(find_proxy(settings(), EDGE)) == "socks5://socks:8080"
    scutil()
    assert find_proxy(settings(), EDGE) is None


@pytest.mark.parametrize("variable", ["NO_PROXY", "no_proxy"])
def test_no_proxy_overrules_all_but_the_links_own_proxy(settings, scutil, monkeypatch, variable):
    scutil(**system_settings("HTTPS"))
    monkeypatch.setenv("HTTPS_PROXY", "proxy:3128")
    monkeypatch.setenv(variable, "localhost, example.com")
    assert find_proxy(settings(), EDGE) is None
    assert find_proxy(settings(link_proxy="first:1"), EDGE).source == "HERDR_LINK_PROXY"


@pytest.mark.parametrize(
    ("host", "exempting", "not_exempting"),
    [
        (
            "mcp.example.com",
            "* example.com .example.com *.example.com MCP.Example.com. example.com:443 mcp.* *example.com",
            "ample.com example.com:80 a.mcp.example.com . : 10.0.0.0/8",
        ),
        ("10.1.2.3", "* 10.1.2.3 10.0.0.0/8 10.1/16 10.1.2.3:443 10.*", "2.3 10.2/16 ::/0 10.1.2.3:1"),
        ("fd00::1", "* fd00::1 [fd00::1] [fd00::1]:443 fd00::/8", "::1 [fd00::1]:80"),
    ],
)
def test_no_proxy_entries_as_people_write_them(host, exempting, not_exempting):
    entries = f"{exempting} {not_exempting}".split()
    assert [entry for entry in entries if is_exempt(Address(host, 443), [entry])] == exempting.split()


def test_the_systems_exceptions_are_honoured(settings, scutil):
    scutil(**system_settings("HTTPS"), ExceptionsList=["*.local", "169.254/16"], ExcludeSimpleHostnames=1)
    assert find_proxy(settings(), EDGE).source == "system"
    for host in ("nas.local", "169.254.1.1", "intranet"):
        assert find_proxy(settings(), Address(host, 443)) is None


def test_one_interfaces_settings_are_not_the_systems():
    inner = "HTTPSEnable : 1\nHTTPSProxy : inner\nHTTPSPort : 1"
    text = f"<dictionary> {{\n__SCOPED__ : <dictionary> {{\nen0 : <dictionary> {{\n{inner}\n}}\n}}\n}}"
    assert parse_scutil(text).url is None


def test_pac_is_reported_with_what_to_set_unless_a_fixed_proxy_is_there_too(settings, scutil):
    scutil(ProxyAutoConfigEnable=1, ProxyAutoConfigURLString="http://pac.invalid/sesame.pac")
    found = find_proxy(settings(), EDGE)
    assert found.kind == "proxy_pac"
    assert "Set HERDR_LINK_PROXY" in found.message
    scutil(ProxyAutoConfigEnable=1, **system_settings("HTTP"))
    assert isinstance(find_proxy(settings(), EDGE), Proxy)
    assert parse_proxy("http://pac.invalid/proxy.pac", "HTTPS_PROXY").kind == "proxy_pac"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("proxy:3128", "http://proxy:3128"),
        (" HTTP://Proxy:3128/ ", "http://proxy:3128"),
        ("socks5://proxy", "socks5://proxy:1080"),
        ("socks://127.0.0.1:7891/", "socks5://127.0.0.1:7891"),
        ("socks5h://[::1]:9", "socks5h://[::1]:9"),
        ("https://proxy", "https://proxy:443"),
    ],
)
def test_a_proxy_as_people_type_it(typed, meant):
    assert str(parse_proxy(typed, "HTTPS_PROXY")) == meant


@pytest.mark.parametrize(
    ("typed", "kind"),
    [
        ("http://alice:sesame@proxy:1", "proxy_login"),
        ("alice:sesame@proxy", "proxy_login"),
        ("socks5://alice:1/sesame#@proxy", "proxy_login"),
        ("http://proxy:1:alice:sesame", "proxy"),
        ("socks4://sesame:1", "proxy"),
    ],
)
def test_a_login_or_a_malformed_proxy_is_refused_and_not_kept(typed, kind):
    found = parse_proxy(typed, "HTTPS_PROXY")
    assert found.kind == kind
    assert "HTTPS_PROXY" in found.message
    assert "sesame" not in repr(found)
    assert "alice" not in repr(found)


PIECES = [
    "http://",
    "https://",
    "socks5://",
    "a",
    "1",
    ".",
    ":",
    "/",
    "[",
    "]",
    "::",
    "*",
    "%",
    " : ",
    "{",
    "}",
    "\n",
]
URL_LIKE = st.lists(st.sampled_from(PIECES) | st.text(st.characters(), max_size=2), max_size=9).map("".join)


@given(URL_LIKE)
def test_any_text_gives_a_result_or_a_clean_refusal(text):
    found = parse_proxy(text, "ALL_PROXY")
    assert not isinstance(found, Proxy) or parse_proxy(str(found), "ALL_PROXY") == found
    assert is_exempt(EDGE, [text, "example.com"])
    assert is_exempt(Address("10.0.0.1", 443), [text, "10/8"])
    assert not parse_scutil(text).automatic
    try:
        address, target = parse_url(f"https://{text}")
    except NetError as error:
        assert error.kind == "address"
    else:
        assert all("!" <= char <= "~" for char in f"{address}{target}")


def summary(routes):
    return [(route.address.host[0], route.kind, route.to_json()["proxy_source"]) for route in routes]


def test_routes_are_planned_in_order_for_both_names_of_the_edge(settings, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "ambient:1")
    chosen = settings(link_proxy="chosen:1", link_relays=("wss://relay.invalid",))
    ways = [
        ("proxy", "HERDR_LINK_PROXY"),
        ("direct", None),
        ("proxy", "HTTPS_PROXY"),
        ("relay", "HERDR_LINK_PROXY"),
        ("relay", None),
        ("relay", "HTTPS_PROXY"),
    ]
    routes = plan_routes(chosen, ["https://custom.invalid", "https://workers.invalid"])
    assert summary(routes) == [(name, *way) for way in ways for name in "cw"]


def test_plain_text_never_leaves_this_computer(settings):
    elsewhere = settings(link_proxy="proxy.invalid:1", link_relays=("wss://relay.invalid",))
    assert summary(plan_routes(elsewhere, ["http://127.0.0.1:8771"])) == [("1", "direct", None)]
    with pytest.raises(NetError, match="loopback only"):
        plan_routes(settings(), ["http://edge.invalid"])


def test_the_last_good_route_is_first_until_the_settings_change(settings, tmp_path):
    routes = plan_routes(settings(link_proxy="old:1"), ["https://edge.invalid"])
    remember_route(tmp_path, routes, routes[1])
    assert last_good_first(tmp_path, routes) == routes[::-1]
    changed = plan_routes(settings(link_proxy="new:1"), ["https://edge.invalid"])
    assert last_good_first(tmp_path, changed) == changed
    (tmp_path / "link-route.json").write_bytes(b"\xff{")
    assert last_good_first(tmp_path, routes) == routes
