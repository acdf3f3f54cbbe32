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


def parameters_of(name, function, first=0):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        where = "*" if parameter.kind == parameter.KEYWORD_ONLY else place
        if place >= first:
            yield f"python {name} {where} {parameter.name}{default}"


def interface_of(name, thing):
    yield f"python {name}"
    is_class = inspect.isclass(thing) and not issubclass(thing, Exception)
    # Only the package itself makes the other classes.
    if inspect.isfunction(thing) or name.endswith(("Field", "Loader", "Sampler", "CachedDataset")):
        yield from parameters_of(name, thing)
    if dataclasses.is_dataclass(thing):
        yield from (f"python {name}.{field.name}" for field in dataclasses.fields(thing))
    for part, member in inspect.getmembers(thing) if is_class else ():
        if not part.startswith("_") and member is not getattr(MutableMapping, part, None):
            yield f"python {name}.{part}"
            if callable(member):
                yield from parameters_of(f"{name}.{part}", member, first=1)


def declared_parameters(name, node):
    """As parameters_of() gives them, from a function's source."""
    positional = node.args.posonlyargs + node.args.args
    defaults = [None] * (len(positional) - len(node.args.defaults)) + node.args.defaults
    for where, parameter, default in [
        *zip(range(len(positional)), positional, defaults, strict=True),
        *(("*", *pair) for pair in zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)),
    ]:
        yield f"python {name} {where} {parameter.arg}" + (f"={ast.unparse(default)}" if default else "")


def python_interface():
    import phonocache.torch

    for module, prefix in ((phonocache, ""), (phonocache.torch, "torch.")):
        for name in module.__all__:
            yield from interface_of(prefix + name, getattr(module, name))
    # These import their frameworks, so they are only read.
    package = Path(phonocache.__file__).parent
    for path in sorted(package.glob("integrations/**/*.py")):
        module = str(path.relative_to(package).with_suffix("")).removesuffix("/__init__").replace("/", ".")
        for listed in re.findall(r"^__all__ = (\[.*?\])", path.read_text(), re.M | re.S):
            names = ast.literal_eval(listed)
            yield from (f"python {module}.{name}" for name in names)
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.FunctionDef) and node.name in names:
                    yield from declared_parameters(f"{module}.{node.name}", node)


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
