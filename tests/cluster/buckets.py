"""Buckets as a user sees them: through the stores' own clients, with no code of the product's."""

import json
import uuid
from pathlib import Path

ACCESS_KEY, SECRET_KEY = "AKIAEVENSHARDTESTKEY", "secret-7f3a9c1e5b2d-of-the-tests"
S3_PORT, GCS_PORT = 8333, 9023
S3_ENDPOINT, GCS_ENDPOINT = f"http://127.0.0.1:{S3_PORT}", f"http://127.0.0.1:{GCS_PORT}"


class Bucket:
    """A new, empty one."""

    def __init__(self, scheme, name=None):
        self.name = name or f"test-{uuid.uuid4().hex[:8]}"
        self.url = f"{scheme}://{self.name}"

    def upload(self, folder, prefix):
        for path in Path(folder).rglob("*"):
            if path.is_file():
                self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def download(self, prefix, folder):
        for key in self.names(f"{prefix}/"):
            path = Path(folder, key.removeprefix(f"{prefix}/"))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.get(key))
        return Path(folder)

    def strays(self, prefix):
        """What lies under `prefix` beside the dataset there and its build's markers."""
        splits = json.loads(self.get(f"{prefix}/manifest.json"))["splits"].values()
        shards = [shard["path"] for split in splits for shard in split["shards"]]
        markers = [
            f"{Path(shards[0]).parent}/.{name}" for name in ("build", "manifest", "finished")
        ]
        names = {key.removeprefix(f"{prefix}/") for key in self.names(f"{prefix}/")}
        names -= {name for name in names if name.startswith(f"{Path(shards[0]).parent}/settled/")}
        return names - {"manifest.json", *shards, *(f"{path}.index" for path in shards), *markers}


class S3Bucket(Bucket):
    def __init__(self, name=None):
        import boto3

        super().__init__("s3", name)
        self._bucket = boto3.resource(
            "s3",
            endpoint_url=S3_ENDPOINT,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        ).create_bucket(Bucket=self.name)

    def put(self, key, data, **headers):
        self._bucket.put_object(Key=key, Body=data, **headers)

    def get(self, key):
        return self._bucket.Object(key).get()["Body"].read()

    def names(self, prefix=""):
        found = (each.key for each in self._bucket.objects.filter(Prefix=prefix))
        return sorted(key for key in found if not key.endswith("/"))

    def delete(self):
        self._bucket.delete()


class GcsBucket(Bucket):
    def __init__(self):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import storage

        super().__init__("gs")
        options = {"api_endpoint": GCS_ENDPOINT}
        client = storage.Client("test", AnonymousCredentials(), client_options=options)
        self._bucket = client.create_bucket(self.name)

    def put(self, key, data):
        self._bucket.blob(key).upload_from_string(data)

    def get(self, key):
        return self._bucket.blob(key).download_as_bytes()

    def names(self, prefix=""):
        return sorted(blob.name for blob in self._bucket.list_blobs(prefix=prefix))

    def delete(self):
        self._bucket.delete()
