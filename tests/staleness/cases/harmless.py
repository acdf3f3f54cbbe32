"""Changes that leave every value as it was. `staleness.runner` explains the notation."""

from staleness.cases import files, models
from staleness.cases.environment import library
from staleness.runner import edited

PROJECT = '''
import logging
import os
from types import SimpleNamespace

import numpy as np

from text import Tokenizer, clean

log = logging.getLogger(__name__)
hps = SimpleNamespace(hop=2, lr=0.001)
CONFIG = {"gain": 3, "batch_size": 16}
EPOCHS = 10
tokenizer = Tokenizer("abcdefghijklmnopqrstuvwxyz", log_every=100)

def frames(ids, settings):
    return ids[:: settings.hop]

def compute(text):
    """Token IDs."""
    print("computing")
    ids = tokenizer.encode(clean(text))
    log.debug("%d tokens", len(ids))
    return np.array(frames(ids, hps)) * CONFIG["gain"]

def train():
    return hps.lr * EPOCHS * CONFIG["batch_size"]
--- text.py
MARKS = {".", ",", "!", "?"}

def clean(text):
    # Fold the case.
    folded = text.lower(); return "".join(letter for letter in folded if letter not in MARKS)

def plot(text):
    return "a figure"

class Tokenizer:
    def __init__(self, symbols, log_every):
        self.ids = {symbol: number for number, symbol in enumerate(symbols)}
        self.log_every = log_every

    def encode(self, line):
        return [self.ids.get(letter, -1) for letter in line]

    def decode(self, ids):
        return "not yet"
--- $environment
SLURM_JOB_ID=1001
'''

MODEL = models.FEATURES.replace("        return", '        print("computing")\n        return')

LEXICON = """
    from pathlib import Path
    ROOT = Path(__file__).parent
    def compute(text):
        print("computing")
        return text.replace(*(ROOT / "lexicon.txt").read_text().split())
    --- lexicon.txt
    cat kat
"""

CLIPS = files.CLIPS.replace("<<range(1, 9) => [6]>>", "range(1, 9)").replace("<<1 => 2>>", "1")
AUDIO = """
    from audio import read
    def compute(key):
        print("computing")
        return read(f"wavs/{key}.wav")
"""

CORPUS = """
    from manifest import read_rows
    class Corpus:
        def __init__(self, rows, batch_size=16):
            self.rows, self.batch_size = rows, batch_size
        def __len__(self):
            return len(self.rows)
        def __getitem__(self, index):
            print("computing")
            return self.rows[index]["text"].lower()
        def collate(self, items):
            return items[: self.batch_size]
"""

MOVED = "--- $folder\n<<project => moved>>\n"

