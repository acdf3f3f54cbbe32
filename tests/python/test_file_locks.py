"""To read a user's file for its digest must leave the locks that the process has on it."""

import os
import sqlite3
import subprocess
import sys

import pytest

COUNT = """
import sqlite3, sys
db = sqlite3.connect(sys.argv[1])
print(*db.execute("select count(*) from t").fetchone())
db.close()
"""


def count_elsewhere(path):
    return int(subprocess.check_output([sys.executable, "-c", COUNT, path]))


def open_database(path):
    (db := sqlite3.connect(path)).executescript("pragma journal_mode = wal; create table t (a)")
    return db


@pytest.mark.parametrize("way", ["connection", "subprocess"])
def test_a_database_keeps_what_is_committed_after_a_function_has_read_it(cache, scratch, way):
    db = open_database(path := str(scratch / "lexicon.db"))

    def count(_):
        return db.execute("select count(*) from t").fetchone()[0]

    assert cache.memoize("d")(count if way == "connection" else count_elsewhere)(path) == 0
    # A process that takes itself for the last one deletes the write-ahead log.
    assert count_elsewhere(path) == 0
    db.executescript("insert into t values (1)")
    assert count_elsewhere(path) == 1


def test_locked_files_do_not_use_up_descriptors(cache, scratch):
    def digests_of(path):
        db, found = open_database(path), set()
        for _ in range(5):
            db.executescript("insert into t values (1); pragma wal_checkpoint")
            found.add(last := cache._file_digest(path))
        db.close()
        return len(found), last == cache._file_digest(path.rename(scratch / "closed.db"))

    assert digests_of(scratch / "first.db") == (5, True)
    before = len(os.listdir("/proc/self/fd"))
    assert {digests_of(scratch / f"{number}.db") for number in range(10)} == {(5, True)}
    assert len(os.listdir("/proc/self/fd")) <= before + 1
