"""Recognises train, val and test in the names of files, folders and arrays."""

import re

SPLIT_WORDS = {"train": "training", "val": "validation", "test": "test"}
SPLITS = tuple(SPLIT_WORDS)
WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?:set|data)?(?![a-z])")


def split_named(name: str) -> str | None:
    """The split that the outermost part of a path names, if any part names just one."""
    for part in name.lower().split("/"):
        found = set(WORD.findall(part))
        if found:
            return found.pop() if len(found) == 1 else None
    return None
