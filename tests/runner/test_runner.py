import errno
import json
import os
import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schwinger.errors import InputError, NumericalError, SchwingerError
from schwinger.runfile.reading import read_run_file
from schwinger.runner import advance
from schwinger.runner.chain import Step
from schwinger.runner.planning import disk_bytes, planned
from schwinger.runner.status import chain_statuses
from schwinger.runner.stopping import StopRequest
from schwinger.store import files
from schwinger.store.chunks import DamageError, read_chunk
from schwinger.store.layout import read_progress
from schwinger.store.reading import open_store
from tests.runner.toy import ToyChain, ToySettings, bits, run_toy, snapshot


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    run_toy(folder)
    return folder


@pytest.fixture
def copy(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "a copy, déplacée")


def chunks(folder):
    return sorted(folder.glob("default/chain-0000/*.npz"))


@given(st.lists(st.integers(1, 60), min_size=1, max_size=3), st.integers(1, 7), st.integers(1, 9))
def test_the_store_gives_back_what_the_chain_made(tmp_path_factory, lengths, save_every, chunk_fields):
    folder = tmp_path_factory.mktemp("store")
    for steps in lengths:
        (ensemble,) = run_toy(folder, steps=steps, chains=1, save_every=save_every, chunk_fields=chunk_fields).values()
    chain = ToyChain(ToySettings(steps=1), 0, advance.generator(ensemble.record.identity, 0))
    while not chain.warm:
        chain.warm_up()
    made = [chain.step() for _ in range(max(lengths))]  # fewer steps deletes nothing
    (stored,) = ensemble.chains
    assert stored.saved_steps.tolist() == list(range(0, len(made), save_every))
    assert np.array_equal(list(stored.fields()), [step.field for step in made[::save_every]])
    for name in ("sum", "accepted"):
        assert stored.histories[name].tolist() == [step.history[name] for step in made]


def test_a_field_is_stored_once_and_numpy_alone_reads_it(tmp_path):
    (chain,) = run_toy(tmp_path, chains=1, chunk_fields=1000)["default"].chains
    (path,) = chunks(tmp_path)
    with np.load(path, allow_pickle=False) as chunk:
        assert len(chunk["fields"]) == 1 + chunk["histories"]["accepted"][1:].sum()
        assert "state/field" not in chunk
        assert np.array_equal(chunk["fields"][chunk["field_index"]], list(chain.fields()))
        assert json.loads(chunk["header"].item())["format"] == 1


def test_streams_differ_by_seed_ensemble_and_chain_alone(tmp_path, undisturbed):
    run_toy(tmp_path / "a", variants={"first": {}, "default": {}}, chains=3, checkpoint_seconds=0, steps=5)
    run_toy(tmp_path / "a", variants={"default": {}, "first": {}}, chains=3)
    run_toy(tmp_path / "b", seed=2)
    more, other, plain = bits(tmp_path / "a"), bits(tmp_path / "b"), bits(undisturbed)
    assert {key: more[key] for key in plain} == plain
    assert len({fields for _, _, fields in [*more.values(), *other.values()]}) == 8


def test_a_drawn_seed_is_kept_and_a_longer_scan_runs_only_what_is_new(tmp_path):
    first = run_toy(tmp_path / "a", seed=None, scan={"width": [1, 2]})
    started = []

    def counting(settings, number, rng):
        started.append(settings.width)
        return ToyChain(settings, number, rng)

    second = run_toy(tmp_path / "a", counting, seed=None, scan={"width": ["0.5", "1.0", "2e0"]})
    assert started == [0.5, 0.5]
    assert list(second) == ["width=0.5", "width=1", "width=2"]
    (seed,) = {ensemble.settings["seed"] for ensemble in [*first.values(), *second.values()]}
    run_toy(tmp_path / "b", seed=seed, scan={"width": [0.5, 1, 2]})
    assert bits(tmp_path / "a") == bits(tmp_path / "b")
    assert run_toy(tmp_path / "c", seed=None)["default"].settings["seed"] != seed


