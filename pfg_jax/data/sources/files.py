"""A user's own files as a source. Names and options decide which belong to which split."""

import collections
from pathlib import Path

from pfg_jax.data.clips import some_of
from pfg_jax.data.discovery.joining import name_of
from pfg_jax.data.discovery.listing import Listing, list_files
from pfg_jax.data.discovery.opening import open_clips
from pfg_jax.data.info import DataInfo
from pfg_jax.data.meaning import fullest
from pfg_jax.data.options import DataOptions, flag
from pfg_jax.data.readers.request import Request
from pfg_jax.data.readers.split_names import SPLIT_WORDS, split_named
from pfg_jax.data.sources import recordings
from pfg_jax.data.sources.source import Source, Splits
from pfg_jax.data.windows import Split
from pfg_jax.errors import InputError


class Files(Source):
    holds_out = True

    def open_splits(self, options: DataOptions, info: DataInfo | None = None) -> Splits:
        listings, notes = _list_splits(options)
        request = Request(options, info)
        clips = {"train": open_clips(listings["train"], request)}
        like = fullest(clip.meaning for clip in clips["train"])
        clips |= {name: open_clips(each, request, like) for name, each in listings.items() if name != "train"}
        roots = {name: each.root for name, each in listings.items()}
        return recordings.split(clips, roots, options, notes + request.notes())

    def open_test(self, options: DataOptions, info: DataInfo) -> Split:
        """Only the split's own clips are decoded."""
        if options.test_path:
            listing = list_files(Path(options.test_path))
        else:
            listings, _ = _list_splits(options)
            listing = listings.get("test", listings["train"])
        clips = open_clips(listing, Request(options, info))
        if "test" not in info.split and not options.test_path:
            clips = recordings.by_variable({"train": clips}).get("test", clips)
        return recordings.stored_test(clips, listing.root, options, info)

    def open_given(self, options: DataOptions, info: DataInfo | None) -> Split:
        listing, request = list_files(Path(str(options.path))), Request.for_run(options, info)
        clips = open_clips(listing, request)
        return recordings.everything(clips, listing.root, options, info, listing.notes() + request.notes())


def _list_splits(options: DataOptions) -> tuple[dict[str, Listing], list[str]]:
    """The files of each split that is named or given, and notes. Where none is, all files are "train"."""
    if options.path is None:
        raise InputError(f"set {flag('path')} to the file or folder that holds your data")
    paths = {"val": options.val_path, "test": options.test_path}
    given = {name: list_files(Path(path)) for name, path in paths.items() if path}
    main = list_files(Path(options.path))
    notes = [note for listing in (main, *given.values()) for note in listing.notes()]
    taken = [{file.resolve() for file in listing.files} for listing in given.values()]
    if len(taken) == 2 and taken[0] & taken[1]:
        raise InputError(f"{min(taken[0] & taken[1])}: is in both {flag('val_path')} and test_path")
    files = [file for file in main.files if not any(file.resolve() in others for others in taken)]
    # Static fields may lie beside the frames, or in their very file.
    static = Path(options.static_path or "").resolve()
    files = [file for file in files if file.resolve() != static] or files if options.static_path else files
    named = _by_name(files, main.root)
    _refuse_empty_folders(main, set(given))
    if "train" not in named:
        raise InputError(f"{main.root}: the training split is empty: every file is for validation or testing")
    listings = {name: main.only(members) for name, members in named.items()} | given
    used = {file for name, members in named.items() if name not in given for file in members}
    for name in sorted(named.keys() - given.keys() - {"train"}, reverse=True):
        notes.append(f"{name} by name: {some_of([name_of(file, main.root) for file in named[name]])}")
    if unused := [name_of(file, main.root) for file in files if file not in used]:
        notes.append(f"in no split, so not used: {some_of(unused)}")
    return listings, notes


def _by_name(files: list[Path], root: Path) -> dict[str, list[Path]]:
    splits = [split_named(name_of(file, root)) for file in files]
    found = set(splits)
    if len(found) == 1:
        return {"train": files}
    # Unnamed files are for training, unless training and another split both have files of their own.
    unnamed = None if "train" in found and len(found - {None}) > 1 else "train"
    groups = collections.defaultdict(list)
    for file, split in zip(files, splits, strict=True):
        if name := split or unnamed:
            groups[name].append(file)
    return dict(groups)


def _refuse_empty_folders(listing: Listing, given: set[str]) -> None:
    for top in {listing.root / path.relative_to(listing.root).parts[0] for path in listing.ignored}:
        name = top.name.lower()
        if name in SPLIT_WORDS.keys() - given and not any(f.is_relative_to(top) for f in listing.files):
            raise InputError(f"{top}: the {SPLIT_WORDS[name]} split is empty: this folder holds no data")
