"""A long-lived reader in a mount namespace of its own, whose mounts end with it."""

import json
import subprocess
import sys
from pathlib import Path

import phonocache


class Reader:
    def __init__(self, socket, env=None, inside=None):
        """With `inside`, the namespace is a copy of that reader's, as a container's is of its host's."""
        enter = inside.enter if inside else []
        self.process = subprocess.Popen(
            [*enter, "unshare", "--mount", sys.executable, __file__, socket],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=env,
        )
        assert self.process.stdout.readline() == "ready\n"
        self.enter = ["nsenter", f"--mount=/proc/{self.process.pid}/ns/mnt"]

    def run(self, *words):
        done = subprocess.run([*self.enter, *map(str, words)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def look(self, path):
        """The file's digest in hex, and how many bytes were read for it."""
        print(path, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate()


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


if __name__ == "__main__":
    cache = phonocache.connect(sys.argv[1])
    print("ready", flush=True)
    for line in sys.stdin:
        before = bytes_read()
        digest = cache._file_digest(line.rstrip("\n"))
        print(json.dumps([digest.hex(), bytes_read() - before]), flush=True)
