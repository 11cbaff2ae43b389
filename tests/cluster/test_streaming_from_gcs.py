"""The streaming loader on gs://, against a mock. TensorFlow's client can't be given an endpoint,
so the mock is its HTTPS proxy, and answers every request itself."""

import json
import os
import re
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.stock import feature, write_dataset

pytestmark = pytest.mark.cluster

LABELS, EACH = 20, 30

READ = """
import json, sys, tfrecord_io
from tfrecord_io.loading import epoch_plan
from tfrecord_io.streaming import stretches
epoch_plan.POOL_RECORDS, stretches._HELD_BYTES = 100, 10_000  # so that files are opened again
labels = [str(label) for label in range(int(sys.argv[1]))]
dataset = tfrecord_io.load("gs://bucket/data", features="id", labels=labels, batch_size=20)
ids = sorted(int(i) for x, _ in dataset for i in x)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([ids, int(peak.split()[1]) * 1024]))
"""


class Store(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            Store(inner, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        file = self.server.folder / re.sub(r"^/(storage/v1/b/bucket/o|bucket)/", "", path)
        data = file.read_bytes()
        if path.startswith("/storage/"):
            about = {"size": str(len(data)), "generation": "1", "updated": "2020-01-01T00:00:00Z"}
            status, body = 200, json.dumps(about).encode()
        else:
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            body = data[first : last + 1]
            status = 206 if body else 416
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def client_environment(tmp_path):
    """Serves `tmp_path` as gs://bucket."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    names = "subjectAltName=DNS:www.googleapis.com,DNS:storage.googleapis.com"
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=mock -addext {names}".split()
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.folder, server.tls = tmp_path, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificate, key)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {name: v for name, v in os.environ.items() if "proxy" not in name.lower()} | {
            "https_proxy": f"http://127.0.0.1:{server.server_port}",
            "CURL_CA_BUNDLE": str(certificate),
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "NO_GCE_CHECK": "true",
        }
        server.shutdown()


def test_memory_does_not_follow_the_number_of_labels(tmp_path, client_environment):
    features = {"id": feature("int64"), "y": feature("int64", role="label")}
    rows = {"train": [{"id": i, "y": i // EACH} for i in range(LABELS * EACH)]}
    classes = [str(label) for label in range(LABELS)]
    write_dataset(
        tmp_path / "data", features, rows, classes=classes, layout="by-label", indexed=True
    )
    peaks = []
    for labels in (2, LABELS):
        command, root = [sys.executable, "-c", READ, str(labels)], Path(__file__).parents[2]
        output = subprocess.check_output(command, cwd=root, env=client_environment, timeout=200)
        ids, peak = json.loads(output)
        assert ids == list(range(labels * EACH))
        peaks.append(peak)
    print("peak bytes:", peaks)
    assert peaks[1] - peaks[0] < 256 * 2**20
