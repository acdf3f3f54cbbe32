"""Fresh Python processes that cost a fork: a server imports the libraries once, and never uses them itself."""

import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import traceback
from pathlib import Path

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class ForkServer:
    def __init__(self, modules, hash_seed):
        self.process = subprocess.Popen(
            [sys.executable, __file__, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **ONE_THREAD, "PYTHONHASHSEED": str(hash_seed)},
        )

    def run(self, jobs):
        """Start the jobs at the same moment, and give their exit statuses."""
        print(json.dumps(jobs), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.communicate()


def plain(value):
    """For json.dumps."""
    return value.tolist() if hasattr(value, "tolist") else dict(value)


def switch_off_caching():
    sys.modules["phonocache"].Cache.memoize = lambda *_, **__: lambda function: function
    if "phonocache.torch" in sys.modules:
        sys.modules["phonocache.torch"].CachedDataset = lambda dataset, *_, **__: dataset


def run_script(script, folder, environment, libraries, log, result, cached):
    """As `python SCRIPT` in `folder`. What the script leaves in its global `values` goes to the file `result`."""
    output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[0] = folder
    sys.path.append(libraries)
    sys.argv = [script]
    # An edit within a second that keeps a file's size would leave its bytecode in use.
    sys.dont_write_bytecode = True
    sys.modules["numpy.random"].seed()
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.seed()
    if not cached:
        switch_off_caching()
    values = runpy.run_path(os.path.join(folder, script), run_name="__main__").get("values")
    Path(result).write_text(json.dumps(values, default=plain))
    atexit._run_exitfuncs()


def fork(job, gate, opener):
    if pid := os.fork():
        return pid
    status = 1
    try:
        signal.alarm(120)
        os.close(opener)
        os.read(gate, 1)
        run_script(**job)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def serve(modules):
    for module in ("pkgutil", "numpy.random", "phonocache", *modules):
        importlib.import_module(module)
    sys.stdout.reconfigure(line_buffering=True)
    gc.freeze()
    for line in sys.stdin:
        gate, opener = os.pipe()
        children = [fork(job, gate, opener) for job in json.loads(line)]
        os.close(opener)
        os.close(gate)
        print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children]))


if __name__ == "__main__":
    serve(sys.argv[1:])
