"""Decides which addresses a download may connect to."""

import ipaddress
import socket
from collections.abc import Callable, Sequence

from ccd.core.errors import ItemFailure, Rejection

# From a host name to its IP addresses. It raises `socket.gaierror` as `getaddrinfo` does.
Resolver = Callable[[str], Sequence[str]]

# Looked up, never contacted: it exists wherever names can be resolved at all.
_KNOWN_NAME = "a.root-servers.net"
_NO_SUCH_NAME = {socket.EAI_NONAME, getattr(socket, "EAI_NODATA", socket.EAI_NONAME)}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class Unreachable(ItemFailure):
    """No server was reached, so the fault may lie with this machine's own connection."""


def resolve_with_system(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def checked_addresses(
    host: str, resolve: Resolver, *, allow_private: bool, has_proxy: bool = False
) -> Sequence[str]:
    """Behind a proxy, this machine may know no outside name. The proxy then has the last word."""
    addresses: Sequence[str] = [host] if _is_address(host) else []
    if not (addresses or (has_proxy and allow_private)):
        addresses = _look_up(host, resolve, may_fail=has_proxy)
    if not allow_private and not all(map(is_public, addresses)):
        raise Rejection(
            "address_not_allowed",
            f"{host} is a private address, and download.allow_private_addresses is off",
        )
    return [host] if has_proxy else addresses


def is_loopback(host: str) -> bool:
    is_named = f".{host}".rstrip(".").endswith(".localhost")
    return is_named or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        # These forms carry an IPv4 address, which is where the packets end up.
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if carried := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(carried))
        if address.is_site_local:
            return False
    return address.is_global and not address.is_multicast and not address.is_reserved


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _look_up(host: str, resolve: Resolver, *, may_fail: bool) -> Sequence[str]:
    try:
        return resolve(host)
    except (OSError, UnicodeError) as error:
        if may_fail:
            return []
        if isinstance(error, UnicodeError):
            raise Rejection("dead_link", "its host name is not valid") from None
        # Some systems say "no such name" of every name when they are offline.
        if error.errno in _NO_SUCH_NAME and is_online(resolve):
            raise Rejection("dead_link", f"the name {host} does not exist") from None
        raise Unreachable(f"cannot look up {host}; is this machine online?") from None


def is_online(resolve: Resolver = resolve_with_system) -> bool:
    try:
        return bool(resolve(_KNOWN_NAME))
    except OSError:
        return False
