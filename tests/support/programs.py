"""The programs under test. PHONOCACHE_TEST_PROGRAMS names another build of them, such as a sanitized one."""

import glob
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(os.environ.get("PHONOCACHE_TEST_PROGRAMS") or Path(sys.executable).parent)
TOOLS = Path(os.environ.get("PHONOCACHE_TEST_TOOLS") or ROOT / "build/release/bin")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)
    return result


def run(program, *words, status=0, **options):
    options.setdefault("errors", "surrogateescape")
    done = subprocess.run([PROGRAMS / program, *map(str, words)], capture_output=True, **options)
    assert "Sanitizer" not in done.stderr, done.stderr
    assert "runtime error:" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stderr
    return done


def has_exited(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def accepts(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class Daemon:
    """A daemon in the foreground, which its clients cannot restart."""

    programs = PROGRAMS

    def __init__(self, directory, *options, socket=None):
        self.directory = directory
        self.socket = socket or directory.with_suffix(".sock")
        self.log = self.socket.with_suffix(".log")
        self.options = options
        self.process = None

    def spawn(self, wrapper=(), **popen):
        words = [
            *wrapper,
            self.programs / "phonocached",
            "--dir",
            self.directory,
            "--socket",
            self.socket,
            *self.options,
        ]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(words, stderr=log, **popen)

    def start(self, **how):
        self.spawn(**how)
        wait_until(lambda: self.process.poll() is not None or accepts(self.socket))
        assert self.process.poll() is None, self.log.read_text()
        return self

    def stop(self):
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            assert self.process.wait(60) == 0, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.stop()
        return self.start()

    def cli(self, *words, **options):
        return run("phonocache", "--socket", self.socket, *words, **options)

    def status(self):
        return json.loads(self.cli("status", "--json").stdout)

    def dataset(self, name):
        (found,) = (dataset for dataset in self.status()["datasets"] if dataset["name"] == name)
        return found

    def data_files(self):
        # Path.glob raises if the daemon removes a directory during the walk.
        return [
            self.directory / name
            for name in glob.glob("phonocache.data/*/0*/data.mdb", root_dir=self.directory)
        ]

    def data_file(self):
        """That of the one dataset, beside which there may be the digests of files."""
        (found,) = (
            file
            for file in self.data_files()
            if b".phonocache/" not in (file.parents[1] / "variant").read_bytes()
        )
        return found


def flip_bit(path, needle):
    """Damage every copy of `needle` in a file."""
    data = path.read_bytes()
    at = data.index(needle)
    with path.open("r+b") as file:
        while at >= 0:
            file.seek(at)
            file.write(bytes([data[at] ^ 1]))
            at = data.find(needle, at + 1)


def untar(archive, folder):
    """The `tarfile` of Debian 12 takes no filter, and newer ones warn without one."""
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", folder], check=True)
