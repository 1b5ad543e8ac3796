import pytest

from pfg_jax.runs.storage import located
from tests import bucket


@pytest.fixture(params=["local", "bucket"])
def output_directory(request, tmp_path, monkeypatch):
    """An absent directory whose files are stored under `tmp_path`."""
    if request.param == "local":
        return tmp_path / "output"
    (tmp_path / "objects").mkdir()
    monkeypatch.setenv("BUCKET_ROOT", str(tmp_path / "objects"))
    bucket.register()
    return located("gs://a-bucket/output")
