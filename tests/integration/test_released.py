"""What a release has offered stays: `released.txt` only ever grows. Run this file to print today's lines."""

import ast
import dataclasses
import enum
import inspect
import re
import tempfile
from collections.abc import MutableMapping
from pathlib import Path

import numpy as np

import phonocache
from support.programs import ROOT, run


def c_interface():
    header = re.sub(
        r"/\*.*?\*/|^#.*?$", "", (ROOT / "client/include/phonocache.h").read_text(), flags=re.S | re.M
    )
    header = " ".join(header.split())
    for declaration in re.findall(r"(?:PC_API|PC_CHECKED|typedef) ([^;{]*\));", header):
        yield f"c {declaration}"
    # Places count, as they give the values of constants and the layout of structs.
    for kind, name, body in re.findall(r"(enum|typedef struct) (\w*) ?\{(.*?)\} ?\2;", header):
        for place, member in enumerate(
            filter(None, map(str.strip, body.split("," if kind == "enum" else ";")))
        ):
            yield f"c {member}" if "=" in member else f"c {name} {place} {member}"


def wire_vocabulary():
    for name, meaning in re.findall(
        r"^    X\((\w+), (\w+)", (ROOT / "proto/wire/operations.h").read_text(), re.M
    ):
        yield f"wire {name} {meaning}"


def options_in(*words):
    return re.findall(r"(?:^  |, )(--?\w[\w-]*)", run(*words, "--help").stdout, re.M)


def command_lines():
    for program in ("phonocache", "phonocached", "phonocache-espeak"):
        yield from (f"{program} {option}" for option in options_in(program))
    everywhere = options_in("phonocache")
    for command in re.findall(r"^  ([a-z]+) ", run("phonocache", "--help").stdout, re.M):
        yield f"phonocache {command}"
        yield from (
            f"phonocache {command} {each}"
            for each in options_in("phonocache", command)
            if each not in everywhere
        )


def parameters_of(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        where = "*" if parameter.kind == parameter.KEYWORD_ONLY else place
        if parameter.name != "self":
            yield f"python {name} {where} {parameter.name}{default}"


def python_interface():
    for name in phonocache.__all__:
        yield f"python {name}"
    for function in (phonocache.open, phonocache.connect):
        yield from parameters_of(function.__name__, function)
    for kind in (phonocache.Cache, phonocache.Dataset, phonocache.Memoized):
        for name, member in inspect.getmembers(kind):
            if not name.startswith("_") and member is not getattr(MutableMapping, name, None):
                yield f"python {kind.__name__}.{name}"
                if callable(member):
                    yield from parameters_of(f"{kind.__name__}.{name}", member)
    # These import their frameworks, so they are only read.
    package = Path(phonocache.__file__).parent
    for path in sorted([package / "torch.py", *package.glob("integrations/**/*.py")]):
        for names in re.findall(r"^__all__ = (\[.*?\])", path.read_text(), re.M | re.S):
            module = (
                str(path.relative_to(package).with_suffix("")).removesuffix("/__init__").replace("/", ".")
            )
            yield from (f"python {module}.{name}" for name in ast.literal_eval(names))


def outputs(cache):
    cache.dataset("d")["k"] = 1
    status = cache.status()
    yield from (f"status {field}" for field in status)
    for part in ("clients", "datasets"):
        yield from (f"status {part} {field}" for field in status[part][0])
    metrics = run("phonocache", "--socket", status["socket"], "status", "--prometheus").stdout
    yield from (f"metric {line}" for line in re.findall(r"^# TYPE (.*)", metrics, re.M))


class Scale(enum.Enum):
    MEL = 1


@dataclasses.dataclass
class Audio:
    hop: int = 256


GAIN = 2


def features(text, wav, bands=(1, 2.5)):
    return [len(text) * GAIN, len(wav.read_bytes()), *bands]


def addresses(cache, folder):
    """A stored value is only of use while the same code and settings still lead to it."""
    config = {
        "audio": Audio(),
        "scale": Scale.MEL,
        "set": {2, 1},
        "window": np.ones(3),
        "dtype": np.float32,
        4: b"x",
    }
    yield f"fingerprint of a config {cache.dataset('c', config).fingerprint}"
    (folder / "a.wav").write_bytes(b"RIFF")
    memoized = cache.memoize("m", files=["wav"])(features)
    memoized("Hi.", folder / "a.wav")
    yield f"fingerprint of a function {memoized.dataset.fingerprint}"
    yield f"key of a call {next(iter(memoized.dataset))}"
    cache.dataset("s").put("k", 1, source=("Hi.", folder / "a.wav", {"speaker": 3}))
    run("phonocache", "--socket", cache.status()["socket"], "export", "s", folder / "s.pack")
    record = (folder / "s.pack").read_bytes().partition(b"PHCR")[2]
    yield f"digest of a source {record[29:45].hex()}"


def offered(cache, folder):
    return [
        *c_interface(),
        *wire_vocabulary(),
        *command_lines(),
        *python_interface(),
        *outputs(cache),
        *addresses(cache, folder),
    ]


def test_nothing_that_was_released_has_changed(cache, scratch):
    released = Path(__file__).with_name("released.txt").read_text().splitlines()
    assert released
    assert set(released) - set(offered(cache, scratch)) == set()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(*offered(phonocache.open(temporary), Path(temporary)), sep="\n")
        run("phonocache", "--dir", temporary, "stop")
