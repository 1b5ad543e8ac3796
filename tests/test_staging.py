"""Files and folders appear whole or not at all."""

import errno
import os

import pytest

from pfg_jax.errors import InputError
from pfg_jax.staging import staged


def test_a_writer_that_goes_on_after_it_failed_does_not_hide_the_cause(tmp_path, monkeypatch):
    def refilled(*_, **__):
        raise OSError(errno.ENOTEMPTY, "Directory not empty")

    monkeypatch.setattr(os, "rmdir", refilled)
    with pytest.raises(ValueError, match="the disk is full"), staged(tmp_path / "a") as partial:
        partial.mkdir()
        raise ValueError("the disk is full")
    assert not (tmp_path / "a").exists()


def test_file_created_during_staging_is_not_replaced(tmp_path):
    target = tmp_path / "model.jax"
    with pytest.raises(InputError, match="already exists"), staged(target) as partial:
        partial.write_text("output")
        target.write_text("user content")
    assert target.read_text() == "user content"
