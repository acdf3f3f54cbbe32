"""Files that are asked about, programs, and reads in compiled code. `staleness.runner` explains the notation."""

from staleness.cases.environment import library

OVERRIDES = "--- <<overrides.txt => >>\ncat kat\n"
INQUIRIES = [
    "os.path.exists(path)",
    "os.path.isfile(path)",
    "os.path.lexists(path)",
    "os.access(path, os.R_OK)",
    "access(path, os.R_OK)",
    "Path(path).exists()",
    "Path(path).is_file()",
    "bool(glob.glob(path))",
    "any(Path().glob(path))",
]
GUARDS = ["except FileNotFoundError", "except (KeyError, OSError)", "except Exception", "except"]
RUNS = [
    'subprocess.check_output(["g2p"], text=True)',
    'subprocess.check_output("true && g2p | cat", shell=True, text=True)',
    'subprocess.check_output(["env", "A=1", "g2p"], text=True)',
    'subprocess.check_output(["./g2p"], cwd="bin", text=True)',
    'subprocess.check_output(["g2p"], env={"PATH": "/bin:" + "./bin"}, text=True)',
    'subprocess.check_output(["wrapper"], text=True)',
    'subprocess.check_output(["beside"], text=True)',
    'os.system("g2p")',
    'os.waitpid(os.posix_spawnp("g2p", ["g2p"], os.environ), 0)[1]',
]


def asking(expression):
    return f"""
        import glob, os
        from os import access
        from pathlib import Path
        def compute(text):
            path = "overrides" + os.extsep + "txt"
            return [text, {expression}]
    """


def running(expression, program="<<echo 1 => echo 2>>", path="bin"):
    return f"""
        import os, shutil, subprocess
        def compute(text):
            print("computing")
            return [text, {expression}]
        --- prepare.py
        from pathlib import Path
        for name, text in {{
            "bin/g2p": "{program}",
            "bin/wrapper": 'exec g2p "$@"',
            "bin/beside": '"$(dirname "$0")/g2p"',
            "other/g2p": "echo 3",
            "other/tagger": "",
        }}.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(f"#!/bin/sh\\n{{text}}\\n")
            Path(name).chmod(0o755)
        --- $environment
        PATH={path}:/usr/bin:/bin
    """


def declaring(prepare):
    return f"""
        --- train.py
        import subprocess
        from pathlib import Path
        import phonocache
        @phonocache.connect().memoize("$name", depends=[Path("g2p")])
        def spell(text):
            return subprocess.check_output("cat g2p/*/rule? g2p/.rule?; true", shell=True, text=True) + text
        values = [spell("cat")]
        --- g2p/en/rules
        s/cat/kat/
        --- prepare.py
        import os
        if not os.path.exists("g2p/loop"):
            os.symlink(".", "g2p/loop")
            os.symlink("../store", "g2p/de")
        {prepare}
    """


CASES = {
    **{f"an optional file that is deleted, behind {how}": (asking(how), OVERRIDES) for how in INQUIRIES},
    **{
        f"an optional file that appears, behind {how}": (asking(how), "--- << => overrides.txt>>\ncat kat\n")
        for how in INQUIRIES[2:6]
    },
    **{
        f"an optional file that is deleted, behind {guard}": (
            f"""
            def load():
                with open("overrides.txt") as file:
                    return file.read().split()
            def compute(text):
                try:
                    return text.replace(*load())
                {guard}:
                    return text
            """,
            OVERRIDES,
        )
        for guard in GUARDS
    },
    "an optional file that is deleted, behind suppress": (
        """
        import contextlib, pathlib
        def compute(text):
            with contextlib.suppress(OSError):
                text += pathlib.Path("overrides.txt").read_text()
            return text
        """,
        OVERRIDES,
    ),
    **{
        f"an optional folder that is deleted, behind {how}": f"""
            import glob, os
            def compute(text):
                return [text, {how}]
            --- prepare.py
            import os, shutil
            <<os.makedirs("rules/en") => shutil.rmtree("rules")>>
        """
        for how in ['os.path.isdir("rules")', 'len(glob.glob("rules/*"))', 'len(list(os.walk("rules")))']
    },
    **{
        f"an edited program, through {how}": running(
            how, "<<exit 1 => exit 2>>" if how.startswith("os.") else "<<echo 1 => echo 2>>"
        )
        for how in RUNS
    },
    "another program earlier in PATH": running(RUNS[0], "echo 1", "<<bin => other:bin>>"),
    "an optional program that appears": running('bool(shutil.which("tagger"))', "", "<<bin => other>>"),
    "an optional program that is deleted": running(
        'bool(shutil.which("tagger"))', "", "<<other => bin>>"
    ).replace(
        '"other/tagger": "",\n        }.items():',
        '<<"other/tagger": "" => >>\n        }.items():\n            Path("other/tagger").unlink(missing_ok=True)',
    ),
    "a database": """
        import sqlite3
        def compute(text):
            words = sqlite3.connect("file:lexicon.db?mode=ro", uri=True).execute("select * from words")
            return text.replace(*words.fetchone())
        --- prepare.py
        import sqlite3
        sqlite3.connect("lexicon.db").executescript(
            "drop table if exists words; create table words as select 'cat', '<<kat => cot>>'"
        )
    """,
    "a file that is read through a copy": """
        import os, shutil, tempfile
        def compute(text):
            with tempfile.TemporaryDirectory() as folder:
                return open(shutil.copy("voice" + os.extsep + "txt", folder)).read() + text
        --- voice.txt
        <<en => de>>
    """,
    "a file that the function makes if there is none": """
        import os
        def compute(text):
            if not os.path.exists("voice.txt"):
                with open("voice.txt", "w") as file:
                    file.write("en")
            with open("voice.txt") as file:
                return file.read() + text
        --- << => voice.txt>>
        de
    """,
    "a file that another cached function has written": """
        --- train.py
        import os, pathlib
        import phonocache
        @phonocache.connect().memoize("$name/written")
        def write(voice):
            return pathlib.Path("voice" + os.extsep + "txt").write_text(voice)
        @phonocache.connect().memoize("$name")
        def speak(text):
            return pathlib.Path("voice" + os.extsep + "txt").read_text() + text
        write("<<en => de>>")
        values = [speak("cat")]
    """,
    "a file that a thread reads on request": """
        import os, queue, threading
        requests, replies = queue.SimpleQueue(), queue.SimpleQueue()
        def serve():
            while True:
                with open(requests.get() + os.extsep + "txt") as file:
                    replies.put(file.read())
        threading.Thread(target=serve, daemon=True).start()
        def compute(text):
            requests.put("voice")
            return replies.get() + text
        --- voice.txt
        <<en => de>>
    """,
    "a module that a library finds imported already": (
        """
        import cleaners, g2p
        def compute(text):
            return g2p.convert("cleaners", text)
        --- cleaners.py
        from letters import fold
        def clean(text):
            return fold(text)
        --- letters.py
        def fold(text):
            return text.<<lower => upper>>()
        """,
        library(
            "from importlib import import_module\ndef convert(name, text):\n    return import_module(name).clean(text)",
            version="1.0",
        ),
    ),
    "one of many files behind statistics that are kept": """
        import functools
        @functools.cache
        def total():
            return sum(len(open(f"u{number}.lab").read()) for number in range(40))
        def compute(key):
            return total()
        --- prepare.py
        for number in <<range(40) => [20]>>:
            open(f"u{number}.lab", "w").write("<<a => ab>>")
    """,
    "a linked folder in a declared one": (declaring(""), "--- store/rules\n<<a => b>>\n"),
    "a hidden file in a declared folder": (declaring(""), "--- g2p/.rules\n<<a => b>>\n"),
}


