"""Tab in a real bash, zsh and fish, on a terminal."""

import os
import pty
import select
import subprocess

import pytest

from support.programs import PROGRAMS, ROOT, wait_until

pytestmark = pytest.mark.slow

SCRIPTS = ROOT / "client/reference/completions"
# How each starts, and loads its script.
SHELLS = {
    "bash": (["bash", "--norc", "-i"], ". $SCRIPTS/phonocache.bash"),
    "zsh": (["zsh", "-f", "-i"], "fpath=($SCRIPTS $fpath); autoload compinit; compinit -u -D"),
    "fish": (["fish", "--no-config", "-i"], "source $SCRIPTS/phonocache.fish"),
}
# It notes the words of a line that is entered.
SPY = """#!/bin/sh
[ "$1" != --complete ] || exec "$PROGRAMS/phonocache" "$@"
printf '%s|' "$@" >>"$HOME/typed"; echo >>"$HOME/typed"
"""


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_and_creates_nothing(daemon, cache, scratch, shell):
    cache.dataset("lj/two words; $(touch ran)")["k"] = 1
    variants = [cache.dataset("mel", {"hop": hop}) for hop in (256, 512)]
    for variant in variants:
        variant["k"] = 1
    address = f"mel@{variants[1].fingerprint[:8]}"
    home = scratch / "home"
    (home / "bin").mkdir(parents=True)
    (home / "bin/phonocache").write_text(SPY)
    (home / "bin/phonocache").chmod(0o755)
    (home / "metadata.csv").touch()
    (home / "daemon.sock").symlink_to(daemon.socket)
    expected = {
        "rebu\t": "rebuild|",
        "status --prom\t": "status|--prometheus|",
        "--socket ~/daemon.sock show lj\t": f"--socket|{home}/daemon.sock|show|lj/two words; $(touch ran)|",
        "get --socket=daemon.sock lj/two\\ w\t": "get|--socket=daemon.sock|lj/two words; $(touch ran)|",
        f"--socket daemon.sock ls {address[:8]}\t": f"--socket|daemon.sock|ls|{address}|",
        "build new meta\t": "build|new|metadata.csv|",
        "--dir ~/absent show x7\t": f"--dir|{home}/absent|show|x7|",
    }
    words, setup = SHELLS[shell]
    environment = {
        "HOME": home,
        "PATH": f"{home}/bin:/usr/bin:/bin",
        "TERM": "dumb",
        "SCRIPTS": SCRIPTS,
        "PROGRAMS": PROGRAMS,
    }
    terminal, their_end = pty.openpty()
    ends = dict.fromkeys(["stdin", "stdout", "stderr"], their_end)
    process = subprocess.Popen(["setsid", "--ctty", *words], cwd=home, env=environment, **ends)

    def lines_after(keys, count):
        def typed():
            while select.select([terminal], [], [], 0)[0]:
                os.read(terminal, 65536)
            lines = (home / "typed").read_text().split("\n")[:-1] if (home / "typed").exists() else []
            return len(lines) == count and lines

        os.write(terminal, f"{keys}\n".encode())
        return wait_until(typed)

    try:
        lines_after(f"{setup}; phonocache ready", 1)
        for count, (keys, line) in enumerate(expected.items(), 2):
            assert lines_after(f"phonocache {keys}", count)[-1] == line
    finally:
        process.kill()
        process.wait()
        os.close(terminal)
        os.close(their_end)
    assert not {"~", "absent", "ran"} & set(os.listdir(home))
