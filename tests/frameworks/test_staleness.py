"""Two runs with one change, for what needs real libraries. `staleness.runner` explains the notation."""

import itertools
import os
import random
import subprocess
import sys
import textwrap

import pytest

from staleness.cases import declarations
from staleness.runner import Interpreters, Project, check_change_that_matters, check_harmless_change

PRELOADED = (
    "phonocache.torch",
    "phonocache.integrations.speechbrain",
    "datasets",
    "inflect",
    "soundfile",
    "speechbrain.dataio.dataio",
    "speechbrain.dataio.dataset",
    "transformers.models.wav2vec2.feature_extraction_wav2vec2",
    "transformers.models.wav2vec2.modeling_wav2vec2",
    "transformers.models.wav2vec2.tokenization_wav2vec2",
    "transformers.models.whisper.feature_extraction_whisper",
    "transformers.models.whisper.tokenization_whisper",
)

WHISPER = """
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import WhisperTokenizer
    SPECIAL = ["startoftranscript", "en", "zh", "de", "translate", "transcribe", "notimestamps"]
    symbols = [*sorted(ByteLevel.alphabet()), "<|endoftext|>", *(f"<|{name}|>" for name in SPECIAL)]
    tokenizer = WhisperTokenizer(
        vocab={symbol: number for number, symbol in enumerate(symbols)}, merges=[], language="en", task="transcribe"
    )
    def compute(text):
        print("computing")
        return tokenizer(text).input_ids
"""

CTC = """
    from transformers import Wav2Vec2CTCTokenizer
    tokenizer = Wav2Vec2CTCTokenizer("vocab.json")
    def compute(text):
        print("computing")
        return tokenizer(text).input_ids
    --- vocab.json
    {"<pad>": 0, "<s>": 1, "</s>": 2, "<unk>": 3, "|": 4, "a": 5, "t": 6}
"""

WORDS = """
    --- prepare.py
    from tokenizers import Tokenizer, models, pre_tokenizers
    tokenizer = Tokenizer(models.WordLevel({"?": 0, "the": 1, "<<cat => mat>>": 2}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
"""
SAME_WORDS = WORDS.replace("<<cat => mat>>", "cat")

RUST = """
    from tokenizers import Tokenizer
    tokenizer = Tokenizer.from_file("tokenizer.json")
    def compute(text):
        print("computing")
        return tokenizer.encode(text).ids
"""

EXTRACTOR = """
    import numpy as np
    from transformers import Wav2Vec2FeatureExtractor, WhisperFeatureExtractor
    def compute(text):
        print("computing")
        signal = np.array(list(text.encode()) * 20, np.float32) / 128
        return np.ravel(next(iter(extractor(signal, sampling_rate=16000).values())))[:200]
"""

CHECKPOINT = """
    --- prepare.py
    import torch
    from transformers import Wav2Vec2Config, Wav2Vec2Model
    torch.manual_seed(<<1 => 2>>)
    config = Wav2Vec2Config(
        hidden_size=8, num_hidden_layers=2, num_attention_heads=2, intermediate_size=8, conv_dim=[4, 4],
        conv_stride=[2, 2], conv_kernel=[3, 3], num_conv_pos_embeddings=4, num_conv_pos_embedding_groups=2,
    )
    model = Wav2Vec2Model(config)
    # As in the published checkpoints, so that each load draws this weight anew.
    del model.masked_spec_embed
    model.save_pretrained("ssl")
"""
SAME_CHECKPOINT = CHECKPOINT.replace("<<1 => 2>>", "1")

SSL = """
    import torch
    from transformers import Wav2Vec2Model
    model = Wav2Vec2Model.from_pretrained("ssl")
    @torch.no_grad()
    def compute(text):
        print("computing")
        return model(torch.tensor([list(text.encode())]) / 128).last_hidden_state
"""

CLIPS = """
    --- prepare.py
    import os
    import numpy as np
    import soundfile
    os.makedirs("wavs", exist_ok=True)
    for number in <<range(1, 9) => [6]>>:
        soundfile.write(f"wavs/u{number}.wav", np.full(16, number / <<10 => 20>>), 16000)
"""
SAME_CLIPS = CLIPS.replace("<<range(1, 9) => [6]>>", "range(1, 9)").replace("<<10 => 20>>", "10")

BY_ID = """
    import soundfile as sf
    def compute(key):
        print("computing")
        return sf.read(f"wavs/{key}.wav")[0]
"""


def given_in_config(name):
    return f"""
        --- train.py
        import phonocache
        from features import compute, {name}
        from manifest import read_rows
        cached = phonocache.connect().memoize("$name", config={{"{name}": {name}}})(compute)
        values = [cached(row["text"]) for row in read_rows()]
    """


