"""Google Cloud Storage."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import google.auth
from google.api_core import exceptions
from google.api_core.retry import Retry
from google.auth import impersonated_credentials
from google.cloud.storage import Blob, Client
from google.cloud.storage.fileio import BlobWriter
from google.cloud.storage.retry import DEFAULT_RETRY

from tfrecord_io.storage.requests import PART, Entry, Parts, Reply, Requests

_BYTES = "application/octet-stream"
_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
#: A new worker may not be given its credentials at once.
_CREDENTIALS_RETRY = Retry(lambda _: True, initial=2, timeout=20)


def connect(options: Mapping[str, Any]) -> Requests:
    """Connects with Google's default credentials and Beam's flags, or else anonymously."""
    scopes = tuple(options.get("gcp_oauth_scopes") or _SCOPES)
    is_open = options.get("no_auth") or "STORAGE_EMULATOR_HOST" in os.environ
    if is_open or not (credentials := _default_credentials(scopes)):
        return _Gcs(Client.create_anonymous_client())
    if accounts := options.get("impersonate_service_account"):
        *delegates, target = accounts.split(",")
        credentials = impersonated_credentials.Credentials(credentials, target, scopes, delegates)
    audit = {"x-goog-custom-audit-job": options.get("job_name") or "UNKNOWN"}
    universe = os.environ.get("GOOGLE_CLOUD_UNIVERSE_DOMAIN") or credentials.universe_domain
    client = Client(
        project=options.get("project"),
        credentials=credentials,
        client_options=None if universe == "googleapis.com" else {"universe_domain": universe},
        extra_headers=audit | (options.get("gcs_custom_audit_entries") or {}),
    )
    return _Gcs(client)


@cache
def _default_credentials(scopes: tuple[str, ...]) -> Any:
    try:
        return _CREDENTIALS_RETRY(google.auth.default)(scopes=list(scopes))[0]
    except exceptions.RetryError as error:
        logging.getLogger(__name__).warning("Using gs:// without credentials: %s", error.cause)
        return None


class _Gcs(Requests):
    deleted_at_once = 100

    def __init__(self, client: Client) -> None:
        self._client = client

    def head(self, bucket: str, key: str) -> Entry | None:
        blob = self._client.bucket(bucket).get_blob(key)
        return blob and _entry(blob)

    def list(self, bucket: str, prefix: str, is_shallow: bool) -> Iterator[Entry]:
        delimiter = "/" if is_shallow else None
        return map(_entry, self._client.list_blobs(bucket, prefix=prefix, delimiter=delimiter))

    def get(self, bucket: str, key: str, start: int, last: int | None) -> Reply:
        blob = self._client.bucket(bucket).blob(key)
        try:
            # A checksum is of the whole object, and the client logs each range that has none.
            data = blob.download_as_bytes(start=start, end=last, raw_download=True, checksum=None)
        except exceptions.RequestRangeNotSatisfiable:
            return Reply(b"")
        except exceptions.NotFound:
            raise FileNotFoundError from None
        return Reply(data, str(blob.generation), blob.content_encoding)

    def put(self, bucket: str, key: str, data: bytes, over: str | None) -> None:
        blob = self._client.bucket(bucket).blob(key)
        generation = None if over is None else int(over or 0)
        try:
            blob.upload_from_string(
                data, _BYTES, if_generation_match=generation, retry=DEFAULT_RETRY
            )
        except exceptions.PreconditionFailed:
            if over is not None:
                raise FileExistsError from None
            raise

    def put_in_parts(self, bucket: str, key: str) -> Parts:
        return _ResumableUpload(self._client.bucket(bucket).blob(key), PART, retry=DEFAULT_RETRY)

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        holder = self._client.bucket(bucket)
        try:
            with self._client.batch():
                holder.delete_blobs(keys)
        except (exceptions.GoogleAPIError, OSError):
            # A batch is not retried, and reports only one failure. `on_error` gets missing keys.
            holder.delete_blobs(keys, on_error=lambda _: None, retry=DEFAULT_RETRY)


class _ResumableUpload(BlobWriter):
    add, complete = BlobWriter.write, BlobWriter.close

    def abort(self) -> None:
        """Lets GCS drop the parts after a week. The client's `terminate` uses a wrong URL."""

    def __del__(self) -> None:
        """Does nothing. The inherited method would close the file, and so publish a part of it."""


def _entry(blob: Blob) -> Entry:
    modified = blob.updated.timestamp()
    return Entry(blob.name, blob.size, str(blob.generation), modified, blob.content_encoding)
