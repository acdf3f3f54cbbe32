"""A remote on MinIO, on the same machine. Each timed job starts on a fresh node, and includes its S3 helper's start."""

import functools
import itertools
import os
import shutil
import subprocess
import sys

from phonocache.torch import Loader
from support import s3
from support.team import Node

from . import peers
from .epoch_peers import BATCH, data_loader
from .harness import Row, files_under, in_workers, micros_each, seconds, take_turns
from .loading import corpus_of

COPIES = 4

FIRST_BATCH = """
import sys, time
start = time.perf_counter()
import phonocache
dataset = phonocache.connect().dataset("many", check=sys.argv[1] == "True")
next(iter(phonocache.Loader({"ids": dataset}, batch_size=32, bucket_by="ids")))
print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""

PLAIN_COPY = """
import concurrent.futures, shutil, sys, uuid
from pathlib import Path
from support import s3
client, folder, direction = s3.client(int(sys.argv[1])), Path(sys.argv[2]), sys.argv[3]
# As a push does, each later copy adds objects and overwrites none.
fresh = uuid.uuid4().hex if client.list_objects_v2(Bucket="team", Prefix="plain/")["KeyCount"] else ""
def push(name):
    with open(folder / name, "rb") as file:
        client.put_object(Bucket="team", Key=f"plain/{name}{fresh}", Body=file)
def pull(name):
    with open(folder / f"{name}.copy", "wb") as file:
        shutil.copyfileobj(client.get_object(Bucket="team", Key=f"plain/{name}")["Body"], file, 1 << 20)
with concurrent.futures.ThreadPoolExecutor(6) as pool:
    list(pool.map(globals()[direction], sys.argv[4:]))
