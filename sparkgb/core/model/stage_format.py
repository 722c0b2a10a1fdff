"""The folder of a saved estimator or model: see docs/formats.md.

An overwrite adds the new save beside the old, and removes the old once the new has been read back. A reader
takes the latest save that is whole. So nothing hangs on a rename, which an object store can leave half done.
"""

import hashlib
import json
import re
import uuid
from contextlib import suppress
from typing import Any, NamedTuple

from sparkgb.core.base.documents import open_document
from sparkgb.core.base.errors import ModelFormatError
from sparkgb.core.base.folders import Folder, tidying

FORMAT = "sparkgb-stage"
VERSION = 2

PART_SIZE = 8 << 20  # bytes; a Spark Connect message holds 128 MiB
LONGEST_PARAM = 1 << 16  # in `metadata`, which PySpark reads as one row

_PARAM_MAPS = ("paramMap", "defaultParamMap")
_PARTS_FOLDER = re.compile(r"parts-(?P<number>\d+)-[0-9a-f]{12}")


class Stage(NamedTuple):
    metadata: dict[str, Any]  # Spark ML's keys, with every Param
    state: dict[str, Any]
    booster: str | None  # a model's JSON


def read(folder: Folder) -> Stage:
    """The latest whole save."""
    files = folder.read("metadata", "parts-*", "booster")
    failure = ModelFormatError("there is no metadata folder, so this is not a whole sparkgb save")
    saves = []
    for text in _inside(files, "metadata"):
        try:
            saves.append(open_document(text, FORMAT, VERSION, "estimator or model"))
        except ModelFormatError as error:
            if _is_from_a_later_release(text):
                raise
            failure = error
    for metadata in sorted(saves, key=lambda save: _order(str(save.get("folder"))), reverse=True):
        try:
            return _join(metadata, files) if metadata["version"] > 1 else _join_version_1(metadata, files)
        except ModelFormatError as error:
            failure = error
        except (KeyError, TypeError, ValueError) as error:
            failure = ModelFormatError(f"the saved metadata is damaged: {error!r}")
    raise failure


def write(folder: Folder, stage: Stage, overwrite: bool) -> None:
    old = _contents(folder)
    if not overwrite and not all(map(_is_left_by_a_failure, old)):
        raise FileExistsError(f"{folder} already exists; use write().overwrite().save(path) to replace it")
    number = 1 + max((_order(name)[0] for name in old), default=0)
    subfolder = f"parts-{number:06d}-{uuid.uuid4().hex[:12]}"
    line, parts = _split(stage, subfolder)
    for name in {"", "metadata"}.intersection(old):  # a file, where a folder has to be
        folder.remove(name)
        old.remove(name)
    try:
        for part in parts:
            folder.add(subfolder, part)
        folder.add("metadata", line)
        found = folder.read("metadata", subfolder)
        if not {line, *parts} <= set(found.values()):
            raise OSError(
                f"what was written to {folder} cannot be read back; use a path that all nodes share"
            )
    except BaseException:
        with suppress(Exception):
            _take_back(folder, subfolder, line, old)
        raise
    with tidying(folder):
        # Only what was there at the start, so that two writers cannot each remove the other's save.
        for name in old:
            folder.remove(name)


def _split(stage: Stage, subfolder: str) -> tuple[str, list[str]]:
    """The line for `metadata`, and the parts that hold everything of unbounded size."""
    metadata = dict(stage.metadata)
    body: dict[str, Any] = {"state": stage.state, "booster": stage.booster}
    for key in _PARAM_MAPS:
        params = metadata[key]
        body[key] = {name: value for name, value in params.items() if len(_dump(value)) > LONGEST_PARAM}
        metadata[key] = {name: value for name, value in params.items() if name not in body[key]}
    text = _dump(body)  # one line of ASCII, so it can be cut anywhere
    parts = [text[start : start + PART_SIZE] for start in range(0, len(text), PART_SIZE)]
    layout = {"format": FORMAT, "version": VERSION, "folder": subfolder, "parts": list(map(_digest, parts))}
    return _dump(metadata | layout), parts


def _join(metadata: dict[str, Any], files: dict[str, str]) -> Stage:
    # Spark's writer chooses the files' names, so a part is known by its digest.
    parts = {_digest(text): text for text in _inside(files, metadata["folder"])}
    if not all(digest in parts for digest in metadata["parts"]):
        raise ModelFormatError("the save is damaged: a part is missing, cut short or changed")
    body = json.loads("".join(parts[digest] for digest in metadata["parts"]))
    params = {key: metadata[key] | body[key] for key in _PARAM_MAPS}
    return Stage(metadata | params, body["state"], body["booster"])


def _join_version_1(metadata: dict[str, Any], files: dict[str, str]) -> Stage:
    texts = _inside(files, "booster")
    if metadata["hasBooster"] and not texts:
        raise ModelFormatError("there is no booster folder, so this is not a whole sparkgb save")
    return Stage(metadata, metadata["state"], "\n".join(texts) if metadata["hasBooster"] else None)


def _contents(folder: Folder) -> list[str]:
    """What an overwrite removes, `metadata`'s files first: without them the rest is not taken for a save."""
    try:
        names = folder.names()
    except NotADirectoryError:
        return [""]
    with suppress(NotADirectoryError):
        if "metadata" in names:
            inside = [f"metadata/{name}" for name in folder.names("metadata")]
            return inside + [name for name in names if name != "metadata"]
    return names


def _is_left_by_a_failure(name: str) -> bool:
    return bool(_PARTS_FOLDER.fullmatch(name)) or name.startswith(("metadata/_", "metadata/."))


def _take_back(folder: Folder, subfolder: str, line: str, old: list[str]) -> None:
    for name, text in folder.read("metadata").items():
        if name not in old and line.startswith(text):
            folder.remove(name)
    folder.remove(subfolder)


def _is_from_a_later_release(text: str) -> bool:
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        document = json.loads(text)
        return document["format"] == FORMAT and document["version"] > VERSION
    return False


def _order(subfolder: str) -> tuple[int, str]:
    """Saves are numbered, since clocks differ. One of version 1 comes before them all."""
    match = _PARTS_FOLDER.fullmatch(subfolder)
    return int(match["number"]) if match else 0, subfolder


def _inside(files: dict[str, str], subfolder: str) -> list[str]:
    return [text for name, text in sorted(files.items()) if name.startswith(f"{subfolder}/")]


def _dump(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
