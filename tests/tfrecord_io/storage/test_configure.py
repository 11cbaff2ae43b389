"""Beam's flags reach the stores' clients. Making a client sends no request."""

import pytest

from tfrecord_io import storage
from tfrecord_io.storage import file_system


@pytest.fixture(autouse=True)
def unconfigured():
    yield
    storage.configure({})


def test_an_s3_flag_overrides_its_aws_flag_and_only_a_change_makes_a_new_client():
    options = {
        "aws_access_key_id": "key",
        "aws_secret_access_key": "secret",
        "aws_region_name": "eu-west-1",
        "aws_endpoint_url": "http://127.0.0.1:1",
        "s3_endpoint_url": "http://127.0.0.1:2",
    }
    storage.configure(options)
    store = file_system("s3://a")
    assert store.requests._client.meta.endpoint_url == "http://127.0.0.1:2"
    assert store.requests._client.meta.region_name == "eu-west-1"
    storage.configure(dict(options))
    assert file_system("s3://b") is store
    storage.configure(options | {"s3_region_name": "us-east-2"})
    assert file_system("s3://a").requests._client.meta.region_name == "us-east-2"


def test_gcs_gets_the_project_the_account_and_the_audit_entries(monkeypatch):
    from google.oauth2.credentials import Credentials

    from tfrecord_io.storage import gcs

    monkeypatch.delenv("STORAGE_EMULATOR_HOST", raising=False)
    monkeypatch.setattr(gcs, "_default_credentials", lambda _: Credentials("token"))
    entries = {"x-goog-custom-audit-team": "data"}
    flags = {"project": "p", "job_name": "j", "impersonate_service_account": "first,last"}
    storage.configure(flags | {"gcs_custom_audit_entries": entries})
    client = file_system("gs://a").requests._client
    assert client.project == "p"
    assert client._credentials.service_account_email == "last"
    assert client._extra_headers == {"x-goog-custom-audit-job": "j", **entries}