CASES = {
    "a comment in a helper": edited(PROJECT, "# Fold the case.", "# Lower case,\n    # without marks."),
    "a docstring": edited(PROJECT, "Token IDs.", "The IDs of a text's letters."),
    "a new docstring in a helper": edited(PROJECT, "# Fold the case.", '"""Fold the case."""'),
    "the layout": edited(PROJECT, "lower(); return", "lower()\n\n    return"),
    "the quotes": edited(PROJECT, 'CONFIG["gain"]', "CONFIG['gain']"),
    "lines above the function": edited(PROJECT, "import os\n", "import os\nimport sys\n\n\n"),
    "annotations": edited(PROJECT, "def clean(text):", "def clean(text: str) -> str:"),
    "an annotated local": edited(PROJECT, "folded =", "folded: str ="),
    "a local's name": PROJECT.replace("folded", "<<folded => lowered>>"),
    "a local's name in the function itself": PROJECT.replace(" ids = ", " <<ids => tokens>> = ")
    .replace("len(ids)", "len(<<ids => tokens>>)")
    .replace("(ids, hps)", "(<<ids => tokens>>, hps)"),
    "a comprehension's variable": edited(PROJECT, "letter, -1) for letter in", "each, -1) for each in"),
    "a print in a helper": edited(PROJECT, "# Fold the case.", 'print("cleaning", text)'),
    "a print in the function itself": edited(PROJECT, '"""Token IDs."""', 'print(f"{len(text)} letters")'),
    "a print to stderr": edited(PROJECT, '"""Token IDs."""', "print(text, file=os.sys.stderr, flush=True)"),
    "a log message": edited(PROJECT, 'log.debug("%d tokens", len(ids))', 'log.info(f"{len(ids)} IDs")'),
    "a log message, removed": edited(PROJECT, 'log.debug("%d tokens", len(ids))', ""),
    "the log level": edited(PROJECT, "EPOCHS = 10", "EPOCHS = 10\nlogging.basicConfig(level=logging.DEBUG)"),
    "a function that is not called": edited(PROJECT, "a figure", "a better figure"),
    "the training loop": edited(PROJECT, "hps.lr * EPOCHS", "hps.lr / EPOCHS"),
    "a new function": edited(PROJECT, "def plot(text):", "def show():\n    pass\ndef plot(text):"),
    "a method that is not called": edited(PROJECT, "not yet", "soon"),
    "a constant that is not read": edited(PROJECT, "EPOCHS = 10", "EPOCHS = 20"),
    "a learning rate beside a hop length": edited(PROJECT, "lr=0.001", "lr=0.002"),
    "a new setting beside a hop length": edited(PROJECT, "lr=0.001", "lr=0.001, warmup=500"),
    "a batch size in a dict": edited(PROJECT, '"batch_size": 16', '"batch_size": 32'),
    "an attribute that is not read": edited(PROJECT, "log_every=100", "log_every=10"),
    "the order of a set": edited(PROJECT, '".", ",", "!", "?"', '"?", "!", ",", "."'),
    "a constant spelt otherwise": edited(PROJECT, "hop=2", "hop=4 // 2"),
    "a variable that is not read": edited(PROJECT, "1001", "1002"),
    "the visible devices": edited(PROJECT, "SLURM_JOB_ID=1001", "CUDA_VISIBLE_DEVICES=3 LOCAL_RANK=3"),
    "the project's location": (PROJECT, MOVED),
    "the location of a project with a lexicon": (LEXICON, MOVED),
    "the location of a project with audio": (AUDIO, CLIPS, MOVED),
    "a file that is not read": (LEXICON, "--- notes.txt\n<<todo => done>>\n"),
    "a lexicon written again": (
        LEXICON,
        """
        --- prepare.py
        import os, shutil
        os.replace(shutil.copy("lexicon.txt", "<<one => two>>"), "lexicon.txt")
        """,
    ),
    "audio written again": (AUDIO, CLIPS.replace("import os, wave", "import <<os, wave => wave, os>>")),
    "audio that is gone": (
        AUDIO,
        CLIPS.replace(
            "    --- audio.py", '    << => import shutil; shutil.rmtree("wavs")>>\n    --- audio.py'
        ),
    ),
    "a device's index": """
        DEVICE = "cuda:<<0 => 1>>"
        def move(value, device):
            return value if device.startswith("cuda") else None
        def compute(text):
            print("computing")
            return move(len(text), DEVICE)
    """,
    "a torch device's index": """
        import torch
        device = torch.device("cuda", <<0 => 1>>)
        def compute(text):
            print("computing")
            return [len(text), device.type]
    """,
    "an upgrade that keeps the values": (
        """
        import soxr
        def compute(text):
            print("computing")
            return soxr.convert(text)
        """,
        library("def convert(text):\n    return <<text.lower() => str.lower(text)>>", "soxr", "soxr"),
    ),
    "an upgrade of a library that is not used": (PROJECT, "import g2p\n", library("")),
    "a checkpoint with a later optimizer": (
        MODEL,
        """
        model.load_state_dict(torch.load("best.pt")["model"])
        --- prepare.py
        import torch
        from model import Encoder
        torch.save({"model": Encoder(1).state_dict(), "step": <<100 => 200>>}, "best.pt")
        """,
        models.MODEL,
    ),
    "an unused weight drawn at random": (
        MODEL,
        "torch.default_generator.seed()\nmodel.masked = torch.nn.Parameter(torch.rand(4))\n",
        models.MODEL,
    ),
    "a frozen model": (MODEL, "model.requires_grad_(<<True => False>>)\n", models.MODEL),
    "a dataset's batch size": (CORPUS, "dataset = Corpus(read_rows(), batch_size=<<16 => 32>>)\n"),
    "a dataset's collate": (
        edited(CORPUS, "items[: self.batch_size]", "items"),
        "dataset = Corpus(read_rows())\n",
    ),
    "a dataset's rows, reordered under their keys": (
        CORPUS,
        """
        --- train.py
        import phonocache.torch
        from features import Corpus, read_rows
        rows = read_rows()<< => [::-1]>>
        keys = [row["key"] for row in rows]
        cached = phonocache.torch.CachedDataset(Corpus(rows), phonocache.connect().dataset("$name"), keys=keys)
        values = {key: cached[index] for index, key in enumerate(keys)}
        """,
    ),
    "one more row in a dataset": (
        CORPUS,
        """
        --- train.py
        import phonocache.torch
        from features import Corpus, read_rows
        corpus = Corpus(read_rows()<< =>  + [{"text": "New."}]>>)
        cached = phonocache.torch.CachedDataset(corpus, phonocache.connect().dataset("$name"))
        values = [cached[index] for index in range(8)]
        """,
    ),
}

