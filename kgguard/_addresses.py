"""Whether a host is this machine. No name is looked up, since DNS may say anything."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """True for `localhost`, 127.0.0.0/8 and `::1`. Give the host with no port and no brackets."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