def saving(body):
    return f"""
        import os, torch
        import safetensors.torch
        def compute(key):
            print("computing")
            value, side = torch.tensor([int(key[1])]), key + ".pt"
            {body}
    """


def beside(other):
    """The function waits in one thread while `other` runs in another."""
    return f"""
        --- train.py
        import concurrent.futures, pathlib, threading
        import phonocache
        from manifest import read_rows
        cache = phonocache.connect()
        steps = cache.dataset("$name/steps")
        steps["last"] = <<1 => 2>>
        turn = threading.Barrier(2)
        @cache.memoize("$name", ignore=["turn"])
        def count(text):
            print("computing")
            turn.wait(), turn.wait()
            return len(text)
        def other():
            try:
                while True:
                    turn.wait(), {other}, turn.wait()
            except threading.BrokenBarrierError:
                pass
        def work():
            values.extend(count(row["text"]) for row in read_rows())
            turn.abort()
        values = []
        thread = threading.Thread(target=THREAD)
        thread.start()
        MAIN()
        thread.join()
        --- log.txt
        step <<1 => 2>>
    """


HARMLESS = {
    "a side file from torch.save": saving(
        "return torch.load(side) if os.path.exists(side) else torch.save(value, side) or value"
    ),
    "a scratch file from torch.save": saving('torch.save(value, "x.pt"); return torch.load("x.pt")'),
    "a scratch file from safetensors": saving(
        'safetensors.torch.save_file({"v": value}, "x.st"); return safetensors.torch.load_file("x.st")'
    ),
    "a side file from compiled code": saving(
        "os.path.exists(side) or __import__('ctypes').CDLL(None).creat(side.encode(), 0o644)"
        "; return [key, open(side).read()]"
    ),
    "a folder that the function makes": """
        import os
        from pathlib import Path
        def compute(text):
            print("computing")
            if not os.path.isdir("out"):
                os.makedirs("out")
            return text
    """,
    "a corpus that has gone": """
        from pathlib import Path
        def compute(key):
            print("computing")
            Path("corpus").mkdir(exist_ok=True)
            try:
                return Path("corpus/speaker").resolve().read_text() + key
            except KeyError:
                return key
            except OSError as error:
                raise ValueError(key) from error
        --- <<corpus/speaker => >>
        Linda
    """,
    "a program at another place in PATH": running(RUNS[0], "echo 3", "<<bin => other>>"),
    "a program that this machine lacks": running(RUNS[0], "echo 3", "<<bin => nowhere>>"),
    "a file that a logger's thread reads": beside('pathlib.Path("log.txt").read_text()')
    .replace("THREAD", "other")
    .replace("MAIN", "work"),
    "a record that the main thread reads": beside('steps["last"]')
    .replace("THREAD", "work")
    .replace("MAIN", "other"),
    "a comment beside torch.compile": """
        import torch
        # <<One => Another>> comment.
        @torch.compile(backend="aot_eager")
        def scale(values):
            return values * 2
        def compute(text):
            print("computing")
            return scale(torch.tensor([len(text)]))
    """,
}
