"""`ralph-hil sim` as another process, and a relay in front of its probe that plays the faults of a bench."""

import json
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ralph_hil.config.real import RealBoard

RALPH_HIL = [sys.executable, "-m", "ralph_hil"]
TRANSFER_ERROR = 10
_TAR, _DRW = 0x04, 0x0C


class Sim:
    def __init__(self, folder: Path, *arguments: str | Path) -> None:
        command = [*RALPH_HIL, "sim", "--json", "--duration", "900", *arguments]
        self.process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE)
        addresses = json.loads(self.process.stdout.readline())
        self.probe, self.port, self.pty = addresses["probe"], addresses["port"], addresses["pty"]

    def config(self, **keys) -> RealBoard:
        return RealBoard(**{"target": "stm32f407vg", "probe": self.probe, "port": self.port} | keys)

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def __enter__(self) -> "Sim":
        return self

    def __exit__(self, *_) -> None:
        if self.process.returncode is None:
            self.kill()


def tcp_port(address: str) -> int:
    return int(address.rpartition(":")[2])


class Relay:
    """`fault(request, address, forward)` returns the reply to one request; `address` is that of the last transfer."""

    def __init__(self, probe: str, fault: Callable) -> None:
        self.most_clients = 0
        self._clients = 0
        self._upstream = ("127.0.0.1", tcp_port(probe))
        self._fault = fault
        self._server = socket.create_server(("127.0.0.1", 0))
        self.probe = f"remote:127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._server.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        self._clients += 1
        self.most_clients = max(self.most_clients, self._clients)
        with suppress(OSError, ValueError), client, socket.create_connection(self._upstream) as server:
            replies, address = server.makefile("rb"), None

            def forward(request):
                server.sendall(json.dumps(request).encode() + b"\n")
                return json.loads(replies.readline())

            for line in client.makefile("rb"):
                request = json.loads(line)
                if request["request"] == "write_ap" and request["arguments"][0] == _TAR:
                    address = request["arguments"][1]
                if reply := self._fault(request, address, forward):
                    client.sendall(json.dumps(reply).encode() + b"\n")
        self._clients -= 1


@contextmanager
def relayed(probe: str, fault: Callable = lambda request, _, forward: forward(request)) -> Iterator[Relay]:
    relay = Relay(probe, fault)
    try:
        yield relay
    finally:
        relay.close()


def is_memory_read(request) -> bool:
    return request["request"] == "read_ap" and request["arguments"][0] == _DRW


def no_answer(request) -> dict:
    return {"id": request["id"], "status": TRANSFER_ERROR, "error": "No ACK"}