@pytest.mark.parametrize("calls", [7, 20, 21, 75])
def test_a_crash_in_or_after_warm_up_resumes_to_the_same_bits(tmp_path, undisturbed, calls):
    made = []

    class Crashing(ToyChain):
        def step(self):
            made.append(1)
            if len(made) == calls:
                self.rng.random()
                raise RuntimeError
            return super().step()

    with pytest.raises(RuntimeError):
        run_toy(tmp_path, Crashing, checkpoint_seconds=0)
    run_toy(tmp_path, Crashing)
    assert len(made) == 2 * (20 + 100) + 1  # nothing but the broken step was done again
    assert bits(tmp_path) == bits(undisturbed)


@pytest.mark.parametrize("step_seconds", [0.5, 3, 7, 45])
def test_at_most_twenty_seconds_or_one_long_step_are_ever_unsaved(tmp_path, monkeypatch, step_seconds):
    clock = [0.0]
    monkeypatch.setattr(advance, "monotonic", lambda: clock[0])

    class Slow(ToyChain):
        def step(self):
            clock[0] += step_seconds
            return super().step()

    (chain,) = run_toy(tmp_path, Slow, chains=1, chunk_fields=1000, steps=45, warmup=3)["default"].chains
    longest = max(len(chunk.histories) for chunk in chain.chunks) * step_seconds
    assert 15 < longest <= 20 if step_seconds < 4 else longest == step_seconds


@pytest.mark.parametrize(("save_every", "step_seconds"), [(1, 2), (1000, 2), (1000, 5)])
def test_the_forecast_of_disk_space_counts_the_checkpoints(tmp_path, monkeypatch, save_every, step_seconds):
    clock = [0.0]
    monkeypatch.setattr(advance, "monotonic", lambda: clock[0])
    monkeypatch.setattr("schwinger.jit.processor_seconds", lambda: clock[0])

    class Slow(ToyChain):
        def step(self):
            clock[0] += step_seconds
            self.field = self.field + 1
            return Step({"accepted": 1.0}, self.field)

    keys = {"steps": 40, "chains": 1, "warmup": 0, "size": 10_000, "chunk_fields": 100, "save_every": save_every}
    run_toy(tmp_path, Slow, **keys)
    forecast = disk_bytes(ToySettings(**keys), 40, read_progress(tmp_path / "default" / "chain-0000"))
    assert forecast == pytest.approx(sum(path.stat().st_size for path in chunks(tmp_path)), rel=0.05)


def test_an_extended_chain_gives_new_advice(tmp_path):
    class Advising(ToyChain):
        def notes(self):
            return {"advice": [f"{self.settings.steps} steps"]}

    for steps in (5, 9):
        assert run_toy(tmp_path, Advising, steps=steps)["default"].chains[0].notes == {"advice": [f"{steps} steps"]}


def test_memory_does_not_grow_with_the_steps(tmp_path):
    peaks = []
    for steps in (10, 200, 2000):
        tracemalloc.start()
        run_toy(tmp_path / str(steps), steps=steps, chains=1, size=200, chunk_fields=20)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 0.1 * 2000 * 200 * 8


def test_fewer_steps_and_chains_delete_nothing(copy, undisturbed):
    assert run_toy(copy, steps=3, chains=1)["default"].settings["chains"] == 2
    assert bits(copy) == bits(undisturbed)


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"width": 2}, "width was 1, and is now 2"),
        ({"seed": 5}, "seed was 1, and is now 5"),
        ({"warmup": 3}, "warmup was 20"),
    ],
)
def test_changed_settings_are_refused_with_the_difference(copy, change, shown):
    before = snapshot(copy)
    with pytest.raises(InputError, match=f"default: {shown}"):
        run_toy(copy, variants={"new": {}, "default": change}, steps=200)
    assert snapshot(copy) == before


def test_a_waiting_chain_does_not_write_into_a_run_that_took_its_folders_place(tmp_path):
    with planned(tmp_path / "out", "toy", read_run_file({"steps": 200, "seed": 1}, ToySettings), print) as plan:
        shutil.rmtree(tmp_path / "out")
    with planned(tmp_path / "out", "toy", read_run_file({"steps": 9, "seed": 1, "width": 3}, ToySettings), print):
        before = snapshot(tmp_path)
    with pytest.raises(SchwingerError, match="replaced by another run"):
        advance.advance(ToyChain, plan.tasks[0], print, StopRequest())
    assert snapshot(tmp_path) == before


