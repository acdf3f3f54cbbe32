"""Which code may read where a row's shard lies."""

import importlib.util

import pytest

from phonocache._building.shards import place_readers

MODULE = """
import functools, json, logging
COLUMN, PLACE, kept = "wav", "__url" + "__", []

def size(sample): return len(sample["wav"])
def place(sample): return sample[PLACE]
def second(first, sample): return sample[PLACE]
def endless(sample): return endless(sample)

@functools.wraps(size)
def wrapped(*args): return args[0][PLACE]

class Model:
    column, other = "wav", PLACE
    def size(self, sample): return len(sample[self.column])
    def __call__(self, row, name="wav"):
        {}
"""


def readers(scratch, body, is_batched):
    (path := scratch / "model.py").write_text(MODULE.format(body.replace("\n", "\n        ")))
    spec = importlib.util.spec_from_file_location("model", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return place_readers(module.Model().__call__, is_batched)


@pytest.mark.parametrize(
    ("body", "is_batched"),
    [
        ("return row['json']['text'], row.get('txt', ''), 'cls' in row, row[COLUMN]", False),
        ("same = row\nreturn size(same), self.size(sample=row), second(row, {})", False),
        ("logging.info(row['__url__'])\nreturn row.pop('wav')", False),
        ("return row.resample(8000).load_audio(), row.supervisions[0].text", False),
        ("return [each['wav'] for each in row], len(row), size(row[0]), [*map(size, row)]", True),
        ("for i, each in enumerate(row): size(each)\nfor a, b in zip(row, kept): print(a['wav'], b)", True),
    ],
)
def test_code_that_takes_other_columns_by_name_cannot_read_the_place(scratch, body, is_batched):
    assert "row" not in readers(scratch, body, is_batched)


@pytest.mark.parametrize(
    "body",
    [
        "return row",
        "return {**row}",
        "return f'{row}'",
        "return [*row.values()]",
        "return row.copy()",
        "return row.first_non_padding_cut.shard_origin",
        "return row.get(PLACE)",
        "return '__local_path__' in row",
        "return row['__' + 'url__']",
        "return row[name]",
        "return row[self.other]",
        "COLUMN = PLACE\nreturn row[COLUMN]",
        "self.column = PLACE\nreturn row[self.column]",
        "self.column = '__url__'\nreturn self.size(row)",
        "return [row[key] for key in row]",
        "return json.dumps(row)",
        "return place(row)",
        "return second(1, row)",
        "return second(*[1], row)",
        "return wrapped(row)",
        "return endless(row)",
        "size = place\nreturn size(row)",
        "def size(sample): return place(sample)\nreturn size(row)",
        "kept.append(row)",
        "global last\nlast = row",
        "self.last = row",
        "other = same = row\nreturn same[PLACE]",
        "row |= {}\nreturn row[PLACE]",
        "return (lambda sample=row: sample[PLACE])()",
        "return locals()",
        "return row.shard_origin",
        "return row.resample(8000).custom",
        "return row.to_dict()",
        "return row.__dict__",
    ],
)
def test_any_other_use_of_a_row_may_read_the_place(scratch, body):
    assert "row" in readers(scratch, body, False)


@pytest.mark.parametrize(
    "body",
    [
        "return [each[PLACE] for each in row]",
        "return [each for each in row]",
        "return [*map(place, row)]",
        "return [place(b) for a, b in zip(kept, row)]",
        "return [pair for pair in enumerate(row)]",
        "return row[0][PLACE]",
        "return row[:1]",
        "return sorted(row, key=place)",
    ],
)
def test_any_other_use_of_a_batch_may_read_the_place(scratch, body):
    assert "row" in readers(scratch, body, True)
