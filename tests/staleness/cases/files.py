"""Changes to the files that a computation reads. `staleness.runner` explains the notation."""

LEXICON = """
    --- lexicon.txt
    cat k ae t
    sea s <<iy => ih>>
    --- lexicon.py
    def load(path="lexicon.txt"):
        with open(path) as file:
            return {word: phones for word, *phones in map(str.split, file)}
    def spell(lexicon, text):
        return [lexicon.get(word, word) for word in text.split()]
"""

# One of the eight clips is recorded again, at the same size.
CLIPS = """
    --- prepare.py
    import os, wave
    os.makedirs("wavs", exist_ok=True)
    for number in <<range(1, 9) => [6]>>:
        with wave.open(f"wavs/u{number}.wav", "wb") as clip:
            clip.setparams((1, 2, 16000, 0, "NONE", ""))
            clip.writeframes(bytes([number, <<1 => 2>>] * 8))
    --- audio.py
    import wave
    import numpy as np
    def read(path):
        with wave.open(str(path)) as clip:
            return np.frombuffer(clip.readframes(8), np.int16)
"""

STATISTICS = """
    --- prepare.py
    import pickle
    import numpy as np
    mean = np.array([<<115.0 => 265.0>>])
    np.save("stats.npy", mean)
    np.savez("stats.npz", mean=mean)
    np.savetxt("stats.txt", mean)
    mean.tofile("stats.f64")
    with open("stats.pkl", "wb") as file:
        pickle.dump(mean, file)
"""


def statistics(expression):
    return (
        f"import pickle\nimport numpy as np\ndef compute(text):\n    return len(text) - {expression}\n",
        STATISTICS,
    )