NUMBERS = """
    import inflect
    engine = inflect.engine()
    def compute(text):
        print("computing")
        return [engine.number_to_words(100 * len(text)), engine.plural("formula")]
"""


def table_of(
    cell, make="pandas.DataFrame(rows)", change='<< => rows.append({"key": "u9", "text": "New."})>>'
):
    return f"""
        --- train.py
        import datasets, pandas, phonocache.torch
        from manifest import read_rows
        class Corpus:
            def __init__(self, rows):
                self.table = {make}
            def __len__(self):
                return len(self.table)
            def __getitem__(self, index):
                print("computing")
                return self.table{cell}.lower()
        rows = read_rows()
        {change}
        cached = phonocache.torch.CachedDataset(Corpus(rows), phonocache.connect().dataset("$name"))
        values = [cached[index] for index in range(8)]
    """


CELLS = [
    ('.iloc[index]["text"]',),
    ('.loc[index, "text"]',),
    ('.at[index, "text"]',),
    (".iat[int(index), 1]",),
    ('["text"][index]',),
    (".text.iloc[index]",),
    (".values[index][1]",),
    ('[index]["text"]', "datasets.Dataset.from_list(rows)"),
]
CORRECTED = 'rows[5]["text"] = "We <<met => meet>>."'

ADDED_TOKENS = WHISPER, '<< => tokenizer.add_tokens(["tomato"])>>\n'
HOP = (
    EXTRACTOR,
    "extractor = WhisperFeatureExtractor(feature_size=8, chunk_length=1, hop_length=<<160 => 200>>)\n",
)

