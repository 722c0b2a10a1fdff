"""Authenticated, encrypted messages between the processes of one launch, over ZeroMQ.

Each process has an inbox, and an outbox for each process that it writes to. A link is never made again: once
its outbox cannot be written to, the peer is dead or has stopped answering ZeroMQ's heartbeats. Those come
from ZeroMQ's own thread, so a peer that is merely busy keeps its links.

Links use TCP with CURVE. Workers on one Linux host spare the encryption: they use an abstract Unix socket,
which only the kernel can read, with the launch's secret as the password. Their large messages go through
shared memory, and the socket then only says that one is there.
"""

import hmac
import random
import socket
import struct
import sys
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import zmq
from zmq.auth.thread import ThreadAuthenticator

from sparkgb.core.base.packing import Arrays, pack, pack_into, unpack
from sparkgb.engines.resident.failures import LinkLost, Unreachable
from sparkgb.engines.resident.shared_memory import SharedMemory, attach

COORDINATOR = -1

# The sender's name, how many messages it has sent us before, how many of ours it has read (or 0 unless it has
# our shared memory), and the size of this one if it lies in the sender's.
_HEADER = struct.Struct("<qqqq")
_SHARED_FROM = 2**15  # bytes
_DOMAIN = "sparkgb"
_HAS_LOCAL_SOCKETS = sys.platform == "linux"
_LONGEST_CONNECT = 10.0
_POLL_MS = 10


class Network(NamedTuple):
    """What all processes of a launch share. The keys are made for it, and travel as its tasks do."""

    public_key: bytes
    secret_key: bytes
    ports: Sequence[int] | None
    timeout: float

    @staticmethod
    def new(ports: range | None, timeout: float) -> "Network":
        return Network(*zmq.curve_keypair(), ports, timeout)

    def callback(self, domain: str, key: bytes) -> bool:
        """For ZeroMQ's authenticator. Without one, CURVE encrypts but lets any client in."""
        return key == self.public_key


