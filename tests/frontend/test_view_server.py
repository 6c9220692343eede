"""`spulab view --watch`."""

import http.client
import json
import re
import subprocess
import sys
import time

import pytest


class Served:
    def __init__(self, port, source):
        self.port, self.source = port, source

    def get(self, path, host="127.0.0.1"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("GET", path, headers={"Host": f"{host}:{self.port}"})
        answer = connection.getresponse()
        return answer.status, answer.read().decode()

    def save(self, text):
        """Returns the first status that differs."""
        before = self.get("/status")
        (draft := self.source.with_suffix(".new")).write_text(text)
        draft.replace(self.source)
        for _ in range(1200):
            if (now := self.get("/status")) != before:
                return json.loads(now[1])
            time.sleep(0.05)
        pytest.fail("the save was not noticed")


@pytest.fixture
def served(tmp_path):
    (source := tmp_path / "a.s").write_text("f: a $3,$3,$3\nbi $0\n")
    words = [sys.executable, "-m", "spulab", "view", "a.s", "--call", "f", "--arg", "3", "--watch"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Served(int(re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1]), source)
        finally:
            server.terminate()


def test_it_follows_saves_survives_a_mistake_and_serves_nothing_else(served):
    assert "+8 from" in served.save("f: mpy $3,$3,$3\na $3,$3,$3\nbi $0\n")["change"]
    status = served.save("f: mpyy $3,$3,$3\n")
    assert (status["edition"], "a.s:1" in status["error"]) == (2, True)
    assert "mpy $3,$3,$3" in served.get("/")[1]
    assert "-8 from" in served.save("f: a $3,$3,$3\nbi $0\n")["change"]

    assert served.get("/values?version=0&spu=0&index=1", host="localhost")[0] == 200
    assert served.get("/", host="elsewhere.test")[0] == 403
    for path in ("/a.s", "/../a.s", "/values?index=x", "/values?version=0&spu=0&index=99"):
        assert served.get(path)[0] == 404
