"""`t2t-server` as a process."""

import json
import os
import socket
import sys
import urllib.parse

import httpx2 as httpx
import pytest

from t2t_lite.exporters.exporting import export
from tests.serving.running import running
from tests.support import assert_refused, call

WITHOUT_TENSORFLOW = (
    "import sys; sys.modules['tensorflow'] = sys.modules['keras'] = None;"
    "from t2t_lite.bin import t2t_server; t2t_server.run()"
)


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_an_export_is_served_without_tensorflow_and_sigterm_drains(model_dir, tmp_path):
    folder, _ = export(model_dir, tmp_path / "export", "ctranslate2")
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfsesame\r\n\r\n")
    flags = [f"--output_dir={folder}", f"--api_key_file={tmp_path / 'key'}"]
    body = json.dumps({"inputs": ["one two"]}).encode()
    head = (
        "POST /v1/decode HTTP/1.1\r\nHost: x\r\nX-API-Key: sesame\r\nExpect: 100-continue\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    with running([sys.executable, "-c", WITHOUT_TENSORFLOW, *flags]) as (process, address):
        place = urllib.parse.urlsplit(address)
        assert place.hostname == "127.0.0.1"
        assert httpx.get(f"{address}/v1/model", trust_env=False).status_code == 401
        with socket.create_connection((place.hostname, place.port)) as connection:
            connection.sendall(head.encode())
            assert b"100 Continue" in connection.recv(100)
            process.terminate()
            with pytest.raises(httpx.TransportError):
                while True:
                    httpx.get(f"{address}/health", trust_env=False)
            connection.sendall(body)
            answer = connection.makefile("rb").read()
        assert b'"text":"eins zwei"' in answer
        assert process.wait(60) == 0


def test_a_port_in_use_is_told_before_the_model_is_read(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_refused(call("server", output_dir=tmp_path, port=port), port, "--port")


def test_limits_that_refuse_everything_are_refused(model_dir):
    assert_refused(call("server", output_dir=model_dir, max_lines=600), "max_queued_lines")
