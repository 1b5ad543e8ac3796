"""Helpers for the tests that no command deletes or replaces a user's file."""

import contextlib

from tests.data.files import refused

USER_CONTENT = b"user content\n"


def write_user_file(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(USER_CONTENT)
    return path


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@contextlib.contextmanager
def assert_refused_without_changes(directory, name):
    """Expects a one-line InputError that contains `name`, and no change to a file under `directory`."""
    before = read_tree(directory)
    with refused(name):
        yield
    assert read_tree(directory) == before


def fail_if_called(*_, **__):
    raise AssertionError("the expensive computation started before the output was checked")
