"""Amazon S3, and the stores that speak its protocol."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import IO, Any

import boto3  # type: ignore[import-untyped]
from botocore.exceptions import ClientError

from tfrecord_io.storage.object_store import Entry, Requests

_DELETED_AT_ONCE = 1000  # the most that S3 takes
_MISSING, _PAST_THE_END = 404, 416


def connect(options: Mapping[str, Any]) -> Requests:
    """Each `s3_` flag of Beam's overrides its `aws_` flag. boto3 finds what neither gives."""

    def flag(name: str) -> Any:
        return options.get(f"s3_{name}") or options.get(f"aws_{name}")

    keys = {f"aws_{n}": flag(n) for n in ("access_key_id", "secret_access_key", "session_token")}
    place = {name: flag(name) for name in ("endpoint_url", "region_name", "verify", "api_version")}
    client = boto3.session.Session().client("s3", use_ssl=not flag("disable_ssl"), **keys, **place)
    return _S3(client)


class _S3(Requests):
    def __init__(self, client: Any) -> None:
        self._client = client

    def head(self, bucket: str, key: str) -> Entry | None:
        try:
            found = self._client.head_object(Bucket=bucket, Key=key)
        except ClientError as error:
            if _status(error) == _MISSING:
                return None
            raise
        return key, found["ContentLength"], _seconds(found["LastModified"])

    def list(self, bucket: str, prefix: str, is_shallow: bool) -> Iterator[Entry]:
        delimiter = {"Delimiter": "/"} if is_shallow else {}
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=bucket, Prefix=prefix, **delimiter):
            for found in page.get("Contents", ()):
                yield found["Key"], found["Size"], _seconds(found["LastModified"])

    def get(self, bucket: str, key: str, start: int, last: int | None) -> bytes:
        span = f"bytes={start}-{'' if last is None else last}"
        try:
            return bytes(self._client.get_object(Bucket=bucket, Key=key, Range=span)["Body"].read())
        except ClientError as error:
            if _status(error) == _PAST_THE_END:
                return b""
            if _status(error) == _MISSING:
                raise FileNotFoundError from None
            raise

    def put(self, bucket: str, key: str, file: IO[bytes]) -> None:
        self._client.upload_fileobj(file, bucket, key)

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _DELETED_AT_ONCE):
            objects = [{"Key": key} for key in keys[start : start + _DELETED_AT_ONCE]]
            answer = self._client.delete_objects(Bucket=bucket, Delete={"Objects": objects})
            if refusals := answer.get("Errors"):
                raise OSError(f"{refusals[0]['Key']} was not deleted: {refusals[0]['Message']}")


def _status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _seconds(time: datetime) -> int:
    """Whole seconds, so that a listing, which may give fractions, agrees with a header."""
    return int(time.timestamp())
