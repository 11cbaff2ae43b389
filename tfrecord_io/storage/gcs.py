"""Google Cloud Storage."""

import io
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any

from apache_beam.io.gcp.gcsio import GcsIO, create_storage_client
from apache_beam.options.pipeline_options import GoogleCloudOptions
from google.api_core.exceptions import NotFound, RequestRangeNotSatisfiable
from google.cloud.storage import Blob

from tfrecord_io.storage.store import Entry, Store

#: A larger file is sent in parts of this size. The client's own choice, 100 MB, is held in memory.
_PART = 16 << 20


def connect(options: Any) -> Store:
    # Where there are no credentials, Beam looks for them for half a minute.
    is_open = options.view_as(GoogleCloudOptions).no_auth or "STORAGE_EMULATOR_HOST" in os.environ
    return _Gcs(GcsIO(create_storage_client(options, use_credentials=not is_open), options))


class _Gcs(Store):
    def __init__(self, beams: GcsIO) -> None:
        self._client, self._delete_batch = beams.client, beams.delete_batch

    def _head(self, bucket: str, key: str) -> Entry | None:
        blob = self._client.bucket(bucket).get_blob(key)
        return blob and _entry(blob)

    def _list(self, bucket: str, prefix: str, is_shallow: bool) -> Iterator[Entry]:
        delimiter = "/" if is_shallow else None
        return map(_entry, self._client.list_blobs(bucket, prefix=prefix, delimiter=delimiter))

    def _get(self, bucket: str, key: str, start: int, last: int | None) -> bytes:
        blob = self._client.bucket(bucket).blob(key)
        try:
            # A checksum is of the whole object, and the client logs each range that has none.
            return bytes(
                blob.download_as_bytes(start=start, end=last, raw_download=True, checksum=None)
            )
        except RequestRangeNotSatisfiable:
            return b""
        except NotFound:
            raise FileNotFoundError from None

    def _put(self, bucket: str, key: str, file: IO[bytes]) -> None:
        size = file.seek(0, io.SEEK_END)
        blob = self._client.bucket(bucket).blob(key, chunk_size=_PART)
        blob.upload_from_file(file, rewind=True, size=size)

    def _delete(self, bucket: str, keys: Sequence[str]) -> None:
        for url, status in self._delete_batch([f"gs://{bucket}/{key}" for key in keys]):
            if status:
                raise OSError(f"{url} was not deleted: HTTP status {status}")


def _entry(blob: Blob) -> Entry:
    return blob.name, blob.size, blob.updated.timestamp()
