"""Loading a pack, against a synced copy of its file. Both start from a cold page cache."""

import itertools
import shutil
import subprocess

import phonocache
from support.programs import PROGRAMS

from .harness import Row, evict, seconds, take_turns


def heap_mb(pid):
    with open(f"/proc/{pid}/status") as status:
        return int(status.read().split("RssAnon:")[1].split()[0]) / 1000


def at_size(setting, part, size, rounds):
    daemon, folder, mels = (
        setting.new_daemon(part),
        setting.empty_directory("packs"),
        list(setting.mels.values()),
    )
    count = size * len(mels) // sum(mel.nbytes for mel in mels)
    dataset, memory = phonocache.connect(daemon.socket).dataset("d", {}), []
    dataset.put_many((f"{i:08}", mel) for i, mel in zip(range(count), itertools.cycle(mels)))
    daemon.cli("export", "d", folder / "d.pack")

    def timed(work):
        dataset.clear()
        (folder / "copy").unlink(missing_ok=True)
        evict(folder)
        return seconds(work)

    def copy():
        subprocess.run(["cp", "--reflink=never", folder / "d.pack", folder / "copy"], check=True)
        subprocess.run(["sync", folder / "copy"], check=True)

    def load():
        words = [PROGRAMS / "phonocache", "--socket", daemon.socket, "import", "d", folder / "d.pack"]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as loading:
            while loading.returncode is None:
                try:
                    memory.append(heap_mb(loading.pid) + heap_mb(daemon.process.pid))
                    loading.wait(0.1)
                except (subprocess.TimeoutExpired, IndexError):
                    loading.poll()
        assert len(dataset) == count

    times = take_turns(rounds, {each: lambda each=each: timed(each) for each in (copy, load)})
    dataset.clear()
    shutil.rmtree(folder)
    name = f"`import` of a {size / 1e9:g} GB pack"
    yield Row(name, times[load], "`cp` and `sync`", times[copy], 0.5, "s")
    yield Row(f"{name}: heap, with the daemon's", [max(memory)], "limit", [200], 1, "MB")


def pack(setting):
    yield from at_size(setting, "pack", setting.scaled(10**9, 10**7), setting.scaled(3, 1))


def large_pack(setting):
    yield from at_size(setting, "large_pack", setting.scaled(10**10, 10**7), 1)
