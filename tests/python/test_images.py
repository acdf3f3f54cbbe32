"""Files in images and archives, where two clips can agree in device, inode, size and times."""

import contextlib
import os
import shutil
import struct
import subprocess
import time
from pathlib import Path

import pytest
import xxhash

import phonocache
from support.mounting import Reader
from support.programs import TOOLS

SIZE = 200_000
TIME = 1_600_000_000
CLIPS = [b"a" * SIZE, b"b" * SIZE]
DIGESTS = [xxhash.xxh3_128_hexdigest(clip) for clip in CLIPS]
HAS_UNIQUE_MOUNT_IDS = tuple(map(int, os.uname().release.split("-")[0].split(".")[:2])) >= (6, 8)

BUILDERS = {
    "squashfs": "mksquashfs {folder} {image} -quiet -noappend -processors 1",
    "erofs": f"mkfs.erofs -T {TIME} {{image}} {{folder}}",
    "ext4": "mke2fs -q -t ext4 -I 256 -O ^has_journal -d {folder} {image} 2M",
}


def needs(*words):
    """Skip unless the command works here."""
    if not shutil.which(words[0]) or subprocess.run(words, capture_output=True).returncode:
        pytest.skip(f"needs `{' '.join(map(str, words))}`")


def build(scratch, kind, n):
    folder, image = scratch / f"folder{n}", scratch / f"{n}.{kind}"
    folder.mkdir(exist_ok=True)
    (folder / "clip").write_bytes(CLIPS[n])
    os.utime(folder / "clip", (TIME, TIME))
    needs(*BUILDERS[kind].format(folder=folder, image=image).split())
    if kind == "ext4":
        needs("debugfs", "-w", "-R", f"set_inode_field clip ctime @{TIME}", image)
    return image


@pytest.fixture(params=["this kernel", "old kernel"])
def kernel(request):
    return request.param


@pytest.fixture
def start_reader(daemon, kernel):
    needs("unshare", "--mount", "true")
    preload = {"LD_PRELOAD": str(TOOLS / "libold_kernel.so")} if kernel == "old kernel" else {}
    with contextlib.ExitStack() as cleanup:
        yield lambda **how: cleanup.enter_context(
            contextlib.closing(Reader(daemon.socket, {**os.environ, **preload}, **how))
        )


@pytest.fixture
def reader(start_reader):
    return start_reader()


@contextlib.contextmanager
def mounted(reader, point, *command):
    point.mkdir(exist_ok=True)
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    needs(*reader.enter, *command, point)
    try:
        yield point / "clip"
    finally:
        reader.run("umount", point)


def by_loop(reader, image):
    return mounted(reader, image.parent / "corpus", "mount", "-o", "loop,ro", image)


def by_fuse(reader, image):
    return mounted(reader, image.parent / "corpus", "squashfuse", image)


def overlay(reader, lower):
    (lower.parent / "empty").mkdir(exist_ok=True)
    layers = f"lowerdir={lower}:{lower.parent / 'empty'}"
    return mounted(reader, lower.parent / "merged", "mount", "-t", "overlay", "-o", layers, "none")


@contextlib.contextmanager
def by_overlay(reader, image):
    with by_loop(reader, image) as clip, overlay(reader, clip.parent) as merged:
        yield merged


@pytest.mark.parametrize(
    ("kind", "mount"),
    [
        ("squashfs", by_loop),
        ("erofs", by_loop),
        ("ext4", by_loop),
        ("squashfs", by_fuse),
        ("squashfs", by_overlay),
        ("ext4", by_overlay),
    ],
)
def test_an_image_is_read_once_for_each_mount(scratch, reader, kernel, kind, mount):
    images = [build(scratch, kind, n) for n in (0, 1)]
    remembers = mount is not by_overlay or (kernel == "this kernel" and HAS_UNIQUE_MOUNT_IDS)
    for n in (0, 1, 0):
        with mount(reader, images[n]) as clip:
            assert reader.look(clip)[0] == DIGESTS[n]
            digest, read = reader.look(clip)
            assert (digest, read < SIZE) == (DIGESTS[n], remembers)


@pytest.mark.parametrize("mount", [by_loop, by_fuse])
def test_containers_share_what_is_known_of_their_hosts_mount(scratch, reader, start_reader, mount):
    with mount(reader, build(scratch, "squashfs", 0)) as clip:
        reader.look(clip)
        container = start_reader(inside=reader)
        digest, read = container.look(clip)
        container.run("umount", clip.parent)
    assert (digest, read < SIZE) == (DIGESTS[0], True)


def test_an_image_rewritten_under_a_loop_device_that_stays_attached(scratch, reader):
    images = [build(scratch, "squashfs", n) for n in (0, 1)]
    needs("losetup", "--find")
    device = reader.run("losetup", "--find", "--show", shutil.copy(images[0], scratch / "image"))
    try:
        for image, digest in zip(images, DIGESTS, strict=True):
            with open(device, "r+b") as file:
                file.write(image.read_bytes())
            with mounted(reader, scratch / "corpus", "mount", "-o", "ro", device) as clip:
                assert reader.look(clip)[0] == digest
    finally:
        reader.run("losetup", "--detach", device)


def test_an_image_that_gets_the_device_number_of_an_ordinary_filesystem(scratch, reader):
    images = [build(scratch, "squashfs", n) for n in (0, 1)]
    with mounted(reader, scratch / "corpus", "mount", "-t", "tmpfs", "none") as clip:
        reader.run("touch", clip)
        reader.look(clip)
    for image, digest in zip(images, DIGESTS, strict=True):
        with by_fuse(reader, image) as clip:
            assert reader.look(clip)[0] == digest


def remember_as_first_release(cache, path, digest):
    file = os.stat(path)
    times = [*divmod(file.st_mtime_ns, 10**9), *divmod(file.st_ctime_ns, 10**9)]
    signature = struct.pack("<7q", file.st_dev, file.st_ino, file.st_size, *times)
    digests = cache.dataset(f".phonocache/files/{os.geteuid()}", {})
    digests.put(f"{file.st_dev:x}:{file.st_ino:x}", bytes.fromhex(digest), source=signature)


def test_the_first_releases_digest_of_an_ordinary_file_still_counts(scratch, cache):
    (scratch / "clip").write_bytes(CLIPS[0])
    remember_as_first_release(cache, scratch / "clip", DIGESTS[1])
    assert cache._file_digest(scratch / "clip").hex() == DIGESTS[1]


def test_the_first_releases_digest_of_a_file_in_an_image_does_not(scratch, daemon, reader):
    with by_loop(reader, build(scratch, "squashfs", 0)) as clip:
        from_outside = Path(f"/proc/{reader.process.pid}/root{clip}")
        remember_as_first_release(phonocache.connect(daemon.socket), from_outside, DIGESTS[1])
        assert reader.look(clip)[0] == DIGESTS[0]


def test_an_overlay_of_an_ordinary_folder_is_ordinary(scratch, reader):
    (scratch / "lower").mkdir()
    (scratch / "lower/clip").write_bytes(CLIPS[0])
    if reader.run("stat", "--format=%W", scratch / "lower/clip") == "0":
        pytest.skip("needs a filesystem with times of birth")
    time.sleep(0.05)  # A digest is not remembered within the tick of the file's last change.
    with overlay(reader, scratch / "lower") as clip:
        reader.look(clip)
        digest, read = reader.look(clip)
    assert (digest, read < SIZE) == (DIGESTS[0], True)
