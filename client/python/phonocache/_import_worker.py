"""The worker behind `phonocache import` of .npz and .pt files. A request is a path in hex."""

import os
import pickle
import re
import warnings
import zipfile
from typing import Any

import numpy as np

from . import _native
from ._channel import Channel
from ._frameworks import needs

_ZIP_MAGIC = b"PK\3\4"
_MAX_UNPACKED_SIZE = 2 << 30


def _check_archive(path: str) -> None:
    """torch does not check an archive's checksums, and its messages do not tell a cut file from another."""
    size = os.path.getsize(path)
    if not zipfile.is_zipfile(path):
        raise ValueError(f"cut short: {size} bytes, and the end of its zip archive is missing")
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > _MAX_UNPACKED_SIZE:
            raise ValueError("it unpacks to more than the limit of 2 GiB")
        # torch can be told to leave the checksums out.
        if any(member.CRC for member in members) and (bad := archive.testzip()):
            raise ValueError(f"it is damaged: {bad} fails its checksum")


def _load_npz(path: str) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as archive:
        try:
            return dict(archive)
        except ValueError as error:
            if "allow_pickle" in str(error):
                raise ValueError("it holds pickled objects, which are never loaded") from None
            raise


def _plain(value: Any) -> Any:
    """State dicts and parameters as the plain things that a record holds."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    return value.data if type(value).__name__ == "Parameter" else value


def _load_pt(path: str) -> Any:
    with needs("torch"):
        import torch

    try:
        return _plain(torch.load(path, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise ValueError(
            f"it holds pickled objects{f' ({named[1]})' if named else ''}, which are never loaded"
        ) from None
    except EOFError:
        raise ValueError(f"cut short: {os.path.getsize(path)} bytes") from None


def _load(path: str) -> Any:
    with open(path, "rb") as file:
        start = file.read(len(_ZIP_MAGIC))
    is_npz = path.lower().endswith(".npz")
    if not start:
        raise ValueError("it is empty (0 bytes)")
    if _ZIP_MAGIC.startswith(start):
        _check_archive(path)
    elif is_npz or start[0] != pickle.PROTO[0]:
        raise ValueError(
            "it is a pickle, which is never loaded"
            if start[0] == pickle.PROTO[0]
            else "it is no .npz or .pt file"
        )
    value = _load_npz(path) if is_npz else _load_pt(path)
    if isinstance(value, dict) and not value:
        raise ValueError("it is empty: it holds no array")
    return value


def main() -> None:
    warnings.simplefilter("ignore")
    channel = Channel()
    channel.send({})
    for line in channel:
        try:
            value = _native.pack(_load(os.fsdecode(bytes.fromhex(line.decode()))))
        except ImportError as error:
            channel.send({"fatal": f".pt files cannot be read: {error}"})
        except Exception as error:
            channel.send_error(str(error)[:500] or type(error).__name__)
        else:
            channel.send_value(value)
