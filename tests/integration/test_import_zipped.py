"""`import` reads the usual .npz and .pt files itself, and has to agree with Python, which reads the others."""

import io
import os
import sys
import zipfile

import numpy as np
import pytest
import torch

MATRIX = np.arange(12, dtype="f4").reshape(4, 3)
USUAL = {
    "mel": MATRIX,
    "größe": np.asfortranarray(MATRIX.astype(">i2")),
    "a/b": np.array(1.5),
    "": np.array([True, False]),
}


def npz(save, **arrays):
    save(out := io.BytesIO(), **arrays)
    return out.getvalue()


def pt(value):
    torch.save(value, out := io.BytesIO())
    return out.getvalue()


def tensors():
    grid = torch.arange(70_000.0)
    dtypes = "bool int8 int16 int32 int64 uint8 float16 bfloat16 float64 complex64 complex128"
    yield from (grid[:6].to(getattr(torch, name)) for name in dtypes.split())
    yield from (grid, grid[69_999], grid[300:900:7], torch.ones(2, requires_grad=True))
    yield from (
        grid[:720].view(2, 3, 4, 5, 6).permute(4, 0, 2, 1, 3),
        grid[5:11].view(2, 1, 3).expand(2, 4, 3),
    )


@pytest.fixture
def run_import(daemon, scratch):
    def run_import(files, python=sys.executable, status=0):
        (scratch / "f").mkdir(exist_ok=True)
        for name, data in files.items():
            (scratch / f"f/{name}").write_bytes(data)
        environment = {**os.environ, "PHONOCACHE_PYTHON": python}
        done = daemon.cli("import", "d", scratch / "f", env=environment, status=status)
        return done.stdout + done.stderr

    return run_import


def test_usual_files_need_no_python_and_give_the_records_that_it_gives(run_import):
    files = {f"{save.__name__}.npz": npz(save, **USUAL) for save in (np.savez, np.savez_compressed)}
    files |= {f"{i}.pt": pt(tensor) for i, tensor in enumerate(tensors())}
    assert "19 stored" in run_import(files, python="/bin/false")
    commented = {name: data[:-2] + b"\1\0!" for name, data in files.items()}
    assert "as it started" in run_import(commented, python="/bin/false", status=1)
    assert ": 19 unchanged" in run_import(commented)


def test_other_files_are_left_to_python(run_import, cache):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("note", b"text")
    many = {f"a{i}": MATRIX for i in range(65)}
    files = {"bytes.npz": out.getvalue(), "many.npz": npz(np.savez, **many)}
    run_import(
        files
        | {"large.npz": npz(np.savez, a=np.zeros(17 << 20, "u1")), "j.pt": pt(torch.tensor([1j]).conj())}
    )
    found = cache.dataset("d")
    assert (found["bytes"], [*found["many"]]) == ({"note": b"text"}, [*many])
    assert (found["large"]["a"].size, found["j"].tolist()) == (17 << 20, [-1j])


def test_no_damaged_byte_changes_a_value(run_import, cache):
    wholes = {f"{save.__name__}.npz": npz(save, mel=MATRIX) for save in (np.savez, np.savez_compressed)}
    flipped = {
        f"{at}{name}": whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for name, whole in wholes.items()
        for at in range(len(whole))
    }
    said = run_import({**flipped, "cut.npz": wholes["savez.npz"][:-1]}, status=1)
    assert ("cut.npz: cut short" in said, "fails its checksum" in said) == (True, True)
    assert {repr(value) for value in cache.dataset("d").values()} == {repr({"mel": MATRIX})}


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        (b"QK\0", b"QK\1"),
        (b"K\3K\1\x86", b"K\4K\1\x86"),
        (b"K\4K\3\x86", b"K\5K\3\x86"),
        (b"Float", b"Double"),
        (b"little", b"big"),
    ],
)
def test_a_tensor_that_its_storage_does_not_hold_as_it_is_is_left_to_python(run_import, usual, other):
    def rewritten(change):
        with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
            for name in saved.namelist():
                archive.writestr(name, change(saved.read(name)))
        return {"a.pt": out.getvalue()}

    saved = zipfile.ZipFile(io.BytesIO(pt(torch.from_numpy(MATRIX))))
    run_import(rewritten(bytes), python="/bin/false")
    assert "as it started" in run_import(rewritten(lambda data: data.replace(usual, other)), "/bin/false", 1)
