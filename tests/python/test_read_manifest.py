"""The values that `read_manifest` makes of JSON."""

import json
import tracemalloc

import pytest

import phonocache

FIELDS = {
    "numbers": [0, -(2**63), 2**63, -(10**30), 0.1, -0.0, 1e300, float("nan"), -float("inf")],
    "others": [None, True, False, "zero \0 größe", [], {}],
    "nested": {"z": {"é": 1, "b": [{"y": 2, "x": 3}]}, "a": {"$float": "inf", "more": 1}},
    "wide": {f"name {i}": i for i in range(600)},
}


@pytest.mark.parametrize("key", [None, "{id}/{nested.z.b}"])
def test_fields_come_as_json_gives_them_with_inner_names_sorted(scratch, key):
    (scratch / "m.jsonl").write_text(json.dumps({"id": 7, "Gain": 1, "gain": 2, **FIELDS}))
    (row,) = phonocache.read_manifest(scratch / "m.jsonl", key=key)
    expected = {name: json.loads(json.dumps(value, sort_keys=True)) for name, value in FIELDS.items()}
    first = {"key": '7/[{"x":3,"y":2}]' if key else "7", "id": 7, "gain": 1}
    assert repr(row) == repr(first | expected | ({"raw_key": "7"} if key else {}))


def test_reading_keeps_no_memory(scratch):
    (scratch / "m.jsonl").write_text(f"{json.dumps({'id': 'a', 'Gain': 0.5, 'gain': 1.5, **FIELDS})}\n" * 4)
    tracemalloc.start()
    try:
        sizes = [
            tracemalloc.get_traced_memory()[0]
            for _ in range(40)
            if [*phonocache.read_manifest(scratch / "m.jsonl")]
        ]
    finally:
        tracemalloc.stop()
    assert sizes[-1] - sizes[9] < 100_000
