"""The JSON in the files that `import` reads: however it is made up, it takes little memory."""

import json
import resource
import struct

import pytest
import xxhash

from support import samples
from support.programs import PROGRAMS, run

SIZE = 3_000_000
TENSOR = '{"dtype":"U8","shape":[1],"data_offsets":[0,1]}'
UTTERANCE = '{"output":[{"name":"t","tokenid":"1 2"}]}'


def items(text):
    return ",".join([text] * (SIZE // (len(text) + 1)))


def members(text):
    return ",".join(f'"{i:05x}":{text}' for i in range(SIZE // (len(text) + 9)))


def write(scratch, kind, text):
    path, data = scratch / f"x.{kind}", text.encode()
    if kind == "safetensors":
        data = struct.pack("<Q", len(data)) + data + b"\1"
    elif kind == "pack":
        chain = xxhash.xxh3_64_intdigest(data)
        data = b"PHCPACK\1" + struct.pack("<QQ", len(data), chain) + data
        data += struct.pack("<16sQQ", b"PHCPACK END", 0, chain)
    elif kind == "folder":
        path.mkdir()
        (path / "a.npy").write_bytes(samples.npy([1]))
    (path / "phonocache-keys.json" if kind == "folder" else path).write_bytes(data)
    return path


def check(path, **options):
    done = run("phonocache", "import", "--check", "--json", path, status=None, **options)
    counts = json.loads(done.stdout or "{}")
    return counts.get("stored"), counts.get("skipped"), done.stderr


LARGE = {
    "tensors": ("safetensors", lambda: f"{{{members(TENSOR)}}}", SIZE // (len(TENSOR) + 9), 0),
    "junk entry": ("safetensors", lambda: f'{{"x":[{items("{}")}],"t":{TENSOR}}}', 1, 1),
    "junk field": ("safetensors", lambda: f'{{"t":{{"x":[{items("[]")}],{TENSOR[1:]}}}', 1, 0),
    "shape": ("safetensors", lambda: f'{{"x":{{"shape":[{items("1")}]}},"t":{TENSOR}}}', 1, 1),
    "metadata": (
        "safetensors",
        lambda: f'{{"__metadata__":{{{members(json.dumps(""))}}},"t":{TENSOR}}}',
        1,
        0,
    ),
    "beside utts": ("json", lambda: f'{{"x":[{items("{}")}],"utts":{{"u":{UTTERANCE}}}}}', 1, 0),
    "inputs": ("json", lambda: f'{{"utts":{{"x":{{"input":[{items("{}")}]}},"u":{UTTERANCE}}}}}', 1, 1),
    "for a name": ("json", lambda: f"{{[{items('{}')}]:1}}", 0, 1),
    "keys": ("folder", lambda: f"{{{members(json.dumps('k'))}}}", 1, 0),
    "pack": ("pack", lambda: f'{{"x":[{items("{}")}],"name":"d","config":"null"}}', 0, 0),
}


@pytest.mark.skipif(b"san_init" in (PROGRAMS / "phonocache").read_bytes(), reason="a sanitizer takes more")
@pytest.mark.parametrize("case", LARGE)
def test_many_small_values_take_little_memory(scratch, case):
    kind, text, *expected = LARGE[case]
    limit = 8 * SIZE
    *counts, said = check(
        write(scratch, kind, text()),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (limit, limit)),
    )
    assert counts == expected, said
    assert case != "for a name" or "no data.json" in said


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (f',"t":{TENSOR}}}', 'duplicate key "t"'),
        (f',"\\u0074":{TENSOR}}}', 'duplicate key "t"'),
        (f',"u":{{"dtype":"I8",{TENSOR[1:]}}}', 'duplicate key "dtype"'),
        (',"__metadata__":{"a":tru}}', "damaged"),
        (',"__metadata__":[1,]}', "damaged"),
        (',"__metadata__":[1}}', "damaged"),
        (',"u":' + "[" * 100_000, "nested"),
        (",}", "damaged"),
        ("", "ends too early"),
        ("} x", "more text"),
    ],
    ids=range(10),
)
def test_nothing_is_taken_from_a_damaged_header(scratch, rest, cause):
    stored, skipped, said = check(write(scratch, "safetensors", f'{{"t":{TENSOR}{rest}'))
    assert (stored, skipped, cause in said) == (0, 1, True), said


def test_a_value_may_cross_the_end_of_what_was_read(scratch):
    values = ["1." + "5" * 9000 + "e+1", json.dumps("語" * 9000, ensure_ascii=False), "true", "-12"] * 100
    text = f'{{"x":[{",".join(values)}],"utts":{{"u":{UTTERANCE}}}}}'
    assert check(write(scratch, "json", text)) == (1, 0, "")
