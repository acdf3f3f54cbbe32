"""Values stay right when state differs or changes within one process."""

import pytest

from staleness.cases import models

TWO_TOKENIZERS = """
    --- train.py
    import phonocache
    class Tokenizer:
        def __init__(self, width):
            self.width = width
        @phonocache.connect().memoize("$name"OPTIONS)
        def encode(self, text):
            print("computing")
            return text[: self.width]
    short, long, short_too = Tokenizer(1), Tokenizer(2), Tokenizer(1)
    values = [each.encode(text) for text in ("abc", "xyz") for each in (short, long, short_too)]
"""


@pytest.mark.parametrize("options", ["", ', key="text"', ', ignore=["self"]'])
def test_each_instance_has_its_own_values(project, options):
    project.write(TWO_TOKENIZERS.replace("OPTIONS", options))
    first, second = project.run(), project.run()
    assert first.values == second.values == ["a", "ab", "a", "x", "xy", "x"]
    assert second.calls == 0


IN_ONE_PROCESS = {
    "an attribute": (
        """
        class Cutter:
            width = 3
            def cut(self, text):
                return text[: self.width]
        cutter = Cutter()
        def compute(text):
            return cutter.cut(text)
        def change():
            cutter.width = 4
        """,
    ),
    "a helper, defined again as in a notebook": (
        """
        def clean(text):
            return text.lower()
        def compute(text):
            return clean(text)
        def change():
            exec("def clean(text): return text.upper()", globals())
        """,
    ),
    "a module, reloaded": (
        """
        import importlib, pathlib
        import text as tx
        def compute(text):
            return tx.clean(text)
        def change():
            pathlib.Path("text.py").write_text("def clean(text): return text.upper()")
            importlib.reload(tx)
        --- text.py
        def clean(text):
            return text.lower()
        """,
    ),
    "a variable": (
        """
        import os
        def compute(text):
            return os.getenv("VOICE", "en") + text
        def change():
            os.environ["VOICE"] = "de"
        """,
    ),
    "a file": (
        """
        from pathlib import Path
        def compute(text):
            return Path("voice").read_text() + text
        def change():
            Path("voice").write_text("de")
        --- voice
        en
        """,
    ),
    "one layer, through data": (
        models.FEATURES,
        "def change():\n    list(model.parameters())[1].data.mul_(2)\n",
        models.MODEL,
    ),
    "a hook on a layer": (
        models.FEATURES,
        "def change():\n    list(model.modules())[1].register_forward_hook(lambda _, __, out: 2 * out)\n",
        models.MODEL,
    ),
    "autocast": (models.FEATURES, "def change():\n    torch.autocast('cpu').__enter__()\n", models.MODEL),
    "an interpolated setting": (
        """
        from omegaconf import OmegaConf
        cfg = OmegaConf.create({"width": 3, "text": {"width": "${width}"}})
        def compute(text):
            return text[: cfg.text.width]
        def change():
            cfg.width = 4
        """,
    ),
    "a long list, reversed": (
        """
        WORDS = [str(number) for number in range(5000)]
        def compute(text):
            return WORDS[len(text)]
        def change():
            WORDS.reverse()
        """,
    ),
    "train": (models.FEATURES, models.GAIN, "def change():\n    model.train()\n", models.MODEL),
    "load_state_dict": (
        models.FEATURES,
        "def change():\n    model.load_state_dict(Encoder(1).state_dict())\n",
        models.MODEL,
    ),
}


@pytest.mark.parametrize("change", IN_ONE_PROCESS)
def test_a_change_between_two_calls_of_one_process_is_noticed(project, change):
    script = """
        --- train.py
        import phonocache
        from features import change, compute
        cached = phonocache.connect().memoize("$name")(compute)
        cached("The cat")
        before = cached("The cat")
        change()
        values = before, cached("The cat"), compute("The cat")
    """
    before, after, truth = project.write((*IN_ONE_PROCESS[change], script)).run().values
    assert after == truth != before
