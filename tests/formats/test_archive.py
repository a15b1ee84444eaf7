"""The container: what it holds, and what it says about a file that is damaged, foreign or too new."""

import json
import os
import pickle
import stat
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import save_file

from rlexp.core.archive import DamagedFileError, read_archive, write_archive
from rlexp.core.errors import RequestError, RunError
from rlexp.core.files import replacing

FILE = Path("été 1.safetensors")


def round_trip(tree):
    write_archive(FILE, "policy", 1, tree)
    return read_archive(FILE, "policy", 1)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(6, dtype=np.float32).reshape(2, 3).T,
        np.arange(10)[::3],
        np.arange(3, dtype=">i4"),
        np.array([np.nan, -np.inf, -0.0]),
        np.array(True),
        np.zeros((0, 3), np.uint8),
    ],
)
def test_arrays_come_back_exactly(array):
    found = round_trip({"a/b": 1, "a": {"b": array}, "a/b_": array})["a"]["b"]
    assert (found.shape, found.dtype.name) == (array.shape, array.dtype.name)
    np.testing.assert_array_equal(found, array)


def test_large_arrays_are_mapped_and_still_checked(monkeypatch):
    monkeypatch.setattr("rlexp.core.archive._LARGE_BYTES", 8)
    tree = {str(kind): np.arange(10).reshape(2, 5).astype(kind) for kind in ("f2", "f4", "f8", "u1", "i8", "?")}
    found = round_trip(tree)
    assert repr(found) == repr(tree) and isinstance(found["f4"].base, np.memmap)
    found["f4"][:] = 0
    assert repr(read_archive(FILE, "policy", 1)) == repr(tree)
    Path("damaged.safetensors").write_bytes(FILE.read_bytes()[:-30] + bytes(30))
    with pytest.raises(DamagedFileError, match="checksum"):
        read_archive(Path("damaged.safetensors"), "policy", 1)


def test_other_values_come_back_exactly():
    plain = {"big": 2**127 + 1, "small": 5e-324, "inf": float("inf"), "text": "é\n", "none": None, "list": [[], {}]}
    plain |= {"keys": {1: "a", "1": "b", (2, 3): {None: 0}}, "__tensor__": "x", "reserved": {"__items__": []}}
    assert round_trip(plain) == plain
    found = round_trip({"tensor": torch.ones(2, requires_grad=True), "scalar": np.float32(0.1), "tuple": (1, 2)})
    assert torch.equal(found["tensor"], torch.ones(2))
    assert (found["scalar"], found["tuple"]) == (np.float32(0.1), [1, 2])


@pytest.mark.parametrize("value", [{1}, object(), b"bytes", np.array(["text"]), np.array([None]), np.complex64(1)])
def test_what_would_need_pickling_is_refused_by_name(value):
    with pytest.raises(RunError, match="outer/0 cannot be saved"):
        round_trip({"outer": [value]})
    assert not list(Path().iterdir())


def test_it_is_a_plain_safetensors_file_with_the_usual_permissions():
    round_trip({"networks": {"actor": {"bias": np.ones(2)}}})
    with safe_open(FILE, framework="np") as file:
        assert file.keys() == ["networks/actor/bias"]
        assert json.loads(file.metadata()["rlexp"])["format"] == 1
    Path("usual").touch()
    assert stat.S_IMODE(FILE.stat().st_mode) == stat.S_IMODE(Path("usual").stat().st_mode)


def test_no_flipped_bit_and_no_cut_gives_wrong_contents_or_a_traceback():
    tree = {"weights": np.arange(4, dtype=np.float32), "steps": 1200, "rate": 0.25}
    round_trip(tree)
    data = FILE.read_bytes()
    flips = [data[:i] + bytes([data[i] ^ bit]) + data[i + 1 :] for i in range(len(data)) for bit in (1, 4, 128)]
    for damaged in [*flips, *(data[:i] for i in range(len(data)))]:
        FILE.write_bytes(damaged)
        try:
            found = read_archive(FILE, "policy", 1)
        except RequestError as error:
            assert str(FILE) in str(error)
        else:
            assert repr(found) == repr(tree)


def test_a_newer_format_asks_for_an_upgrade_and_is_not_taken_for_damage():
    write_archive(FILE, "policy", 2, {})
    with pytest.raises(RequestError, match=r"has format 2.*up to 1. Upgrade rlexp") as caught:
        read_archive(FILE, "policy", 1)
    assert not isinstance(caught.value, DamagedFileError)


def test_other_programs_files_are_named_as_such():
    save_file({"weight": np.ones(2)}, FILE)
    Path("model.pt").write_bytes(pickle.dumps({"weight": 1}))
    for path in (FILE, Path("model.pt")):
        with pytest.raises(RequestError, match="is not an rlexp policy"):
            read_archive(path, "policy", 1)


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else():
    FILE.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(FILE) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert (os.listdir(), FILE.read_text()) == ([str(FILE)], "old")
