import os
import threading

import numpy as np
import pytest

from schwinger.errors import InputError
from schwinger.runner import measuring
from schwinger.runner.measuring import is_cached, map_fields
from tests.runner.toy import run_toy


class Counted:
    calls = 0

    def __call__(self, field):
        self.calls += 1
        return field[:2] ** 2


def assert_right(values, ensemble):
    for found, chain in zip(values, ensemble.chains, strict=True):
        assert np.array_equal(found, [field[:2] ** 2 for field in chain.fields()])


def distinct(ensemble):
    return sum(chunk.field_count for chain in ensemble.chains for chunk in chain.chunks)


@pytest.mark.parametrize("save_every", [1, 30])
def test_each_field_is_measured_once_also_when_the_run_grows(tmp_path, save_every):
    function, shown = Counted(), []
    for steps in (40, 40, 100):
        ensemble = run_toy(tmp_path, steps=steps, save_every=save_every, checkpoint_seconds=20 * (save_every == 1))
        ensemble = ensemble["default"]
        assert is_cached(ensemble, "squares") == (function.calls == distinct(ensemble))
        assert_right(map_fields(ensemble, function, "squares", 1, lambda *counts: shown.append(counts)), ensemble)
        assert function.calls == distinct(ensemble) < 2 * steps
    assert shown[-1][0] == shown[-1][1]
    for key in ("another", None, None):
        function.calls = 0
        map_fields(ensemble, function, key)
        assert function.calls == distinct(ensemble)


def test_a_function_that_takes_a_stack_gets_one(tmp_path):
    ensemble, function = run_toy(tmp_path)["default"], Counted()
    function.on_stack = lambda fields: fields[:, :2] ** 2
    assert_right(map_fields(ensemble, function, None), ensemble)
    assert function.calls == 0


def test_no_cache_of_a_replaced_chunk_is_used(tmp_path):
    map_fields(run_toy(tmp_path, chains=1)["default"], lambda field: np.zeros(2), "squares")
    (tmp_path / "default" / "chain-0000" / "000000.npz").write_bytes(b"damaged")
    ensemble = run_toy(tmp_path, chains=1)["default"]
    assert_right(map_fields(ensemble, Counted(), "squares"), ensemble)


def test_a_damaged_or_unwritable_cache_is_only_slower(tmp_path):
    ensemble = run_toy(tmp_path / "a")["default"]
    map_fields(ensemble, Counted(), "squares")
    for path in tmp_path.glob("a/default/cache/*/*"):
        data = bytearray(path.read_bytes())
        data[200] ^= 1
        path.write_bytes(data)
    assert_right(map_fields(ensemble, Counted(), "squares"), ensemble)
    ensemble = run_toy(tmp_path / "b")["default"]
    (ensemble.folder / "cache").touch()
    assert_right(map_fields(ensemble, Counted(), "squares"), ensemble)


def test_slow_work_is_shared_out_even_within_one_chunk(tmp_path, monkeypatch):
    ensemble = run_toy(tmp_path, chains=1, chunk_fields=1000)["default"]
    assert set(map_fields(ensemble, lambda field: os.getpid(), None, jobs=2)[0]) == {os.getpid()}
    monkeypatch.setattr(measuring, "WORTH_WORKERS_SECONDS", 0)
    (values,) = map_fields(ensemble, lambda field: [*field[:2] ** 2, os.getpid()], None, jobs=2)
    assert_right([values[:, :2]], ensemble)
    assert len(set(values[:, 2])) == 3
    lock = threading.Lock()  # cannot be sent to a worker
    assert_right(map_fields(ensemble, lambda field: lock and field[:2] ** 2, None, jobs=2), ensemble)


def test_a_function_may_reuse_its_output_but_must_give_numbers(tmp_path):
    ensemble, out = run_toy(tmp_path)["default"], np.empty(2)
    assert_right(map_fields(ensemble, lambda field: np.square(field[:2], out=out), None), ensemble)
    for function in (lambda field: None, lambda field: field[field > 0]):
        with pytest.raises(InputError, match="must return a number"):
            map_fields(ensemble, function, None)