# A case, and the fronts that it takes besides memoize.
MATTERS = {
    **{f"a corrected row at {cell[0]}": (table_of(*cell, change=CORRECTED),) for cell in CELLS},
    "the row before": (table_of(".text[max(index - 1, 0)]", change=CORRECTED),),
    "inflect's classical plurals": ((NUMBERS, "<< => engine.classical()>>\n"),),
    "inflect's default count": ((NUMBERS, "engine.num(<<1 => 2>>)\n"),),
    "added tokens": (ADDED_TOKENS, "dataset", "speechbrain"),
    "a tokenizer's language": (
        (WHISPER, 'tokenizer.set_prefix_tokens(language="<<en => de>>")\n'),
        "speechbrain",
    ),
    "a tokenizer's task": (WHISPER.replace('task="transcribe"', 'task="<<transcribe => translate>>"'),),
    "a tokenizer in config": ((*ADDED_TOKENS, given_in_config("tokenizer")),),
    "added tokens in a Python tokenizer": ((CTC, '<< => tokenizer.add_tokens(["s"])>>\n'),),
    "another vocabulary at the same path": (CTC.replace('"t"', '"<<t => e>>"'),),
    "another tokenizer.json": ((RUST, WORDS), "speechbrain"),
    "a Rust tokenizer's truncation": ((RUST, "tokenizer.enable_truncation(<<3 => 4>>)\n", SAME_WORDS),),
    "a truncation that only the longest row meets": (
        (RUST, "tokenizer.enable_truncation(<<7 => 8>>)\n", SAME_WORDS),
    ),
    "a truncation behind the wrapper's back": (
        (
            WHISPER.replace("tokenizer(text).input_ids", "tokenizer.backend_tokenizer.encode(text).ids"),
            "tokenizer.backend_tokenizer.enable_truncation(<<31 => 32>>)\n",
        ),
    ),
    "a tokenizer.json read in the body": (
        (
            """
            from tokenizers import Tokenizer
            def compute(text):
                return Tokenizer.from_file("tokenizer.json").encode(text).ids
            """,
            WORDS,
        ),
    ),
    "another SentencePiece model": (
        """
        import sentencepiece
        pieces = sentencepiece.SentencePieceProcessor(model_file="bpe.model")
        def compute(text):
            return pieces.encode(text)
        --- prepare.py
        import sentencepiece
        sentencepiece.SentencePieceTrainer.train(
            input="metadata.csv", model_prefix="bpe", model_type="bpe", vocab_size=<<60 => 70>>, num_threads=1
        )
        """,
    ),
    "an extractor's hop": (HOP, "dataset", "speechbrain"),
    "an extractor's normalisation": (
        (EXTRACTOR, "extractor = Wav2Vec2FeatureExtractor(do_normalize=<<True => False>>)\n"),
    ),
    "an extractor in config": ((*HOP, given_in_config("extractor")),),
    "another checkpoint at the same path": ((SSL, CHECKPOINT), "dataset", "speechbrain"),
    "a model in config": ((SSL, CHECKPOINT, given_in_config("model")),),
    "a checkpoint loaded lazily": (
        (
            """
            import functools
            import torch
            from transformers import Wav2Vec2Model
            @functools.cache
            def get_model():
                return Wav2Vec2Model.from_pretrained("ssl")
            def compute(text):
                return get_model()(torch.tensor([list(text.encode())]) / 128).last_hidden_state.detach()
            """,
            CHECKPOINT,
        ),
    ),
    "a model's last layer, dropped": (
        (SSL, "model.encoder.layers = model.encoder.layers[:<<2 => 1>>]\n", SAME_CHECKPOINT),
    ),
    "audio by its id, through soundfile": ((BY_ID, CLIPS), "dataset", "speechbrain"),
    "audio by its id, through SoundFile with its keywords in another order": (
        (
            BY_ID.replace(
                'sf.read(f"wavs/{key}.wav")[0]', 'sf.SoundFile(mode="r", file=f"wavs/{key}.wav").read()'
            ),
            CLIPS,
        ),
    ),
    "audio in an argument, through SoundFile": (
        (
            """
            from soundfile import SoundFile
            def compute(audio):
                with SoundFile(audio) as clip:
                    return clip.read()
            """,
            CLIPS,
        ),
        "dataset",
        "speechbrain",
    ),
    "audio through soundfile, imported in the body": (
        (
            """
            def compute(key):
                import soundfile
                return soundfile.read(f"wavs/{key}.wav")[0]
            """,
            CLIPS,
        ),
    ),
    "audio in a row, through soundfile": (
        (
            """
            --- train.py
            import phonocache
            import soundfile
            from manifest import read_rows
            @phonocache.connect().memoize("$name")
            def signal(row):
                return soundfile.read(row["audio"])[0]
            values = [signal(row) for row in read_rows()]
            """,
            CLIPS,
        ),
    ),
    "audio by its id, through read_audio": (
        (
            """
            from speechbrain.dataio.dataio import read_audio
            def compute(key):
                return read_audio(f"wavs/{key}.wav")
            """,
            CLIPS,
        ),
        "speechbrain",
    ),
    "a helper": (
        """
        from text import clean
        def compute(text):
            return clean(text)
        --- text.py
        def clean(text):
            return text.<<lower => upper>>()
        """,
        "speechbrain",
    ),
    "a label encoder in a pipeline that yields": (
        """
        --- train.py
        from phonocache.integrations.speechbrain import CachedDynamicItem
        from speechbrain.dataio.dataset import DynamicItemDataset
        from speechbrain.dataio.encoder import CTCTextEncoder
        from speechbrain.utils.data_pipeline import provides, takes
        from manifest import read_rows
        def prepare(hparams):
            @CachedDynamicItem.cache("items", name="$name")
            @takes("id", "text")
            @provides("letters", "ids")
            def pipeline(uid, text):
                letters = list(text)
                yield letters
                yield hparams["encoder"].encode_sequence(letters)
            return DynamicItemDataset({row["key"]: row for row in read_rows()}, [pipeline], ["ids"])
        encoder = CTCTextEncoder()
        encoder.update_from_iterable(sorted("".join(row["text"] for row in read_rows())))
        encoder.<<add_label("_") => insert_blank(index=0)>>
        encoder.ignore_len()
        dataset = prepare({"encoder": encoder})
        values = [dataset[index] for index in range(8)]
        """,
    ),
}

HARMLESS = {
    "from_pretrained twice": ((SSL, SAME_CHECKPOINT), "dataset", "speechbrain"),
    "from_pretrained twice, in config": ((SSL, SAME_CHECKPOINT, given_in_config("model")),),
    "the location of a project with a model": (
        (SSL, SAME_CHECKPOINT, "--- $folder\n<<project => moved>>\n"),
    ),
    "a tokenizer that was used before": (
        (WHISPER, '<< => tokenizer("Hi.", truncation=True, max_length=9)>>\n'),
    ),
    "a comment": (
        BY_ID.replace('print("computing")', 'print("computing")<< =>  # Read.>>') + SAME_CLIPS,
        "speechbrain",
    ),
}

UNCHANGED = {
    **{f"the rows before a new one, at {cell[0]}": (table_of(*cell),) for cell in CELLS},
    "inflect after a call": ((NUMBERS, "<< => engine.number_to_words(1234567)>>\n"),),
    "Whisper's tokenizer": (WHISPER, "speechbrain"),
    "a Python tokenizer": (CTC,),
    "a Rust tokenizer": ((RUST, SAME_WORDS),),
    "an extractor": ((EXTRACTOR, "extractor = WhisperFeatureExtractor(feature_size=8, chunk_length=1)\n"),),
    "audio through soundfile": ((BY_ID, SAME_CLIPS), "speechbrain"),
}