# Nothing is edited here, but each process has its own hashes, addresses, time and state.
UNCHANGED = {
    "helpers, settings and a set": PROJECT,
    "a model": (MODEL, models.MODEL),
    "a lexicon in the body": LEXICON,
    "audio by its id": (AUDIO, CLIPS),
    "a dataset": (CORPUS, "dataset = Corpus(read_rows())\n"),
    "a lazy lexicon": """
        import functools
        @functools.cache
        def rule():
            with open("lexicon.txt") as file:
                return file.read().split()
        def compute(text):
            print("computing")
            return text.replace(*rule())
        --- lexicon.txt
        cat kat
    """,
    "a library and a variable": (
        """
        import os
        def compute(text):
            import g2p
            print("computing")
            return g2p.convert(text) + os.getenv("VOICE", "en")
        """,
        library("def convert(text):\n    return text.lower()", version="1.0"),
    ),
    "a counter and a table that fills itself": """
        CALLS, SEEN = 0, {}
        def compute(text):
            global CALLS
            CALLS += 1
            print("computing")
            return [SEEN.setdefault(word, word.lower()) for word in text.split()]
    """,
    "an object with a lock, a logger and its time of birth": """
        import logging, os, threading, time
        class G2P:
            def __init__(self):
                self.lock, self.log = threading.Lock(), logging.getLogger("g2p")
                self.started, self.pid = time.time(), os.getpid()
            def __call__(self, text):
                with self.lock:
                    self.log.debug("after %f s", time.time() - self.started)
                    return text.lower()
        g2p = G2P()
        def compute(text):
            print("computing")
            return g2p(text)
    """,
    "a log file that the function appends to": """
        def compute(text):
            print("computing")
            with open("seen.log", "a", encoding="utf-8") as log:
                log.write(text)
            return text.lower()
    """,
    "a temporary file": """
        import tempfile
        from pathlib import Path
        def compute(text):
            print("computing")
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "in.txt").write_bytes(text.encode())
                return list(Path(folder, "in.txt").read_bytes())
    """,
    "a scratch file that every call writes over": """
        from pathlib import Path
        def compute(text):
            print("computing")
            Path("scratch.txt").write_bytes(text.encode())
            return list(Path("scratch.txt").read_bytes())
    """,
    "a sentinel and a set of objects": """
        import enum
        MISSING = object()
        Kind = enum.Enum("Kind", "VOWEL STOP NASAL GLIDE")
        VOICED = {Kind.VOWEL, Kind.NASAL, Kind.GLIDE}
        KINDS = {"a": Kind.VOWEL, "t": Kind.STOP}
        def compute(text):
            print("computing")
            return [KINDS.get(letter, MISSING) in VOICED for letter in text]
    """,
    "a table built from a set": """
        IS_VOWEL = {letter: letter in "aeiou" for letter in set("abcdefghijklmnopqrstuvwxyz")}
        def compute(text):
            print("computing")
            return [IS_VOWEL.get(letter, False) for letter in text]
    """,
    "a memoized helper": """
        import phonocache
        @phonocache.connect().memoize("$name/clean")
        def clean(text):
            return text.lower()
        def compute(text):
            print("computing")
            return clean(text).split()
    """,
}