def test_a_folder_with_other_files_is_not_taken_over(tmp_path, copy):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "thesis.tex").write_text("...")
    with pytest.raises(InputError, match=r"thesis\.tex"):
        run_toy(tmp_path / "mine")
    assert os.listdir(tmp_path / "mine") == ["thesis.tex"]
    (copy / "plots").mkdir()
    with pytest.raises(InputError, match="not an ensemble"):
        run_toy(copy, variants={"plots": {}})


def test_a_run_that_cannot_fit_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="save_every"):
        run_toy(tmp_path / "out", steps=10**9, size=10**6)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("writes", [1, 3, 6, 9, 12, 15, 18])
def test_a_full_disk_gives_one_message_and_the_run_resumes(tmp_path, undisturbed, monkeypatch, writes):
    allowed = iter(range(writes - 1))

    def fsync(_descriptor):
        if next(allowed, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(SchwingerError, match="No space left on device"):
            run_toy(tmp_path)
    assert not list(tmp_path.rglob(files.TEMPORARY + "*"))
    run_toy(tmp_path)
    assert bits(tmp_path) == bits(undisturbed)
    assert not list(tmp_path.rglob("set-aside"))


def test_a_folder_that_cannot_be_made_gives_one_message(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SchwingerError, match="cannot write"):
        run_toy(tmp_path / "file" / "out")


def test_temporary_names_do_not_depend_on_the_process(tmp_path):
    with files.staged(tmp_path / "a") as first, files.staged(tmp_path / "a") as second:
        first.touch()
        second.touch(exist_ok=False)


def flip_a_field_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(read_chunk(path).fields()[-1].tobytes())] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "flipped": flip_a_field_bit,
    "pickled": lambda path: np.savez(path, header=np.array([print])),
    "misplaced": lambda path: shutil.copy2(path.parents[1] / "chain-0001" / "000001.npz", path),
}


@pytest.mark.parametrize("index", [0, 1, -1])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_chunk_is_named_then_set_aside_and_regenerated(copy, undisturbed, caplog, damage, index):
    before = chunks(copy)
    earlier = {path: path.read_bytes() for path in before[:index]}
    DAMAGE[damage](before[index])
    with pytest.raises(DamageError, match=before[index].name):
        bits(copy)
    if damage in ("missing", "empty", "truncated"):
        assert [chain.damaged for chain in chain_statuses(copy)] == [str(before[index]), None]
    run_toy(copy)
    assert str(before[index]) in caplog.text
    assert bits(copy) == bits(undisturbed)
    assert all(path.read_bytes() == content for path, content in earlier.items())
    assert len(list(copy.rglob("set-aside/*"))) == len(before[index:]) - (damage == "missing")


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_no_flipped_bit_changes_a_result_unnoticed(tmp_path_factory, undisturbed, place, bit):
    folder = shutil.copytree(undisturbed, tmp_path_factory.mktemp("flip") / "copy")
    path = chunks(folder)[-1]
    data = bytearray(path.read_bytes())
    data[int(place * len(data))] ^= 1 << bit
    path.write_bytes(data)
    try:
        assert bits(folder) == bits(undisturbed)
    except DamageError as error:
        assert path.name in str(error)


def test_histories_are_read_without_the_fields_whose_decay_shows_when_they_are_used(tmp_path):
    run_toy(tmp_path / "a", chains=1, size=2000, steps=10)
    whole = bits(tmp_path / "a")
    (path,) = chunks(tmp_path / "a")
    written = path.stat().st_mtime
    flip_a_field_bit(path)
    os.utime(path, (written, written))
    (chain,) = open_store(tmp_path / "a")["default"].chains
    assert chain.histories["sum"].tobytes() == whole["default", 0][0]["sum"]
    with pytest.raises(DamageError):
        list(chain.fields())
    run_toy(tmp_path / "a", chains=1, size=2000, steps=10)
    assert bits(tmp_path / "a") == whole


