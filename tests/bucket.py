"""A flat object store in the folder `BUCKET_ROOT`, standing in for gs://. No address is ever contacted.

Like a real one, it has no folders, rename, append or locks, and an object appears all at once.
"""

import io
import os
import tempfile
from pathlib import Path
from urllib.parse import quote, unquote

import fsspec

before_change = [lambda: None]  # Tests put a kill here.


class Upload(io.BytesIO):
    def __init__(self, target):
        super().__init__()
        self.target = target

    def close(self):
        if not self.closed:
            before_change[0]()
            with tempfile.NamedTemporaryFile(prefix="~", dir=self.target.parent, delete=False) as file:
                file.write(self.getvalue())
            os.replace(file.name, self.target)
        super().close()


class Bucket(fsspec.AbstractFileSystem):
    protocol = ("gs", "gcs")

    def _object(self, path):
        return Path(os.environ["BUCKET_ROOT"]) / quote(self._strip_protocol(path), safe="")

    def ls(self, path, detail=True, **_):
        path, found = self._strip_protocol(path), {}
        for key in map(unquote, os.listdir(os.environ["BUCKET_ROOT"])):
            if key == path or key.startswith(path + "/"):
                name = "/".join(key.split("/")[: path.count("/") + 2])
                found[name] = {"name": name, "size": 0, "type": "file" if name == key else "directory"}
        if not found:
            raise FileNotFoundError(path)
        return list(found.values() if detail else found)

    def _open(self, path, mode="rb", **_):
        if mode not in ("rb", "wb"):
            raise NotImplementedError(f"a bucket has no mode {mode}")
        return Upload(self._object(path)) if mode == "wb" else io.BytesIO(self._object(path).read_bytes())

    def _rm(self, path):
        before_change[0]()
        self._object(path).unlink(missing_ok=True)

    def mv(self, *_, **__):
        raise NotImplementedError("a bucket has no rename")


def register():
    os.environ["EPATH_USE_TF"] = "false"
    for name in Bucket.protocol:
        fsspec.register_implementation(name, Bucket, clobber=True)
