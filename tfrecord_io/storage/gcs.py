"""Google Cloud Storage."""

import io
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import IO, Any

import google.auth
from google.api_core import exceptions
from google.api_core.retry import Retry
from google.auth import impersonated_credentials
from google.cloud.storage import Blob, Client
from google.cloud.storage.retry import DEFAULT_RETRY

from tfrecord_io.storage.object_store import Entry, Requests

#: A larger file is sent in parts of this size. The client's own choice, 100 MB, is held in memory.
_PART = 16 << 20
_DELETED_AT_ONCE = 100  # the most that one batch should hold
_SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
#: A new worker may not be given its credentials at once.
_CREDENTIALS_RETRY = Retry(lambda _: True, initial=2, timeout=20)


def connect(options: Mapping[str, Any]) -> Requests:
    """Uses Google's default credentials as Beam's flags say, or none if there are none."""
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
    def __init__(self, client: Client) -> None:
        self._client = client

    def head(self, bucket: str, key: str) -> Entry | None:
        blob = self._client.bucket(bucket).get_blob(key)
        return blob and _entry(blob)

    def list(self, bucket: str, prefix: str, is_shallow: bool) -> Iterator[Entry]:
        delimiter = "/" if is_shallow else None
        return map(_entry, self._client.list_blobs(bucket, prefix=prefix, delimiter=delimiter))

    def get(self, bucket: str, key: str, start: int, last: int | None) -> bytes:
        blob = self._client.bucket(bucket).blob(key)
        try:
            # A checksum is of the whole object, and the client logs each range that has none.
            return blob.download_as_bytes(start=start, end=last, raw_download=True, checksum=None)
        except exceptions.RequestRangeNotSatisfiable:
            return b""
        except exceptions.NotFound:
            raise FileNotFoundError from None

    def put(self, bucket: str, key: str, file: IO[bytes]) -> None:
        size = file.seek(0, io.SEEK_END)
        blob = self._client.bucket(bucket).blob(key, chunk_size=_PART)
        blob.upload_from_file(file, rewind=True, size=size)

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        holder = self._client.bucket(bucket)
        for start in range(0, len(keys), _DELETED_AT_ONCE):
            some = keys[start : start + _DELETED_AT_ONCE]
            try:
                with self._client.batch():
                    holder.delete_blobs(some)
            except (exceptions.GoogleAPIError, OSError):
                # A batch is not retried, and reports only one failure. `on_error` gets the missing.
                holder.delete_blobs(some, on_error=lambda _: None, retry=DEFAULT_RETRY)


def _entry(blob: Blob) -> Entry:
    return blob.name, blob.size, blob.updated.timestamp()
