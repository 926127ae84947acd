"""A script that runs briefly inside a network namespace, and passes descriptors from there to its parent.

Standard input is a socket. Over it go the user and network namespaces, the TCP counters and tables, and new sockets.
The script imports only built-in modules, so that it starts quickly.
"""

import _socket
import os
import sys


def _new_socket() -> _socket.socket:
    try:
        both = _socket.socket(_socket.AF_INET6)
        both.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
    except OSError:
        return _socket.socket(_socket.AF_INET)
    return both


def _main(count: int) -> None:
    names = ["ns/user", "ns/net", "net/snmp", "net/tcp", "net/tcp6" if os.path.exists("/proc/net/tcp6") else "net/tcp"]
    descriptors = [os.open(f"/proc/self/{name}", os.O_RDONLY) for name in names]
    descriptors += [_new_socket().detach() for _ in range(count)]
    rights = b"".join(one.to_bytes(4, sys.byteorder) for one in descriptors)
    _socket.socket(fileno=0).sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])


if __name__ == "__main__":
    _main(int(sys.argv[1]))
