"""Reads the addresses of servers, and chooses gRPC's options for each."""

import re
from collections.abc import Sequence

import grpc

_URL = re.compile(r"(https?)://(\[[^\]]+\]|[^/:@?#\[]+)(:\d+)?/?", re.IGNORECASE)
_LOOPBACK = re.compile(r"(dns:/*)?(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")
# Targets that cannot stand for several replicas: localhost, an IP address and a Unix socket.
_ONE_SERVER = re.compile(
    r"(localhost|(dns:/*)?(\d+(\.\d+){3}|\[.+\]))(:\d+)?|unix(-abstract)?:[^,]+"
)
_REPLY_WINDOW = 4 << 20  # The largest reply at the default limits.


def parse(
    target: str | Sequence[str], credentials: grpc.ChannelCredentials | None
) -> tuple[list[str], grpc.ChannelCredentials | None]:
    """A gRPC target for each replica, and the credentials for all of them."""
    texts = target if isinstance(target, Sequence) and not isinstance(target, str) else [target]
    parts = _expand(texts) if all(isinstance(text, str) for text in texts) else []
    if not parts or not all(parts):
        raise ValueError(f"the target is {target!r}; expected one such as 'localhost:50051'")
    # TLS is for every replica or for none, so that failing over never drops it.
    if credentials is None and any(part.lower().startswith("https://") for part in parts):
        credentials = grpc.ssl_channel_credentials()
    return [_from_url(part, credentials is not None) for part in parts], credentials


def channel_options(target: str, patience: float) -> dict[str, str | int]:
    one_server = _ONE_SERVER.fullmatch(target)
    options: dict[str, str | int] = {
        "grpc.primary_user_agent": "dungeon-client",
        "grpc.max_receive_message_length": -1,
        "SingleThreadedUnaryStream": 1,  # Or else gRPC starts a thread for each call.
        # A name may stand for many replicas, which come and go. round_robin redials each one that
        # hangs up until the channel is idle, whereas pick_first waits for a call.
        "grpc.lb_policy_name": "pick_first" if one_server else "round_robin",
        "grpc.client_idle_timeout_ms": 60_000 if one_server else 1000,
        "grpc.dns_min_time_between_resolutions_ms": 2000,
        "grpc.initial_reconnect_backoff_ms": 100,
        "grpc.max_reconnect_backoff_ms": 2000,
        **_silence_options(patience),
    }
    if is_unix(target):
        options["grpc.default_authority"] = "localhost"  # The server refuses a path as a name.
    if _LOOPBACK.fullmatch(target):
        options["grpc.enable_http_proxy"] = 0
    return options


def is_unix(target: str) -> bool:
    return target.startswith(("unix:", "unix-abstract:"))


def _silence_options(seconds: float) -> dict[str, int]:
    """Makes gRPC drop a connection on which the server has sent nothing for this long.

    A server that is reading a request sends window updates. After half the time without any, gRPC
    sends a ping, which a live server answers even while the call waits in its queue.
    """
    whole_ms = int(min(seconds * 1000, 2**31 - 2))  # One more would mean no limit.
    half_ms = whole_ms // 2
    return {
        "grpc.min_reconnect_backoff_ms": whole_ms,  # Despite its name, the time to connect.
        "grpc.keepalive_time_ms": half_ms,
        "grpc.keepalive_timeout_ms": half_ms,
        "grpc.http2.ping_timeout_ms": half_ms,
        "grpc.http2.max_pings_without_data": 0,
        # gRPC would also ping to size its window. On a slow link those pings wait behind the
        # requests and time out, so the window is fixed.
        "grpc.http2.bdp_probe": 0,
        "grpc.http2.lookahead_bytes": _REPLY_WINDOW,
    }


def _expand(targets: Sequence[str]) -> list[str]:
    """Splits lists of addresses, whose whole text gRPC would send as the host's name."""
    # "unix:/a,/b" is gRPC's own list of paths, and stays whole.
    parts = (part.strip() for target in targets for part in re.split(",(?!/)", target))
    return [re.sub("^ipv[46]:", "", part) for part in parts]


def _from_url(target: str, tls: bool) -> str:
    if not target.lower().startswith(("http://", "https://")):
        return target
    url = _URL.fullmatch(target)
    if not url:
        raise ValueError(
            "a target's URL must hold a host and a port alone, as in http://host:50051"
        )
    scheme, host, port = url.groups()
    if tls and scheme.lower() == "http":
        raise ValueError(f"{target} has no TLS, which credentials and https:// need; use https://")
    default_port = ":443" if tls else ":80"
    return f"{host}{port or default_port}"
