"""Two network namespaces, joined only by a link that delays packets and can be cut. Needs root on Linux."""

import os
import select
import shutil
import struct
import subprocess
import threading
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Self

_TUN = Path("/dev/net/tun")
_TUNSETIFF, _BARE_IP_PACKETS = 0x400454CA, 0x1001


def _ip(*arguments: str) -> None:
    subprocess.run(["ip", *arguments], check=True)


class SlowLink(ExitStack):
    # From a range that is set aside for documentation.
    addresses = "192.0.2.1", "192.0.2.2"

    def __init__(self, delay: float) -> None:
        """`delay` is in seconds, each way."""
        super().__init__()
        self.cut = False
        self.packets_lost = 0
        self._delay = delay
        self._names = [f"fedcwan{os.getpid()}{end}" for end in "ab"]
        self._closing = threading.Event()

    @staticmethod
    def is_possible() -> bool:
        return _TUN.exists() and shutil.which("ip") is not None and os.geteuid() == 0

    def launcher(self, end: int) -> list[str]:
        """Runs a command at one end of the link."""
        return ["ip", "netns", "exec", self._names[end]]

    def __enter__(self) -> Self:
        import fcntl

        with ExitStack() as undo:
            devices = []
            for name, address in zip(self._names, self.addresses, strict=True):
                _ip("netns", "add", name)
                undo.callback(_ip, "netns", "delete", name)
                devices.append(os.open(_TUN, os.O_RDWR))
                undo.callback(os.close, devices[-1])
                fcntl.ioctl(devices[-1], _TUNSETIFF, struct.pack("16sH22x", name.encode(), _BARE_IP_PACKETS))
                _ip("link", "set", name, "netns", name)
                _ip("-n", name, "address", "add", f"{address}/24", "dev", name)
                _ip("-n", name, "link", "set", name, "up")
            relay = threading.Thread(target=self._relay, args=devices, daemon=True)
            relay.start()
            undo.callback(relay.join)
            undo.callback(self._closing.set)
            self.push(undo.pop_all())
        return self

    def _relay(self, first: int, second: int) -> None:
        other_end = {first: second, second: first}
        in_flight: deque[tuple[float, int, bytes]] = deque()
        while not self._closing.is_set():
            pause = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else 0.1
            for device in select.select([first, second], [], [], pause)[0]:
                in_flight.append((time.monotonic() + self._delay, other_end[device], os.read(device, 2**16)))
            while in_flight and in_flight[0][0] <= time.monotonic():
                _, device, packet = in_flight.popleft()
                if self.cut:
                    self.packets_lost += 1
                else:
                    os.write(device, packet)
