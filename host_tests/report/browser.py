"""Chromium, driven over its debugging pipe, with no port and no driver."""

import base64
import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


class Browser:
    def __init__(self, channel):
        self._channel = channel
        self._received = b""
        self._session = {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Page.enable")
        self.call("Network.enable")

    def call(self, method, **params):
        self._channel.sendall(
            json.dumps({"id": 1, "method": method, "params": params, **self._session}).encode() + b"\0"
        )
        while "id" not in (message := self._next_message()):
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, path, width=1200, scheme="light"):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not any(event.get("method") == "Page.loadEventFired" for event in self.events):
            self._next_message()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def click(self, selector):
        x, y = self.evaluate(f"""(element => {{
            element.scrollIntoView({{block: 'center'}});
            const box = element.getClientRects()[0];
            return [box.x + box.width / 2, box.y + box.height / 2];
        }})(document.querySelector({json.dumps(selector)}))""")
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def screenshot(self):
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        picture = self.call("Page.captureScreenshot", captureBeyondViewport=True, clip=size | {"scale": 1})
        return base64.b64decode(picture["data"])

    @property
    def requested(self):
        sent = [event for event in self.events if event.get("method") == "Network.requestWillBeSent"]
        return [event["params"]["request"]["url"] for event in sent]

    def _next_message(self):
        while b"\0" not in self._received:
            data = self._channel.recv(1 << 20)
            assert data, "Chromium has gone"
            self._received += data
        message, _, self._received = self._received.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]


@contextmanager
def chromium(profile):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "This test needs Chromium: apt install chromium"
    flags = ["--headless", "--remote-debugging-pipe", f"--user-data-dir={profile}", "--hide-scrollbars", *QUIET.split()]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    ours, theirs = socket.socketpair()
    ours.settimeout(120)
    # It reads commands on descriptor 3 and answers on 4, and ends when they close.
    command = ["sh", "-c", 'exec "$@" 3<&0 4<&0 </dev/null', "-", program, *flags]
    with theirs:
        process = subprocess.Popen(command, stdin=theirs, stderr=subprocess.DEVNULL)
    try:
        with ours:
            yield Browser(ours)
        process.wait(60)
    finally:
        process.kill()
        process.wait()
