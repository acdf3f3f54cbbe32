"""A client and a daemon that speak different versions of the protocol."""

import subprocess
import sys

import pytest

from support import wire
from support.relay import Relay

JOB = """
import logging, sys, phonocache
logging.basicConfig()
cache = phonocache.connect(sys.argv[1], timeout=3600)
for name in "ab":
    double = cache.memoize(name)(lambda number: 2 * number)
    print(double(1), double(2), cache.dataset(name.upper()).get_or_compute("k", lambda: 3))
try:
    cache.dataset("d")["k"] = 1
except phonocache.UnavailableError as error:
    print(error)
"""

OTHERS = pytest.mark.parametrize(
    ("version", "step"), [(wire.VERSION - 1, "`phonocache stop`"), (wire.VERSION + 1, "upgrade phonocache")]
)


@OTHERS
def test_a_command_names_the_step_and_sends_nothing(daemon, version, step):
    with Relay(daemon, version=version) as relay:
        assert step in relay.cli("flush", "--all", "--yes", status=3).stderr
    assert relay.operations == [wire.HELLO]


@OTHERS
def test_functions_are_computed_with_one_warning_and_a_put_does_not_wait(daemon, scratch, version, step):
    (scratch / "job.py").write_text(JOB)
    with Relay(daemon, version=version) as relay, relay.serving() as address:
        done = subprocess.run(
            [sys.executable, scratch / "job.py", address], capture_output=True, text=True, timeout=600
        )
    *values, error = done.stdout.splitlines()
    (warning,) = done.stderr.splitlines()
    assert (values, step in warning, step in error) == (["2 4 3"] * 2, True, True)
    assert set(relay.operations) == {wire.HELLO}


@pytest.mark.parametrize("version", [wire.VERSION - 1, wire.VERSION + 1])
def test_stop_ends_a_daemon_of_any_release(daemon, version):
    with Relay(daemon, version=version) as relay, relay.serving() as address:
        command = subprocess.Popen([daemon.programs / "phonocache", "--socket", address, "stop"])
        try:
            assert daemon.process.wait(60) == 0
        finally:
            command.kill()  # It waits for the end of the process that listens, which is this one.
            command.wait()


def test_an_earlier_client_is_told_to_upgrade(daemon):
    with wire.Connection(daemon.socket, greet=False) as connection:
        reply = connection.call(wire.HELLO, version=wire.VERSION - 1)
        assert (reply["status"], "upgrade phonocache" in reply["error"]) == (wire.UNSUPPORTED, True)
        assert connection.is_closed()