CASES = {
    "a lexicon read at import": (
        """
        from lexicon import load, spell
        LEXICON = load()
        def compute(text):
            return spell(LEXICON, text)
        """,
        LEXICON,
    ),
    "a lexicon read in the body": (
        """
        from lexicon import load, spell
        def compute(text):
            return spell(load(), text)
        """,
        LEXICON,
    ),
    "a lexicon read lazily into a global": (
        """
        from lexicon import load, spell
        _lexicon = None
        def compute(text):
            global _lexicon
            if _lexicon is None:
                _lexicon = load()
            return spell(_lexicon, text)
        """,
        LEXICON,
    ),
    "a lexicon read lazily into a dict": (
        """
        from lexicon import load, spell
        LEXICON = {}
        def compute(text):
            if not LEXICON:
                LEXICON.update(load())
            return spell(LEXICON, text)
        """,
        LEXICON,
    ),
    "a lexicon read under lru_cache": (
        """
        import functools
        from lexicon import load, spell
        load_once = functools.lru_cache(load)
        def compute(text):
            return spell(load_once(), text)
        """,
        LEXICON,
    ),
    "a lexicon under lru_cache, read before the first call": (
        """
        import functools
        from lexicon import load, spell
        load_once = functools.lru_cache(load)
        print(len(load_once()), "words")
        def compute(text):
            return spell(load_once(), text)
        """,
        LEXICON,
    ),
    "a lexicon in a cached property": (
        """
        import functools
        from lexicon import load, spell
        class G2P:
            @functools.cached_property
            def lexicon(self):
                return load()
        g2p = G2P()
        def compute(text):
            return spell(g2p.lexicon, text)
        """,
        LEXICON,
    ),
    "a lexicon of a module imported in the body": (
        """
        def compute(text):
            import english
            return english.spell(english.LEXICON, text)
        --- english.py
        from lexicon import load, spell
        LEXICON = load()
        """,
        LEXICON,
    ),
    "a lexicon read by a memoized helper": (
        """
        import phonocache
        from lexicon import load, spell
        @phonocache.connect().memoize("$name/lexicon")
        def lexicon(language):
            return load()
        def compute(text):
            return spell(lexicon("en"), text)
        """,
        LEXICON,
    ),
    "a lexicon read in another thread": (
        """
        from concurrent.futures import ThreadPoolExecutor
        from lexicon import load, spell
        def compute(text):
            with ThreadPoolExecutor(1) as pool:
                return spell(pool.submit(load).result(), text)
        """,
        LEXICON,
    ),
    "a lexicon in a file that stays open": (
        """
        file = open("lexicon.txt")
        def compute(text):
            file.seek(0)
            return [text, file.read()]
        """,
        LEXICON,
    ),
    "a lexicon beside the module": (
        """
        from pathlib import Path
        def compute(text):
            return [text, (Path(__file__).parent / "lexicon.txt").read_text()]
        """,
        LEXICON,
    ),
    "another lexicon's path": """
        from pathlib import Path
        LEXICON = Path("<<us => gb>>.txt")
        def compute(text):
            return text.replace("tomato", LEXICON.read_text())
        --- us.txt
        t ah m ey t ow
        --- gb.txt
        t ah m aa t ow
    """,
    "a file that only one row reads": """
        import json
        def compute(text):
            if "12" in text:
                with open("numbers.json") as file:
                    return text.replace("12", json.load(file)["12"])
            return text
        --- numbers.json
        {"12": "<<twelve => twelfe>>"}
    """,
    "a file that a later row loads for the rest": """
        import functools, json
        @functools.cache
        def marks():
            with open("marks.json") as file:
                return json.load(file)
        def compute(text):
            return text if text[-1] == "." else text[:-1] + marks()[text[-1]]
        --- marks.json
        {"!": " loud", "?": " <<rise => fall>>"}
    """,
    "an optional file that appears": """
        def compute(text):
            try:
                with open("overrides.txt") as file:
                    return text.replace(*file.read().split())
            except FileNotFoundError:
                return text
        --- << => overrides.txt>>
        cat kat
    """,
    "an optional file that appears, behind exists": """
        import os
        def compute(text):
            if os.path.exists("overrides.txt"):
                with open("overrides.txt") as file:
                    return text.replace(*file.read().split())
            return text
        --- << => overrides.txt>>
        cat kat
    """,
    "one more file in a folder": """
        from pathlib import Path
        def compute(text):
            for path in sorted(Path("rules").glob("*.txt")):
                text = text.replace(*path.read_text().split())
            return text
        --- rules/a.txt
        cat kat
        --- << => rules/b.txt>>
        sea see
    """,
    **{
        f"one more file in the working folder, through {how}": f"""
            import os
            def compute(text):
                return sum({listing})
            --- << => b.rules>>
            sea see
        """
        for how, listing in {
            "listdir": "name.endswith('.rules') for name in os.listdir()",
            "scandir": "entry.name.endswith('.rules') for entry in os.scandir()",
        }.items()
    },
    "a link that points elsewhere": """
        def compute(text):
            with open("latest/speaker") as file:
                return file.read() + text
        --- step1/speaker
        one
        --- step2/speaker
        two
        --- prepare.py
        import os
        os.symlink("step<<1 => 2>>", "new")
        os.replace("new", "latest")
    """,
    "a file restored with its old time": """
        def compute(text):
            with open("speaker") as file:
                return file.read() + text
        --- prepare.py
        import os
        with open("speaker", "w") as file:
            file.write("<<one => two>>")
        os.utime("speaker", (1e9, 1e9))
    """,
    "a compressed lexicon": """
        import gzip
        def compute(text):
            with gzip.open("lexicon.gz", "rt") as file:
                return text.replace(*file.read().split())
        --- prepare.py
        import gzip
        with gzip.open("lexicon.gz", "wt") as file:
            file.write("cat <<kat => cot>>")
    """,
    "a file opened for update": """
        def compute(text):
            with open("speaker", "r+") as file:
                return file.read() + text
        --- speaker
        <<one => two>>
    """,
    "settings in JSON, read at import": """
        import json
        from types import SimpleNamespace
        with open("config.json") as file:
            hps = json.load(file, object_hook=lambda fields: SimpleNamespace(**fields))
        def frames(size, data):
            return size // data.hop
        def compute(text):
            return frames(len(text), hps.data)
        --- config.json
        {"data": {"hop": <<2 => 3>>}}
    """,
    "statistics read at import": (
        """
        import numpy as np
        MEAN = np.load("stats.npy")
        def normalise(size):
            return size - MEAN
        def compute(text):
            return normalise(len(text))
        """,
        STATISTICS,
    ),
    "statistics in an archive opened at import": (
        """
        import numpy as np
        STATS = np.load("stats.npz")
        def compute(text):
            return len(text) - STATS["mean"]
        """,
        STATISTICS,
    ),
    "statistics mapped at import": (
        """
        import numpy as np
        MEAN = np.load("stats.npy", mmap_mode="r")
        def compute(text):
            return len(text) - float(MEAN[0])
        """,
        STATISTICS,
    ),
    "statistics by np.load": statistics('np.load("stats.npy")'),
    "statistics by np.loadtxt": statistics('np.loadtxt("stats.txt", ndmin=1)'),
    "statistics by np.fromfile": statistics('np.fromfile("stats.f64")'),
    "statistics by pickle": statistics('pickle.load(open("stats.pkl", "rb"))'),
    "audio in an argument": (
        """
        from audio import read
        def compute(audio):
            return read(audio)
        """,
        CLIPS,
    ),
    "audio whose path is built from an id": (
        """
        from pathlib import Path
        from audio import read
        ROOT = Path("wavs").resolve()
        def compute(key):
            return read(ROOT / f"{key}.wav")
        """,
        CLIPS,
    ),
    "audio that a memoized helper reads": (
        """
        import phonocache
        from audio import read
        @phonocache.connect().memoize("$name/signal")
        def signal(key):
            return read(f"wavs/{key}.wav")
        for number in range(1, 9):
            signal(f"u{number}")
        def compute(key):
            return int(signal(key).sum())
        """,
        CLIPS,
    ),
    "audio in a row": (
        """
        --- train.py
        import phonocache
        from audio import read
        from manifest import read_rows
        @phonocache.connect().memoize("$name", key=lambda row: row["key"])
        def signal(row):
            return read(row["audio"])
        values = [signal(row) for row in read_rows()]
        """,
        CLIPS,
    ),
    "audio in an argument, for another program": (
        """
        import subprocess
        def compute(audio):
            return subprocess.check_output(["od", audio], text=True)
        """,
        CLIPS,
    ),
    "audio in a dataset's rows": (
        """
        from pathlib import Path
        from audio import read
        class Clips:
            def __init__(self, root):
                self.paths = sorted(Path(root).glob("*.wav"))
            def __len__(self):
                return len(self.paths)
            def __getitem__(self, index):
                return read(self.paths[index])
        dataset = Clips("wavs")
        """,
        CLIPS,
    ),
    "audio read in a loader's workers": (
        """
        --- train.py
        import phonocache
        import torch
        from audio import read
        @phonocache.connect().memoize("$name")
        def signal(key):
            return read(f"wavs/{key}.wav").copy()
        class Clips(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, index):
                return signal(f"u{index + 1}")
        values = list(torch.utils.data.DataLoader(Clips(), batch_size=2, num_workers=2, multiprocessing_context="fork"))
        """,
        CLIPS,
    ),
    "an alignment beside the audio": """
        from pathlib import Path
        def compute(key):
            path = Path(f"aligned/{key}.lab")
            return path.read_text() if key == "u7" else key
        --- aligned/u7.lab
        0.0 <<0.4 => 0.5>> p
    """,
    "another corpus with the same ids": """
        from pathlib import Path
        ROOT = Path("<<lj => vctk>>")
        def compute(key):
            return (ROOT / "speaker").read_text() + key
        --- lj/speaker
        Linda
        --- vctk/speaker
        p225
    """,
    "a member of a zip of clips": """
        import zipfile
        archive = zipfile.ZipFile("clips.zip")
        def compute(key):
            return list(archive.read(key))
        --- prepare.py
        import zipfile
        with zipfile.ZipFile("clips.zip", "w") as archive:
            for number in range(1, 9):
                archive.writestr(f"u{number}", bytes([<<1 => 2>> if number == 6 else 0]))
    """,
    "a declared database": """
        --- train.py
        import sqlite3
        from pathlib import Path
        import phonocache
        from manifest import read_rows
        @phonocache.connect().memoize("$name", depends=[Path("lexicon.db")])
        def spell(text):
            return text.replace(*sqlite3.connect("lexicon.db").execute("select * from words").fetchone())
        values = [spell(row["text"]) for row in read_rows()]
        --- prepare.py
        import sqlite3
        sqlite3.connect("lexicon.db").executescript(
            "drop table if exists words; create table words as select 'cat', '<<kat => cot>>'"
        )
    """,
    "a declared file of another program": """
        --- train.py
        import subprocess
        from pathlib import Path
        import phonocache
        from manifest import read_rows
        @phonocache.connect().memoize("$name", depends=[Path("g2p")])
        def spell(text):
            return subprocess.check_output("sed -f g2p/en/*", shell=True, input=text, encoding="utf-8")
        values = [spell(row["text"]) for row in read_rows()]
        --- g2p/en/rules
        s/cat/<<kat => cot>>/
    """,
    "a lexicon whose loader was first called at import": """
        import functools, json
        @functools.lru_cache
        def lexicon(language):
            with open(f"{language}.json") as file:
                return json.load(file)
        SIZE = len(lexicon("en"))
        def compute(text):
            return lexicon("en").get(text, text)
        --- en.json
        {"Printing is an art.": "<<rare => mended>>"}
    """,
    "one of many recordings behind a cache": """
        import functools
        @functools.lru_cache(4)
        def recording(name):
            with open(f"{name}.txt") as file:
                return file.read()
        --- train.py
        import phonocache
        from features import recording
        @phonocache.connect().memoize("$name")
        def segment(key):
            name, start = key.split("-")
            return recording(name)[int(start)]
        values = [segment(f"r{number}-{start}") for number in range(40) for start in (0, 1)]
        --- prepare.py
        from pathlib import Path
        for number in range(40):
            Path(f"r{number}.txt").write_text("<<ab => cd>>" if number == 39 else "xy")
    """,
    "a file of which only the size is asked": """
        import os
        def compute(text):
            return os.path.getsize("voice" + os.extsep + "txt") + len(text)
        --- voice.txt
        <<en => en-gb>>
    """,
    "a link that is resolved": """
        from pathlib import Path
        def compute(text):
            return (Path("current").resolve() / "voice").read_text() + text
        --- lj/voice
        Linda
        --- vctk/voice
        p225
        --- prepare.py
        from pathlib import Path
        Path("current").unlink(missing_ok=True)
        Path("current").symlink_to("<<lj => vctk>>")
    """,
}
