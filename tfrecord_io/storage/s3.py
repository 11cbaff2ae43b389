"""Amazon S3, and the stores that speak its protocol."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import boto3  # type: ignore[import-untyped]
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tfrecord_io.storage.requests import Entry, Parts, Reply, Requests, StoreError

_MISSING, _CONFLICT, _EXISTS, _PAST_THE_END = 404, 409, 412, 416
_TRIES = 8  # boto3's own 3 are spent within seconds, and S3 throttles for longer


def connect(options: Mapping[str, Any]) -> Requests:
    """Connects to S3. Beam's `s3_` flags outrank its `aws_` flags, and boto3 finds the rest."""

    def flag(name: str) -> Any:
        return options.get(f"s3_{name}") or options.get(f"aws_{name}")

    keys = {f"aws_{n}": flag(n) for n in ("access_key_id", "secret_access_key", "session_token")}
    place = {name: flag(name) for name in ("endpoint_url", "region_name", "verify", "api_version")}
    retries = None if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": _TRIES}
    client = boto3.session.Session().client(
        "s3", use_ssl=not flag("disable_ssl"), config=Config(retries=retries), **keys, **place
    )
    if payer := os.environ.get("AWS_REQUEST_PAYER"):
        client.meta.events.register(
            "provide-client-params.s3", lambda params, **_: params | {"RequestPayer": payer}
        )
    return _S3(client)


class _S3(Requests):
    deleted_at_once = 1000

    def __init__(self, client: Any) -> None:
        self._client = client

    def head(self, bucket: str, key: str) -> Entry | None:
        try:
            found = self._client.head_object(Bucket=bucket, Key=key)
        except ClientError as error:
            if _status(error) == _MISSING:
                return None
            raise
        return _entry(key, found["ContentLength"], found)

    def list(self, bucket: str, prefix: str, is_shallow: bool) -> Iterator[Entry]:
        delimiter = {"Delimiter": "/"} if is_shallow else {}
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(Bucket=bucket, Prefix=prefix, **delimiter):
            for found in page.get("Contents", ()):
                yield _entry(found["Key"], found["Size"], found)

    def get(self, bucket: str, key: str, start: int, last: int | None) -> Reply:
        span, failures = f"bytes={start}-{'' if last is None else last}", count(1)
        while True:
            try:
                found = self._client.get_object(Bucket=bucket, Key=key, Range=span)
            except ClientError as error:
                if _status(error) == _PAST_THE_END:
                    return Reply(b"")
                if _status(error) == _MISSING:
                    raise FileNotFoundError from None
                raise
            try:
                return Reply(found["Body"].read(), _version(found), found.get("ContentEncoding"))
            except BotoCoreError as error:  # boto3's own retries end once the headers have come
                _wait_or_raise(error, next(failures))

    def put(self, bucket: str, key: str, data: bytes, over: str | None) -> None:
        if not hasattr(self._client.meta.config, "request_checksum_calculation"):
            raise StoreError(  # at a build's first write; an older one can still read
                f"writing to S3 needs boto3 1.36 or later, and this is {boto3.__version__}.\n"
                "Run pip install --upgrade boto3."
            )
        condition = {"IfMatch": f'"{over}"'} if over else {"IfNoneMatch": "*"}
        condition = {} if over is None else condition
        for failures in count(1):
            try:
                self._client.put_object(Bucket=bucket, Key=key, Body=data, **condition)
                return
            except ClientError as error:
                if condition and _status(error) == _EXISTS:
                    raise FileExistsError from None
                if _status(error) != _CONFLICT:  # with another write, which may yet fail
                    raise
                _wait_or_raise(error, failures)

    def put_in_parts(self, bucket: str, key: str) -> Parts:
        return _MultipartUpload(self._client, bucket, key)

    def delete(self, bucket: str, keys: Sequence[str]) -> None:
        for failures in count(1):
            objects = [{"Key": key} for key in keys]
            answer = self._client.delete_objects(Bucket=bucket, Delete={"Objects": objects})
            # These come inside a successful response, so boto3 does not try them again.
            if not (errors := [e for e in answer.get("Errors", ()) if e["Code"] != "NoSuchKey"]):
                return
            keys = [each["Key"] for each in errors]
            reason = errors[0].get("Message") or errors[0]["Code"]
            error = OSError(f"{keys[0]} was not deleted: {reason}")
            if all(each["Code"] == "AccessDenied" for each in errors):
                raise error
            _wait_or_raise(error, failures)


class _MultipartUpload(Parts):
    def __init__(self, client: Any, bucket: str, key: str) -> None:
        self._client, self._parts = client, list[dict[str, Any]]()
        has_checksums = client.meta.config.request_checksum_calculation == "when_supported"
        self._checksum = {"ChecksumAlgorithm": "CRC32"} if has_checksums else {}
        started = client.create_multipart_upload(Bucket=bucket, Key=key, **self._checksum)
        self._upload = {"Bucket": bucket, "Key": key, "UploadId": started["UploadId"]}

    def add(self, part: bytes) -> None:
        number = {"PartNumber": len(self._parts) + 1}
        sent = self._client.upload_part(Body=part, **number, **self._upload, **self._checksum)
        self._parts.append(number | {k: sent[k] for k in ("ETag", "ChecksumCRC32") if k in sent})

    def complete(self) -> None:
        parts = {"Parts": self._parts}
        self._client.complete_multipart_upload(MultipartUpload=parts, **self._upload)

    def abort(self) -> None:
        self._client.abort_multipart_upload(**self._upload)


def _wait_or_raise(error: Exception, failures: int) -> None:
    if failures == _TRIES:
        raise error
    time.sleep(0.05 * 2**failures)


def _status(error: ClientError) -> int:
    return int(error.response["ResponseMetadata"]["HTTPStatusCode"])


def _entry(key: str, size: int, found: Mapping[str, Any]) -> Entry:
    modified = found["LastModified"].timestamp()
    return Entry(key, size, _version(found), modified, found.get("ContentEncoding"))


def _version(found: Mapping[str, Any]) -> str:
    """Returns the ETag, which some stores list without its quotes."""
    return str(found.get("ETag", "")).strip('"')
