"""The other side of tools/disk_faults.c: watches a daemon's syncs, and knows what a loss of power would leave."""

import contextlib
import os
import socket
import stat
import struct
import threading
from pathlib import Path

from .programs import TOOLS


def with_faults(**variables):
    return {
        **os.environ,
        "LD_PRELOAD": str(TOOLS / "libdisk_faults.so"),
        **{k: str(v) for k, v in variables.items()},
    }


@contextlib.contextmanager
def watching_syncs(path, on_sync):
    """Give the daemon's environment. Each sync waits for `on_sync(file, offset, size)`; a size of 0 is all."""

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as event:
                    (pid,) = struct.unpack("i", event.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))
                    fd, offset, size = struct.unpack("3l", event.recv(24))
                    on_sync(Path(f"/proc/{pid}/fd/{fd}"), offset, size)

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield with_faults(SYNC_WATCHER=path)
        listener.shutdown(socket.SHUT_RDWR)


class Disk(contextlib.ExitStack):
    """A file's bytes are safe once it is synced, and a directory's names once that is."""

    def __init__(self, root):
        super().__init__()
        self.descriptors, self.synced = {}, {}
        self.root = self._hold(root)

    def _hold(self, path, parent=None):
        """Keep the file open, so that its inode number is never used again."""
        fd = os.open(path, os.O_RDONLY, dir_fd=parent)
        self.callback(os.close, fd)
        inode = os.fstat(fd).st_ino
        self.descriptors[inode] = fd
        return inode

    def _is_directory(self, inode):
        return stat.S_ISDIR(os.fstat(self.descriptors[inode]).st_mode)

    def _present(self, inode):
        fd = self.descriptors[inode]
        if not self._is_directory(inode):
            return os.pread(fd, 1 << 20, 0)
        names = {}
        for entry in os.scandir(fd):
            with contextlib.suppress(FileNotFoundError):
                if not entry.is_symlink():
                    known = entry.inode() in self.descriptors
                    names[entry.name] = entry.inode() if known else self._hold(entry.name, fd)
        return names

    def sync(self, path, offset, size):
        inode = self._hold(path)
        present = self._present(inode)
        if size:
            before = self.synced.get(inode, b"").ljust(offset, b"\0")
            present = before[:offset] + present[offset : offset + size] + before[offset + size :]
        self.synced[inode] = present

    def image(self, names_reached_disk, bytes_reached_disk, inode=None):
        """The tree after a loss of power, in which the unsynced names or bytes are all lost, or none."""
        inode = inode or self.root
        if not self._is_directory(inode):
            return self._present(inode) if bytes_reached_disk else self.synced.get(inode, b"")
        names = self._present(inode) if names_reached_disk else self.synced.get(inode, {})
        return {
            name: self.image(names_reached_disk, bytes_reached_disk, each) for name, each in names.items()
        }


def write_image(image, path):
    if isinstance(image, bytes):
        path.write_bytes(image)
        return
    path.mkdir()
    for name, each in image.items():
        write_image(each, path / name)
