"""A stand-in for Dataflow's REST API. It runs the staged job, from the staged wheel, when told."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler

from tests.cluster.cases import run

_WORKER = """
import sys
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

pipeline = beam_runner_api_pb2.Pipeline.FromString(open("pipeline.pb", "rb").read())
for environment in pipeline.components.environments.values():
    environment.urn, environment.payload = python_urns.EMBEDDED_PYTHON, b""
FnApiRunner().run_via_runner_api(pipeline, PipelineOptions([]))
assert "/site/" in sys.modules["beam_jobs"].__file__
"""


class Service:
    def __init__(self, bucket, folder, is_prompt):
        self.bucket, self.folder, self.is_prompt = bucket, folder, is_prompt
        self.jobs, self.state, self.log = [], "JOB_STATE_RUNNING", ""

    def staged(self, name):
        """A file of the latest job."""
        keys = self.bucket.names(f"temp/{self.jobs[-1]['name']}")
        return self.bucket.get(max(key for key in keys if key.endswith(name)))

    def work(self):
        """What the service's workers would do, away from the checkout."""
        wheel = "evenshard_worker-0-py3-none-any.whl"
        self.folder.mkdir(exist_ok=True)
        for name in ("pipeline.pb", wheel):
            (self.folder / name).write_bytes(self.staged(name))
        install = "-m pip install --no-index --no-deps --upgrade --target site"
        run([sys.executable, *install.split(), wheel], cwd=self.folder)
        site = {"PYTHONPATH": str(self.folder / "site")}
        try:
            run([sys.executable, "-c", _WORKER], cwd=self.folder, env=os.environ | site)
            self.state = "JOB_STATE_DONE"
        except AssertionError as failure:
            self.state, self.log = "JOB_STATE_FAILED", str(failure)

    def handler(service):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                service.jobs.append(
                    json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                )
                service.state = "JOB_STATE_RUNNING"
                self.do_GET()

            def do_GET(self):
                answer = {"id": "job", "currentState": service.state}
                if "/messages" in self.path:  # the launcher is now waiting
                    if service.is_prompt and service.state == "JOB_STATE_RUNNING":
                        service.work()
                    error = {"messageText": service.log, "messageImportance": "JOB_MESSAGE_ERROR"}
                    error["time"] = "2030-01-01T00:00:00Z"
                    answer = {"jobMessages": [error] if service.log else []}
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

        return Handler
