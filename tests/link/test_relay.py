"""`relay serve`, as its operator and its clients see it."""

import os
import socket
import urllib.request

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.home import PATIENCE, Home, free_port, until
from tests.support.tls import Authority


@pytest.fixture(scope="module")
def target():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        yield listener


@pytest.fixture(scope="module")
def relay(target):
    with Home() as home:
        allowed, dead = f"localhost:{target.getsockname()[1]}", f"localhost:{free_port()}"
        flags = ("--allow", allowed.upper(), "--allow", dead, "--max-tunnels", 2, "--port", 0, "--json")
        process = home.start("relay", "serve", *flags)
        process.url, process.allowed, process.dead = process.first_json()["url"], allowed, dead
        yield process
        assert process.stop() == 0
        assert "Traceback" not in process.stderr


def dial(url, to, **options):
    return connect(f"{url}/tunnel?to={to}", proxy=None, open_timeout=PATIENCE, **options)


def refusal(url, to, **options):
    with pytest.raises(InvalidStatus) as caught, dial(url, to, **options):
        pass
    return caught.value.response.status_code


def test_bytes_pass_both_ways_and_a_close_passes_too(relay, target):
    data = os.urandom(50_000)
    with dial(relay.url, relay.allowed) as tunnel:
        with target.accept()[0] as far, far.makefile("rb") as incoming:
            tunnel.send(data)
            assert incoming.read(len(data)) == data
            far.sendall(data)
        assert b"".join(tunnel) == data
    with dial(relay.url, relay.allowed):
        far = target.accept()[0]
    with far:
        assert far.recv(1) == b""


def test_it_leads_to_the_allowed_hosts_and_nothing_else(relay, target):
    port = target.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.setblocking(False)
        elsewhere = f"localhost:{other.getsockname()[1]}"
        for to in (elsewhere, f"127.0.0.1:{port}", f"a.localhost:{port}"):
            assert refusal(relay.url, to) == 403
        for to in (
            "",
            "localhost",
            f"{relay.allowed}@{elsewhere}",
            f"{relay.allowed}&to={elsewhere}",
            "%ff:1",
        ):
            assert refusal(relay.url, to) == 400
        with pytest.raises(BlockingIOError):
            other.accept()
    assert refusal(relay.url, relay.allowed, origin="https://page.invalid") == 403
    assert refusal(relay.url, relay.dead) == 502


def test_it_is_bounded_and_gives_places_back(relay, target):
    def has_room():
        try:
            dial(relay.url, relay.dead).close()
        except InvalidStatus as error:
            return error.response.status_code == 502

    plain = relay.url.replace("ws:", "http:")
    for _ in range(3):  # these connect to the target, then fail to upgrade
        with pytest.raises(urllib.error.HTTPError, match="426"):
            urllib.request.urlopen(f"{plain}/tunnel?to={relay.allowed}")
        with target.accept()[0] as far:
            assert far.recv(1) == b""
    with (
        dial(relay.url, relay.allowed) as first,
        dial(relay.url, relay.allowed),
        target.accept()[0],
        target.accept()[0],
    ):
        assert refusal(relay.url, relay.allowed) == 503
        with pytest.raises(ConnectionClosed):
            first.send(bytes(100_000))
            first.recv()
        until(has_room)
    assert urllib.request.urlopen(f"{plain}/health").status == 200


def test_it_serves_tls_itself(home, target):
    authority, allowed = Authority(home.base), f"localhost:{target.getsockname()[1]}"
    process = home.start(
        "relay", "serve", "--allow", allowed, "--port", 0, "--cert", authority.issue(), "--json"
    )
    with (
        dial(process.first_json()["url"], allowed, ssl=authority.client_context()) as tunnel,
        target.accept()[0] as far,
    ):
        far.sendall(b"hello")
        assert tunnel.recv() == b"hello"


def test_mistakes_get_one_sentence(home, target):
    for flags, exit_code, words in [
        (("--allow", "example.com"), 2, "write HOST:PORT"),
        (("--allow", "a:1", "--port", target.getsockname()[1]), 1, "is taken"),
        (("--allow", "a:1", "--cert", __file__), 1, "Can't load a PEM certificate"),
    ]:
        done = home.run("relay", "serve", *flags, check=False)
        assert (done.returncode, words in done.stderr) == (exit_code, True)