def test_a_missing_chain_is_named_and_regenerated(copy, undisturbed, caplog):
    shutil.rmtree(copy / "default" / "chain-0001")
    with pytest.raises(DamageError, match="chain-0001 is missing"):
        bits(copy)
    assert [chain.state for chain in chain_statuses(copy)] == ["finished", "damaged"]
    run_toy(copy)
    assert "chain-0001 is missing" in caplog.text
    assert bits(copy) == bits(undisturbed)


def test_a_copied_chain_counts_once_and_is_not_extended(copy, tmp_path):
    shutil.copytree(copy / "default" / "chain-0000", copy / "default" / "chain-0002")
    assert [chain.number for chain in open_store(copy)["default"].chains] == [0, 1]
    run_toy(copy, chains=3)
    run_toy(tmp_path / "fresh", chains=3)
    assert bits(copy) == bits(tmp_path / "fresh")


def test_a_chain_of_other_settings_is_not_averaged_in(copy, tmp_path):
    run_toy(tmp_path / "other", width=3, chains=3)
    shutil.copytree(tmp_path / "other" / "default" / "chain-0002", copy / "default" / "chain-0002")
    with pytest.raises(DamageError, match="another ensemble"):
        bits(copy)


def test_a_moved_folder_goes_on(copy, tmp_path):
    moved = copy.rename(tmp_path / "moved")
    run_toy(moved, steps=150)
    run_toy(tmp_path / "fresh", steps=150)
    assert bits(moved) == bits(tmp_path / "fresh")


@pytest.mark.parametrize("part", ["record", "chunk"])
def test_a_newer_format_is_refused_and_left_alone(copy, part):
    if part == "record":
        (copy / "default" / "ensemble.json").write_text('{"format": 2}')
    else:
        np.savez(chunks(copy)[-1], header=np.array(b'{"format": 2}'))
    before = snapshot(copy)
    for action in (bits, run_toy):
        with pytest.raises(InputError, match="format 2, from a newer"):
            action(copy)
    assert snapshot(copy) == before


def test_a_chain_that_gives_nan_stores_none_and_spares_the_others(tmp_path):
    class Failing(ToyChain):
        def step(self):
            step = super().step()
            return step._replace(history=step.history | {"sum": np.nan}) if self.settings.width == 1 else step

    with pytest.raises(SchwingerError, match=r"width=1, chain 1: .* sum is not a number at step 0") as failure:
        run_toy(tmp_path, Failing, scan={"width": [1, 2]})
    assert not isinstance(failure.value, NumericalError | InputError)
    assert [len(ensemble.chains) for ensemble in open_store(tmp_path).values()] == [0, 2]


def test_sampling_seconds_leave_out_warm_up_and_add_up_over_resumes(tmp_path, monkeypatch):
    from schwinger import jit

    clock = [0.0]
    monkeypatch.setattr(jit, "processor_seconds", lambda: clock[0])

    class Timed(ToyChain):
        def step(self):
            clock[0] += 1
            return super().step()

    run_toy(tmp_path, Timed, steps=30)
    assert [chain.sampling_seconds for chain in run_toy(tmp_path, Timed)["default"].chains] == [100, 100]
    run_toy(tmp_path, Timed, steps=100)
    record = tmp_path / "default" / "ensemble.json"
    record.write_text(record.read_text().replace('"steps": 100', '"steps": 130'))
    status = chain_statuses(tmp_path)[0]
    assert (status.state, status.steps, status.target, status.seconds_left) == ("stopped", 100, 130, 30)
    assert status.acceptance == open_store(tmp_path)["default"].chains[0].histories["accepted"].mean()


def test_ignored_keys_do_not_define_a_chain():
    from schwinger.model.settings import Settings

    def defining(**keys):
        base = {"lattice": 4, "beta": 2, "mass": 0.1, "staggered_fields": 2, "steps": 1}
        return read_run_file(base | keys, Settings)["default"].defining_keys()

    exact, hmc = {"determinant.method": "exact"}, {"proposal.method": "hmc"}
    assert defining(**exact) == defining(**exact, **{"determinant.samples": 3}, steps=9, chains=5, save_every=2)
    assert defining(**hmc) == defining(**hmc, **exact, **{"proposal.guide": False, "proposal.sweeps": 1})
    assert defining() != defining(**{"determinant.samples": 3})