class Messenger:
    def __init__(
        self, name: int, network: Network, host: str | None = None, bind_host: str | None = None
    ) -> None:
        """Without a `host`, it can only send."""
        self.name, self._network, self.address = name, network, ""
        self._outboxes: dict[int, zmq.Socket] = {}
        self._sockets: list[zmq.Socket] = []
        self._sent: dict[int, int] = defaultdict(int)
        self._received: dict[int, int] = defaultdict(int)
        self._waiting: dict[int, deque[Arrays]] = defaultdict(deque)
        self._shared: dict[int, SharedMemory] = {}  # ours, for each peer on this host
        self._attached: dict[int, np.ndarray | None] = {}  # theirs
        self._unread: dict[int, int] = {}  # the number of the message that ours holds, while it may be in use
        self._context = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, 16384)
        self._poller = zmq.Poller()
        self._guard = ThreadAuthenticator(self._context)
        self._guard.start()
        try:
            if host is not None:
                self._listen(host, bind_host or host)
        except (zmq.ZMQError, OSError) as error:
            self.close()
            raise Unreachable(f"{_title(name)} cannot listen on {host}: {error}") from None
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> "Messenger":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for made in self._sockets:
            made.close(linger=500)
        for memory in self._shared.values():
            memory.close()
        self._guard.stop()
        self._context.destroy(linger=0)

    def connect(self, addresses: Mapping[int, str]) -> None:
        for name, address in addresses.items():
            is_local = (
                _HAS_LOCAL_SOCKETS
                and COORDINATOR not in (name, self.name)
                and host_and_port(address)[0] == host_and_port(self.address)[0]
            )
            outbox = self._outboxes[name] = self._socket(zmq.PUSH, is_local)
            if is_local:
                outbox.plain_username, outbox.plain_password = _DOMAIN.encode(), self._network.secret_key
                with suppress(OSError, AttributeError):  # the kernel or this build of Python lacks it
                    self._shared[name], self._unread[name] = SharedMemory(), 0
            else:
                outbox.curve_serverkey = self._network.public_key
            outbox.immediate, outbox.reconnect_ivl = 1, -1
            outbox.heartbeat_ivl = int(100 * self._network.timeout)
            outbox.heartbeat_timeout = int(1000 * self._network.timeout)
            outbox.connect(self._local(address) if is_local else address)
        deadline = time.monotonic() + min(self._network.timeout, _LONGEST_CONNECT)
        for name, address in addresses.items():
            if not self._outboxes[name].poll(int(1000 * max(deadline - time.monotonic(), 0)), zmq.POLLOUT):
                raise Unreachable(
                    f"{_title(self.name)} cannot reach {_title(name)} at {address}, so a port may be blocked"
                )

    def send(self, name: int, arrays: Arrays) -> None:
        number, memory, size = self._sent[name], self._shared.get(name), 0
        if memory and name not in self._unread and sum(x.nbytes for x in arrays.values()) >= _SHARED_FROM:
            size = pack_into(memory.bytes, arrays)
        if size:
            self._unread[name] = number
        read = 0 if self._attached.get(name) is None else self._received[name]
        frames = [_HEADER.pack(self.name, number, read, size), b"" if size else pack(arrays, squeeze=True)]
        if memory and not number:
            frames.append(memory.address)
        try:
            self._outboxes[name].send_multipart(frames, zmq.NOBLOCK)
        except zmq.Again:
            raise self._lost(name) from None
        self._sent[name] += 1

    def receive(self, name: int) -> Arrays:
        """Wait for a peer for as long as every link lives."""
        while not self._waiting[name]:
            self._fetch()
        return self._waiting[name].popleft()

    def wait_until_closed(self, name: int) -> None:
        while int(self._outboxes[name].events) & zmq.POLLOUT:
            time.sleep(_POLL_MS / 1000)

    def receive_any(self) -> tuple[int, Arrays] | None:
        """The next message from anyone, or None after a moment without one."""
        name = self._fetch()
        return None if name is None else (name, self._waiting[name].popleft())

    def check_links(self) -> None:
        for name, outbox in self._outboxes.items():
            if not int(outbox.events) & zmq.POLLOUT:
                raise self._lost(name)

    def _listen(self, host: str, bind_host: str) -> None:
        self._guard.configure_curve_callback(_DOMAIN, self._network)
        self._inbox = self._socket(zmq.PULL)
        self._inbox.curve_server, self._inbox.zap_domain = True, _DOMAIN.encode()
        self._inbox.backlog = 4096
        self.address = f"tcp://{_numeric(host)}:{self._bind(_numeric(bind_host))}"
        self._poller.register(self._inbox, zmq.POLLIN)
        if _HAS_LOCAL_SOCKETS and self.name != COORDINATOR:
            self._guard.configure_plain(_DOMAIN, {_DOMAIN: self._network.secret_key.decode()})
            local = self._socket(zmq.PULL, is_local=True)
            local.plain_server, local.zap_domain = True, _DOMAIN.encode()
            local.bind(self._local(self.address))
            self._poller.register(local, zmq.POLLIN)

    def _fetch(self) -> int | None:
        if not (ready := self._poller.poll(_POLL_MS)):
            self.check_links()
            return None
        try:
            header, body, *address = ready[0][0].recv_multipart(zmq.NOBLOCK, copy=False)
        except zmq.Again:  # a heartbeat before a link's first message makes the inbox look ready
            return None
        name, number, read, size = _HEADER.unpack(header.buffer)
        if number != self._received[name]:
            raise LinkLost(f"a message from {_title(name)} went missing")
        self._received[name] += 1
        if address:
            self._attached[name] = attach(address[0].bytes)
        if read > self._unread.get(name, read):
            del self._unread[name]
        theirs = self._attached.get(name)
        data = theirs[:size].copy() if size and theirs is not None else bytearray(body.buffer)
        self._waiting[name].append(unpack(data))
        return name

    def _lost(self, name: int) -> LinkLost:
        return LinkLost(f"{_title(name)} died, or was silent for {self._network.timeout:g} seconds")

    def _socket(self, kind: int, is_local: bool = False) -> zmq.Socket:
        made = self._context.socket(kind)
        self._sockets.append(made)
        if not is_local:
            made.curve_publickey, made.curve_secretkey = self._network.public_key, self._network.secret_key
        made.ipv6, made.maxmsgsize = True, 2**32
        made.sndhwm = made.rcvhwm = 0  # a full queue would look like a dead link
        return made

    def _local(self, address: str) -> str:
        """A name that nobody without the secret can guess, and so nobody can take first."""
        return (
            "ipc://@sparkgb-"
            + hmac.new(self._network.secret_key, address.encode(), "sha256").hexdigest()[:32]
        )

    def _bind(self, host: str) -> int:
        ports = self._network.ports
        self._inbox.ipv6 = host.startswith("[")
        failure: object = "no port is left"
        for port in ["*"] if ports is None else random.Random().sample(ports, len(ports)):
            try:
                self._inbox.bind(f"tcp://{host}:{port}")
                return int(self._inbox.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
            except zmq.ZMQError as error:
                failure = error
        within = "" if ports is None else " within portRange"
        raise Unreachable(f"{_title(self.name)} cannot listen on {host}{within}: {failure}")


def _numeric(host: str) -> str:
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Unreachable(f"cannot resolve {host}: {error}") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return str(address[0]) if family == socket.AF_INET else f"[{address[0]}]"


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    return host.strip("[]"), int(port)


def _title(name: int) -> str:
    return "the coordinator" if name == COORDINATOR else f"worker {name}"
