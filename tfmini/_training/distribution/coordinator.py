"""Where a job's coordinator listens: on one address, unless the user names another."""

from __future__ import annotations

import ipaddress
import os
import socket
from collections.abc import Sequence
from contextlib import suppress

from tfmini._core.errors import FailedPreconditionError

_VARIABLE = "JAX_COORDINATOR_BIND_ADDRESS"


def locate(addresses: Sequence[str], rank: int, op: str) -> tuple[str, str | None]:
    """Where worker `rank` reaches the coordinator, and where the chief, rank 0, has it listen."""
    chief, *others = addresses
    host, port = _host(chief), chief.rpartition(":")[2]
    asked = os.environ.get(_VARIABLE)
    if asked and not rank:
        is_wildcard = _host(asked) in ("::", "0.0.0.0")
        return (asked if _is_loopback(host) and not is_wildcard else chief), asked
    outside = [each for each in map(_host, others) if not _is_loopback(each)]
    if outside and _is_loopback(host) and host != "localhost" and host not in _resolved(host):
        # Debian gives a host's own name 127.0.1.1, where other hosts know it by its real address.
        routes = {own for each in outside if (own := _own_address(each, "connect", 9))}
        if len(routes) == 1:
            (own,) = routes
            chief = f"[{own}]:{port}" if ":" in own else f"{own}:{port}"
        fault = f"is a loopback address here, and no one interface leads to {outside}"
        can_listen = len(routes) == 1
    else:
        fault = "is no address of this machine, as behind NAT"
        can_listen = not rank and bool(_own_address(host, "bind", 0))
    if not (rank or can_listen):
        raise FailedPreconditionError(
            f"{op}: the chief's address in TF_CONFIG, {chief}, {fault}. List the address to listen "
            f"on there, or set {_VARIABLE} to it. [::]:{port} means all interfaces."
        )
    return chief, None if rank else chief


def _host(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")


def _resolved(host: str) -> list[str]:
    try:
        return [str(found[4][0]) for found in socket.getaddrinfo(host, None)]
    except OSError:
        return []


def _is_loopback(host: str) -> bool:
    return {ipaddress.ip_address(ip).is_loopback for ip in _resolved(host)} == {True}


def _own_address(host: str, how: str, port: int) -> str | None:
    """A socket's address after it can "bind" or "connect" to `host`. By UDP, that sends nothing."""
    for ip in _resolved(host):
        family = socket.AF_INET6 if ":" in ip else socket.AF_INET
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            getattr(probe, how)((ip, port))
            return str(probe.getsockname()[0])
    return None
