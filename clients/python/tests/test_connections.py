"""Which connections a client makes, and when."""

import grpc
import pytest
from support import DUNGEON, Relay, failure, wait_for

from dungeon_client import Client, _target


@pytest.fixture
def relay(start_server):
    with Relay(start_server()) as relay:
        yield relay


def call_both_ways(client):
    assert client.solve(DUNGEON).min_health == 7
    assert client.solve_many([DUNGEON] * 2).min_health.tolist() == [7, 7]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "http://127.0.0.1"])
def test_an_idle_client_does_not_come_back_until_it_has_a_call(relay, host):
    with Client(f"{host}:{relay.port}", timeout=120) as client:
        call_both_ways(client)
        relay.hang_up()
        assert not relay.arrived.wait(0.5)  # round_robin would be back in a tenth of a second.
        call_both_ways(client)


def test_an_idle_client_does_not_come_back_after_a_goaway(start_server):
    server = start_server("--max-connection-age=200ms")
    with Relay(server) as relay, Client(f"127.0.0.1:{relay.port}", timeout=120) as client:
        call_both_ways(client)
        relay.arrived.clear()
        wait_for(lambda: not relay.connections, "the server to hang up")
        assert not relay.arrived.wait(0.5)
        call_both_ways(client)


def test_an_idle_client_lets_go_of_the_replicas_of_a_name(relay):
    with Client(f"dns:///localhost:{relay.port}", timeout=120) as client:
        call_both_ways(client)
        wait_for(lambda: not relay.connections, "the client to hang up")
        relay.arrived.clear()
        assert not relay.arrived.wait(0.5)
        call_both_ways(client)


def test_urls(start_server, start_tls_server, tmp_path, monkeypatch):
    plain, secure = start_server().address, start_tls_server().address
    trust = grpc.ssl_channel_credentials((tmp_path / "ca.crt").read_bytes())
    for target, credentials in (f"HTTP://{plain}/", None), (f"https://{secure}", trust):
        with Client(target, credentials=credentials, retry_for=0) as client:
            assert client.solve(DUNGEON).min_health == 7
    with Client(
        f"https://{secure}", retry_for=0
    ) as client:  # The usual authorities do not know it.
        assert "CERTIFICATE_VERIFY_FAILED" in failure(client.solve, DUNGEON).message


def test_a_url_has_a_default_port():
    assert _target.parse("http://a,http://[::1]", None) == (["a:80", "[::1]:80"], None)
    assert _target.parse("https://a/", None)[0] == ["a:443"]


@pytest.mark.parametrize(
    "target, message",
    [("http://a:1/b", "alone"), ("https://me:pw@a", "alone"), ("http://a:1,https://b:1", "no TLS")],
)
def test_a_url_that_cannot_be_honoured(target, message):
    with pytest.raises(ValueError, match=message):
        Client(target)