# These repeat, at a second or more each, what another case shows.
LONG = {
    "another checkpoint at the same path, dataset",
    "a model's last layer, dropped, memoize",
    "an extractor's hop, dataset",
    "an extractor's hop, speechbrain",
    "a tokenizer's language, speechbrain",
    "another tokenizer.json, speechbrain",
    "audio in an argument, through SoundFile, dataset",
    "audio in an argument, through SoundFile, speechbrain",
    "audio by its id, through read_audio, memoize",
    "audio through soundfile, imported in the body, memoize",
    "from_pretrained twice, dataset",
    "from_pretrained twice, in config, memoize",
    "the location of a project with a model, memoize",
    "a comment, memoize",
}


def table(cases):
    return [
        pytest.param(case, front, id=label, marks=[pytest.mark.long] if label in LONG else [])
        for name, (case, *fronts) in cases.items()
        for front in ("memoize", *fronts)
        for label in [f"{name}, {front}"]
    ]


@pytest.fixture(scope="module")
def interpreters():
    interpreters = Interpreters(*PRELOADED)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        for seed in (1, 2):
            interpreters.get(seed, torch=True)
    yield interpreters
    interpreters.close()


@pytest.fixture
def project(interpreters, daemon, scratch):
    return Project(interpreters, daemon, scratch)


@pytest.mark.parametrize(("case", "front"), table(MATTERS))
def test_a_change_that_matters_gives_the_new_values(project, case, front):
    check_change_that_matters(project, case, front)


@pytest.mark.parametrize("name", declarations.OF_LIBRARIES)
def test_a_change_to_a_librarys_fields_gives_the_new_values(project, name):
    check_change_that_matters(project, declarations.OF_LIBRARIES[name], "memoize")


@pytest.mark.parametrize(("case", "front"), table(HARMLESS))
def test_a_harmless_change_keeps_the_records(project, case, front):
    check_harmless_change(project, case, front)


@pytest.mark.parametrize(("case", "front"), table(UNCHANGED))
def test_without_a_change_nothing_is_called(project, case, front):
    check_harmless_change(project, case, front, allowed_calls=0)


ESPEAK = """
    from phonemizer.backend import EspeakBackend
    backend = EspeakBackend("en-us", preserve_punctuation=True, with_stress=True, language_switch="remove-flags")
    def compute(text):
        print("computing")
        return backend.phonemize([text], strip=True, njobs=1)[0]
"""


@pytest.fixture
def project_with_new_seeds(daemon, scratch):
    """Each of its runs has a hash seed of its own, which a failure's output shows."""
    interpreters = Interpreters("phonemizer.backend")
    project = Project(interpreters, daemon, scratch)
    project.seeds = itertools.count(first := random.SystemRandom().randrange(3, 2**31))
    print("the first hash seed:", first)
    yield project
    interpreters.close()


@pytest.mark.parametrize("front", ["memoize", "get_or_compute"])
def test_a_global_espeak_backend_hits_under_any_hash_seed(project_with_new_seeds, front):
    project = project_with_new_seeds
    warmed = ESPEAK, '<< => backend.phonemize(["Well, well: hello!"])>>\n'
    check_harmless_change(project, warmed, front, allowed_calls=0)
    assert project.write(warmed).run(front).calls == 0


@pytest.mark.parametrize(
    "setting", ["with_stress=<<True => False>>", 'with_stress=True, punctuation_marks="<<.,! => .,?>>"']
)
def test_a_setting_of_a_global_espeak_backend_counts(project_with_new_seeds, setting):
    check_change_that_matters(project_with_new_seeds, ESPEAK.replace("with_stress=True", setting), "memoize")


def test_a_build_does_not_hang_after_its_parent_has_phonemized(project_with_new_seeds):
    case = """
        from phonemizer import phonemize
        def compute(text):
            return phonemize(text, language="en-us", backend="espeak", strip=True)
        compute("hello")
    """
    project = project_with_new_seeds.write(case)
    assert project.run("cache_build").values == project.truth()


def test_what_numba_adds_to_its_own_cache_is_no_change(daemon, scratch):
    (scratch / "job.py").write_text(
        textwrap.dedent("""
        import sys, numba, phonocache
        @numba.njit(cache=True)
        def double(x):
            return 2 * x
        @phonocache.connect().memoize("d")
        def compute(x):
            print("computing")
            return double(x)
        compute(eval(sys.argv[1]))
        """)
    )
    environment = {**os.environ, "PHONOCACHE_SOCKET": str(daemon.socket), "NUMBA_CACHE_DIR": "compiled"}
    said = [
        subprocess.check_output([sys.executable, "job.py", x], cwd=scratch, env=environment)
        for x in ("1", "2", "0.5", "2")
    ]
    assert said == [b"computing\n"] * 3 + [b""]
