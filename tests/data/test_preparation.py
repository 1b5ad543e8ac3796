"""Downloads, from a server on loopback, and prepared sets."""

import dataclasses
import hashlib
import http.server
import io
import tarfile
import threading
import zipfile

import numpy as np
import pytest
import tensorflow_datasets as tfds

from pfg_jax.data import DataOptions, open_dataset, open_test, prepare
from pfg_jax.data.sources.benchmarks import BENCHMARKS, kth, moving_mnist, taxibj
from pfg_jax.data.sources.benchmarks.downloads import Download, fetch

from .files import counting, dataset, idx_bytes, labelled, noise, numbers, refused, save_images


@pytest.fixture
def serve(monkeypatch):
    """Publishes some bytes and returns their Download; with `cut`, the connection drops halfway."""
    replies = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            content, cut = replies[self.path]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if cut else content)

        def log_message(self, *arguments):
            pass

    def publish(name, content, cut=False):
        replies[f"/{name}"] = content, cut
        return Download(f"http://127.0.0.1:{server.server_port}/{name}", hashlib.sha256(content).hexdigest())

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield publish
        server.shutdown()


def test_download_does_not_replace_dangling_symlink(serve, tmp_path):
    link = tmp_path / "digits.gz"
    link.symlink_to(tmp_path / "unmounted" / "digits.gz")
    with refused(link, "already exists"):
        fetch(serve("digits.gz", b"digits"), link)
    assert link.is_symlink()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")


def test_digits_come_when_absent_and_the_test_file_on_request(serve, tmp_path, monkeypatch):
    np.save(clips := io.BytesIO(), noise(20, 2, 64, 64))
    local = dataclasses.replace(
        moving_mnist.FASHION,
        train_digits=serve("train-images-idx3-ubyte.gz", idx_bytes(noise(40, 28, 28))),
        test_digits=serve("t10k-images-idx3-ubyte.gz", idx_bytes(noise(5, 28, 28))),
        test_clips=serve("fmnist_test_seq.npy.tar", tarred({"fmnist_test_seq.npy": clips.getvalue()})),
    )
    monkeypatch.setitem(BENCHMARKS, "moving_fmnist", local.as_source())
    data = dataset(tmp_path, name="moving_fmnist", clips_per_epoch=4, val_clips=4)
    assert len(data.test) == 10_000 and len(files_in(tmp_path / "moving_fmnist")) == 2
    assert "moving_fmnist" in prepare(data.options, None)
    assert len(open_test(data.options, data.info)) == 2
    assert open_dataset(data.options, data.info).info is data.info


def test_archives_are_unpacked_into_openstls_layout(serve, tmp_path, monkeypatch):
    frame = "boxing/person01_boxing_d1_uncomp/image_0001.jpg"
    monkeypatch.setattr(taxibj, "ARCHIVE", serve("taxi.zip", zipped({"inner/dataset.npz": b"flows"})))
    monkeypatch.setattr(kth, "ARCHIVE", serve("kth.zip", zipped({frame: b"frame"})))
    for name in ("taxibj", "kth"):
        prepare(DataOptions(name, str(tmp_path / "data")), None)
    assert (tmp_path / "data/taxibj/dataset.npz").read_bytes() == b"flows"
    assert (tmp_path / "data/kth/kth_action" / frame).read_bytes() == b"frame"


def test_a_failed_download_leaves_nothing(serve, tmp_path):
    with refused("a.bin", "checksum"):
        fetch(dataclasses.replace(serve("a.bin", b"content"), sha256="0" * 64), tmp_path / "a.bin")
    with refused("a.bin", "failed"):
        fetch(dataclasses.replace(serve("a.bin", b"content", cut=True), sha256=None), tmp_path / "a.bin")
    assert files_in(tmp_path) == []


@pytest.mark.parametrize(("name", "pack"), [("a.zip", zipped), ("a.tar", tarred)])
def test_an_archive_cannot_write_outside_its_folder(serve, tmp_path, name, pack):
    with refused(name):
        fetch(serve(name, pack({"ok": b"1", "../../../../escaped": b"2"})), tmp_path / "deep/er/set", ".")
    assert files_in(tmp_path) == []


def test_a_prepared_set_keeps_splits_gaps_times_and_holes(tmp_path):
    values = counting(61, 70, 80)
    values[3, 1, 1] = np.nan
    labelled(values).drop_isel(time=20).to_netcdf(tmp_path / "a.nc")
    data = dataset(tmp_path / "a.nc")
    assert str(tmp_path / "set") in prepare(data.options, str(tmp_path / "set"))
    (tmp_path / "a.nc").unlink()
    again = dataset(tmp_path / "set")
    assert dataclasses.replace(data.info, periods={}) == dataclasses.replace(
        again.info, periods={}, reading={}
    )
    assert data.info.periods["train"] == again.info.periods["train"]
    for name in ("train", "val", "test"):
        assert numbers(getattr(again, name)) == numbers(getattr(data, name))
    assert numbers(open_test(again.options, again.info, horizon=2))[-1] == list(range(55, 61))
    records = tfds.builder_from_directory(tmp_path / "set").as_data_source("train")
    np.testing.assert_array_equal(records[0]["frames"][..., 0], values[:5])
    with refused("--config.data.resize"):
        dataset(tmp_path / "set", resize=(8, 8))
    with refused("already exists"):
        prepare(data.options, str(tmp_path / "set"))


def test_a_failed_preparation_leaves_nothing(tmp_path):
    save_images(tmp_path / "frames", noise(30, 6, 7))
    (tmp_path / "frames/29.png").write_bytes(b"")
    with refused("29.png"):
        prepare(DataOptions(path=str(tmp_path / "frames")), str(tmp_path / "set"))
    assert [path.name for path in tmp_path.iterdir()] == ["frames"]


def test_a_set_that_someone_else_built(tmp_path):
    video = tfds.features.Tensor(shape=(9, 6, 7), dtype=np.float32, encoding="bytes")
    info = tfds.core.DatasetInfo(
        builder=tfds.core.DatasetIdentity("theirs", tfds.core.Version("1.0.0"), str(tmp_path), __name__),
        features=tfds.features.FeaturesDict({"video": video, "label": np.int64}),
    )
    examples = [{"video": counting(9, first=100 * index), "label": index} for index in range(5)]
    writer = tfds.core.SequentialWriter(info, 2, file_format="array_record")
    writer.initialize_splits(["train", "test"])
    writer.add_examples({"train": examples[:3], "test": examples[3:]})
    writer.close_all()
    data = dataset(tmp_path)
    assert [window[0] for window in numbers(data.val) + numbers(data.test)] == [200, 201, 300, 301, 400, 401]
