"""One bucket, `b`, that speaks enough of S3 and GCS for their real clients, and can misbehave."""

import base64
import hashlib
import json
import re
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from itertools import count
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c

_GENERATIONS = count(1)


@dataclass
class Stored:
    data: bytes
    encoding: str | None = None
    year: int = 2020  # of the last change, to the metadata too
    generation: int = field(default_factory=lambda: next(_GENERATIONS))

    @property
    def etag(self):
        return f'"{hashlib.md5(self.data).hexdigest()}"'

    def resource(self, name):
        crc = base64.b64encode(google_crc32c.value(self.data).to_bytes(4)).decode()
        return {
            "name": name,
            "size": str(len(self.data)),
            "generation": str(self.generation),
            "updated": f"{self.year}-01-01T00:00:00.000Z",
            "contentEncoding": self.encoding,
            "crc32c": crc,
        }


class MockStore(BaseHTTPRequestHandler):
    """`reset` makes the state. `faults` holds what the next downloads do: "cut" or "throttle".

    The next upload fails if that is "refuse".
    """

    protocol_version = "HTTP/1.1"  # or boto3 waits a second for "100 Continue"
    disable_nagle_algorithm = True

    @classmethod
    def reset(cls):
        cls.objects, cls.uploads, cls.faults, cls.requests = {}, {}, deque(), []
        cls.delete_errors = iter(())  # for each key that S3 is asked to delete: a code, or None

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        path, self.query = unquote(url.path), dict(parse_qsl(url.query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.requests.append((self.command, path, self.headers))
        if self.body and self.command != "GET" and self.faults and self.faults[0] == "refuse":
            self.faults.popleft()
            self.answer(503, "<Error><Code>SlowDown</Code></Error>")
        elif "/storage/v1/" in path or path.startswith("/session/"):
            self.gcs(path)
        else:
            self.s3(path.removeprefix("/b").removeprefix("/"))

    do_HEAD = do_PUT = do_POST = do_DELETE = do_GET

    def s3(self, key):
        query, method = self.query, self.command
        if "list-type" in query:
            if query["prefix"][-1:] not in ("", "/"):  # as a directory bucket does
                return self.answer(400, "<Error><Code>InvalidRequest</Code></Error>")
            entries = "".join(
                f"<Contents><Key>{name}</Key><Size>{len(one.data)}</Size><ETag>{one.etag}</ETag>"
                f"<LastModified>{one.year}-01-01T00:00:00.000Z</LastModified></Contents>"
                for name, one in self.listed()
            )
            return self.answer(200, f"<ListBucketResult>{entries}</ListBucketResult>")
        if "delete" in query:
            errors = ""
            for name in re.findall("<Key>(.*?)</Key>", self.body.decode()):
                if code := next(self.delete_errors, None):
                    errors += f"<Error><Key>{name}</Key><Code>{code}</Code></Error>"
                else:
                    self.objects.pop(name, None)
            return self.answer(200, f"<DeleteResult>{errors}</DeleteResult>")
        if "uploads" in query:
            self.uploads[key] = b""
            return self.answer(200, "<Result><UploadId>1</UploadId></Result>")
        if "uploadId" in query:
            if method == "PUT":
                self.uploads[key] += self.body
            elif method == "POST":
                self.objects[key] = Stored(self.uploads.pop(key))
            else:
                del self.uploads[key]
            return self.answer(200, "<Result/>", ETag='"part"')
        if method == "PUT":
            etag = self.objects[key].etag if key in self.objects else None
            is_other = self.headers["If-Match"] not in (None, etag)
            if is_other or (self.headers["If-None-Match"] == "*" and etag):
                return self.answer(412, "<Error><Code>PreconditionFailed</Code></Error>")
            self.objects[key] = Stored(self.body)
            return self.answer(200)
        return self.download(key)

    def gcs(self, path):
        key = path.partition("/o/")[2]
        if path.startswith("/session/"):
            return self.resume(path.removeprefix("/session/"))
        if path.startswith("/download/"):
            return self.download(key)
        if path.startswith("/batch/"):  # the client then deletes one by one
            return self.answer(400, "{}")
        if self.query.get("uploadType") == "resumable":
            name = json.loads(self.body)["name"]
            self.uploads[name] = b""
            return self.answer(200, Location=f"http://{self.headers['Host']}/session/{name}")
        if self.query.get("uploadType") == "multipart":
            parts = self.body.split(b"\r\n" + self.body.partition(b"\r\n")[0])
            metadata, data = (part.partition(b"\r\n\r\n")[2] for part in parts[:2])
            name = json.loads(metadata)["name"]
            generation = str(self.objects[name].generation) if name in self.objects else "0"
            if self.query.get("ifGenerationMatch", generation) != generation:
                return self.answer(412, "{}")
            return self.keep(name, data)
        if path.endswith("/o"):
            items = [one.resource(name) for name, one in self.listed()]
            return self.answer(200, json.dumps({"items": items}))
        if key not in self.objects:
            return self.answer(404, "{}")
        found = self.objects.pop(key) if self.command == "DELETE" else self.objects[key]
        return self.answer(200, json.dumps(found.resource(key)))

    def resume(self, name):
        self.uploads[name] += self.body
        if self.headers["Content-Range"].endswith("/*"):
            return self.answer(308, Range=f"bytes=0-{len(self.uploads[name]) - 1}")
        return self.keep(name, self.uploads.pop(name))

    def keep(self, name, data):
        self.objects[name] = Stored(data)
        self.answer(200, json.dumps(self.objects[name].resource(name)))

    def listed(self):
        prefix = self.query.get("prefix", "")
        for name, one in list(self.objects.items()):
            if name.startswith(prefix) and not (
                self.query.get("delimiter") and "/" in name[len(prefix) :]
            ):
                yield name, one

    def download(self, key):
        if not (one := self.objects.get(key)):
            return self.answer(404)
        headers = {"ETag": one.etag, "X-Goog-Generation": one.generation}
        headers["Last-Modified"] = f"Wed, 01 Jan {one.year} 00:00:00 GMT"
        headers |= {"Content-Encoding": one.encoding} if one.encoding else {}
        if self.command == "HEAD":
            return self.answer(200, one.data, sent=0, **headers)
        fault = self.faults.popleft() if self.faults else None
        if fault == "throttle":
            return self.answer(503, "<Error><Code>SlowDown</Code></Error>")
        start, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
        if not (data := one.data[int(start) : int(last) + 1 if last else None]):
            return self.answer(416)
        headers["Content-Range"] = f"bytes {start}-{int(start) + len(data) - 1}/{len(one.data)}"
        self.close_connection = fault == "cut"
        return self.answer(206, data, len(data) // 2 if fault == "cut" else None, **headers)

    def answer(self, status, body=b"", sent=None, **headers):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:sent])
