"""What may lie between a site and its coordinator, all on loopback: a slow or cut cable, and a real Squid."""

import queue
import select
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from deployment.harness import installed, until

from wardround.common.deployment.processes import LOOPBACK, free_port

USER, PASSWORD = "ward", "s3cret#1"
QUOTED_PASSWORD = "s3cret%231"
PASSWORD_HASH = "$apr1$wardsalt$sP4wkmk5ABSAg4RsZkUgh/"  # openssl passwd -apr1


class Cable:
    """From `address` to the port `to`. While it is `cut`, whatever is sent is lost.

    With a `round_trip` in seconds and `bits` a second each way, it is slow. All its connections share those bits.
    """

    def __init__(self, address, to, round_trip=0, bits=None):
        self.cut, self.carried, self._to = False, [0, 0], (LOOPBACK, to)
        self._delay, self._bits = round_trip / 2, bits
        self._busy_until, self._lock = [0, 0], threading.Lock()
        self._server = socket.create_server((LOOPBACK, int(address.rpartition(":")[2])))
        _start(self._accept)

    def close(self):
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                _start(self._carry, self._server.accept()[0])

    def _carry(self, near):
        time.sleep(2 * self._delay)  # TCP's handshake.
        lost, lanes = False, [queue.Queue(), queue.Queue()]
        with suppress(OSError), near, socket.create_connection(self._to) as far:
            ends = [near, far]
            for end in ends:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            senders = [_start(_deliver, lane, end) for lane, end in zip(lanes, ends[::-1], strict=True)]
            with suppress(OSError, EOFError):
                while self.cut or not lost:
                    for end in select.select(ends, [], [], 0.2)[0]:
                        if not (data := end.recv(1 << 14)):
                            raise EOFError
                        if not (lost := lost or self.cut):
                            lanes[ends.index(end)].put((self._arrival(ends.index(end), len(data)), data))
            for lane, sender in zip(lanes, senders, strict=True):
                lane.put(None)
                sender.join()

    def _arrival(self, way, size):
        with self._lock:
            self.carried[way] += size
            sending = 8 * size / self._bits if self._bits else 0
            self._busy_until[way] = max(self._busy_until[way], time.monotonic()) + sending
            return self._busy_until[way] + self._delay


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _deliver(lane, end):
    with suppress(OSError):
        for arrival, data in iter(lane.get, None):
            time.sleep(max(arrival - time.monotonic(), 0))
            end.sendall(data)


class Squid:
    """One port is open, one asks for a password, and one blocks everything. It reaches loopback only."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = {name: free_port() for name in ("open", "password", "blocking")}

    def url(self, port, login=""):
        return f"http://{login}{'@' * bool(login)}{LOOPBACK}:{self.ports[port]}"

    def log(self):
        return (self.folder / "access.log").read_text()

    def settings(self):
        ports = "".join(f"http_port {LOOPBACK}:{port} name={name}\n" for name, port in self.ports.items())
        return f"""{ports}
auth_param basic program /usr/lib/squid/basic_ncsa_auth {self.folder}/passwords
acl here dst -n {LOOPBACK}
acl open myportname open
acl guarded myportname password
acl known proxy_auth REQUIRED
http_access deny !here
http_access allow open
http_access allow guarded known
http_access deny all
access_log stdio:{self.folder}/access.log
cache_log {self.folder}/cache.log
cache deny all
pid_filename none
pinger_enable off
visible_hostname localhost
dns_nameservers {LOOPBACK}
max_filedescriptors 1024
shutdown_lifetime 0 seconds
"""


@contextmanager
def squid():
    program = installed("squid")
    with tempfile.TemporaryDirectory() as name:
        proxy = Squid(Path(name))
        proxy.folder.chmod(0o777)  # Started by root, Squid becomes another user.
        (proxy.folder / "passwords").write_text(f"{USER}:{PASSWORD_HASH}\n")
        (proxy.folder / "squid.conf").write_text(proxy.settings())
        service = f"wardround{proxy.ports['open']}"
        with subprocess.Popen([program, "-N", "-n", service, "-f", proxy.folder / "squid.conf"]) as process:
            try:
                until(lambda: all(map(_listens, proxy.ports.values())), 30)
                yield proxy
            finally:
                process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