"""


class Team:
    def __init__(self, setting):
        self.setting, self.numbers = setting, itertools.count()
        self.port = setting.enter_context(s3.minio(setting.empty_directory("minio")))
        os.environ.update(s3.environment(self.port))
        self.corpus = {
            f"{copy}/{key}": item
            for copy in range(setting.scaled(COPIES, 1))
            for key, item in corpus_of(setting).items()
        }
        self.writer = Node(setting.new_daemon("writer"), "s3://team/cache")
        for number, name in enumerate(("ids", "mel")):
            self.writer.publish(((key, item[number]) for key, item in self.corpus.items()), name)

    def on_fresh_node(self, work, *options):
        daemon = self.setting.new_daemon(f"node{next(self.numbers)}", *options)
        try:
            os.sync()
            return work(Node(daemon, self.writer.url))
        finally:
            daemon.stop()
            shutil.rmtree(daemon.directory)

    def first_epoch(self, node):
        def epoch():
            cache = node.connect()
            loader = Loader({name: cache.dataset(name) for name in ("ids", "mel")}, batch_size=BATCH)
            assert sum(len(batch["keys"]) for batch in loader) == len(self.corpus)

        return in_workers(1, lambda _: lambda: seconds(epoch))[0]


team_of = functools.cache(Team)


def needs_minio(part):
    return functools.wraps(part)(lambda setting: part(setting, team_of(setting)) if s3.is_available() else ())


@needs_minio
def remote_epoch(setting, team):
    os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
    import litdata

    # Its downloader has no setting for a server without TLS.
    litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True

    folder = setting.empty_directory("litdata")
    writer = litdata.streaming.Cache(str(folder), chunk_bytes="64MB")
    for index, item in enumerate(team.corpus.values()):
        writer[index] = item
    writer.done()
    writer.merge()
    for path in files_under(folder):
        s3.client(team.port).put_object(Bucket="team", Key=f"lit/{path.name}", Body=path.read_bytes())

    def lit_epoch(workers):
        def epoch():
            rows = litdata.StreamingDataset("s3://team/lit", cache_dir=str(folder), shuffle=True)
            loader = data_loader(rows, workers, litdata.StreamingDataLoader, shuffle=None)
            assert sum(len(ids) for ids, _ in loader) == len(team.corpus)

        setting.empty_directory("litdata")
        os.sync()
        return in_workers(1, lambda _: lambda: seconds(epoch))[0]

    contenders = {workers: functools.partial(lit_epoch, workers) for workers in (0, 2)}
    times = take_turns(
        setting.scaled(3, 1), {**contenders, "ours": lambda: team.on_fresh_node(team.first_epoch)}
    )
    workers = min(contenders, key=lambda each: min(times[each]))
    shutil.rmtree(folder)
    yield Row(
        "a first epoch from S3", times["ours"], f"LitData, {workers or 'no'} workers", times[workers], 3, "s"
    )


@needs_minio
def remote_delay(setting, team):
    with s3.Proxy(team.port) as proxy:
        os.environ.update(s3.environment(proxy.port))

        def epoch(delay):
            proxy.delay = delay
            return team.on_fresh_node(team.first_epoch)

        times = take_turns(
            setting.scaled(3, 1), {delay: functools.partial(epoch, delay) for delay in (0, 0.05)}
        )
        os.environ.update(s3.environment(team.port))
    yield Row(
        "that epoch with 50 ms of delay on each request",
        times[0.05],
        "the same proxy without",
        times[0],
        1 / 1.5,
        "s",
    )


@needs_minio
def transfers(setting, team):
    folder, urls = (
        setting.empty_directory("plain"),
        (f"s3://team/push{number}" for number in itertools.count()),
    )

    def keep_shards(node):
        node.cli("pull", "mel")
        return [shutil.copy(path, folder) and path.name for path in node.fetched()]

    def plain(direction):
        for path in folder.glob("*.copy"):
            path.unlink()
        os.sync()
        words = [sys.executable, "-c", PLAIN_COPY, str(team.port), folder, direction, *names]
        return seconds(lambda: subprocess.run(words, check=True))

    def push():
        for helper in team.writer.daemon.directory.glob("phonocache.fetched/s3-*.sock"):
            helper.unlink()
        os.sync()
        return seconds(lambda: team.writer.cli("--remote", next(urls), "push", "mel"))

    def pull():
        return team.on_fresh_node(lambda node: seconds(lambda: node.cli("pull", "mel")))

    names = team.on_fresh_node(keep_shards)
    for ours in (push, pull):
        times = take_turns(
            setting.scaled(3, 1), {"ours": ours, "plain": functools.partial(plain, ours.__name__)}
        )
        yield Row(
            f"`{ours.__name__}`",
            times["ours"],
            "its shards through botocore, 6 at a time",
            times["plain"],
            0.7,
            "s",
        )
    shutil.rmtree(folder)


@needs_minio
def over_the_cap(setting, team):
    """The values are cut into shards of 16 MiB, so that the cap holds about 20."""
    os.environ["PHONOCACHE_SHARD_SIZE"] = setting.scaled("16M", "64K")
    size = team.writer.json("--remote", "s3://team/cut", "push", "mel")["bytes"]
    del os.environ["PHONOCACHE_SHARD_SIZE"]
    cap = max(size // 4, 1 << 20)

    def epochs(node):
        loader = Loader(
            {"mel": node.connect(remote="s3://team/cut").dataset("mel")}, batch_size=BATCH, bucket_by="mel"
        )
        most, moved = 0, []
        for _ in range(4):
            proxy.log.clear()
            most = max(most, *(node.disk_use() for _ in loader))
            moved.append(sum(entry[-1] for entry in proxy.log) / 1e6)
        return most / 1e6, moved[1:]

    with s3.Proxy(team.port) as proxy:
        os.environ.update(s3.environment(proxy.port))
        most, moved = team.on_fresh_node(epochs, "--max-size", str(cap))
        os.environ.update(s3.environment(team.port))
    yield Row("a corpus of 4 times the cap: the most on disk", [most], "the cap", [cap / 1e6], 1, "MB")
    yield Row(
        "a corpus of 4 times the cap: fetched in a later epoch",
        moved,
        "the corpus",
        [size / 1e6],
        1 / 0.85,
        "MB",
    )


@needs_minio
def remote_millions(setting, team):
    count, folder = setting.scaled(10_000_000, 5000), setting.empty_directory("many")
    with (folder / "rows.csv").open("w") as manifest:
        manifest.writelines(f"{i:08}|Row {i}.\n" for i in range(count))
    # 400 bytes a record, as LJSpeech's tokens have.
    ids = 'awk \'{ for (i = length($0) + int($2) % 9; i < 65; i++) printf "%d ", i; print "" }\''
    team.on_fresh_node(lambda node: node.cli("build", "many", "rows.csv", "--exec", ids, "-j", 2, cwd=folder))

    def first_batch(check, node):
        command = [sys.executable, "-c", FIRST_BATCH, str(check)]
        took, kilobytes = subprocess.check_output(command, env=node.environment).split()
        return float(took), int(kilobytes) / 1000

    contenders = {
        check: functools.partial(team.on_fresh_node, functools.partial(first_batch, check))
        for check in (True, False)
    }
    (times, memory), (unchecked, _) = (
        zip(*each, strict=True) for each in take_turns(setting.scaled(3, 1), contenders).values()
    )
    name = f"the first batch of {count:,} built records on a fresh node"
    yield Row(name, times, "with `check=False`", unchecked, 0.8, "s")
    yield Row(f"{name}: the job's peak memory", memory, "limit", [300], 1, "MB")


def remote_growth(setting):
    """On a directory, and with `max-size` set."""
    numbers, daemons = itertools.count(), []

    def node(url):
        daemons.append(setting.new_daemon(f"growth{next(numbers)}", "--max-size", "20G"))
        return Node(daemons[-1], url)

    def shards(url, count):
        os.environ["PHONOCACHE_SHARD_SIZE"] = "4K"
        node(url).publish((f"k{i}", bytes(4096)) for i in range(count))
        del os.environ["PHONOCACHE_SHARD_SIZE"]
        return seconds(node(url).dataset().pull)

    def commits(url, count):
        dataset, reader = node(url).dataset(), node(url)

        def work():
            for number in range(count):
                dataset[f"k{number}"] = number
                dataset.push()
            assert len(dict(reader.dataset())) == count

        return seconds(work)

    def datasets(url, count):
        writer = node(url)
        return seconds(lambda: [writer.publish({"k": 1}, f"d{i}") for i in range(count)])

    def sample(work, count):
        took = work(str(setting.root / f"growing{next(numbers)}"), count)
        while daemons:
            daemons.pop().stop()
        return took

    for name, work, count in [
        ("`pull` of {:,} shards", shards, setting.scaled(200, 2)),
        ("{:,} commits, and another node's read of them", commits, setting.scaled(30, 1)),
        ("a put and a `push` for each of {:,} datasets", datasets, setting.scaled(30, 1)),
    ]:
        contenders = {size: functools.partial(sample, work, size) for size in (count, 10 * count)}
        few, many = take_turns(setting.scaled(3, 1), contenders).values()
        yield Row(name.format(10 * count), many, f"{count:,}", few, 1 / 15, "s")


def hits_with_remote(setting):
    node = Node(setting.new_daemon("hits"), str(setting.root / "remote"))
    for name, values in {"tokens": setting.tokens, "mels": setting.mels}.items():
        node.publish(values, name)
        peers.await_hints(node.dataset(name), list(values))

        def open_reader(remote, name=name, first=next(iter(values))):  # noqa: B008
            dataset = node.connect(remote=remote).dataset(name)
            assert first in dataset
            return dataset.__getitem__

        keys = list(values) * setting.scaled(5, 1)
        contenders = {
            url: functools.partial(micros_each, functools.partial(open_reader, url), keys)
            for url in (node.url, "")
        }
        times = take_turns(3 * setting.rounds, contenders)
        yield Row(
            f"a local hit of {name}, with a remote set", times[node.url], "without", times[""], 1 / 1.05
        )
