import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import schwinger
from schwinger.determinants.estimator import Exact
from schwinger.lattice.gauge import plaquette_angles
from schwinger.model.chain import SchwingerChain, make_chain
from schwinger.model.probes import probe_fields
from schwinger.model.settings import Settings
from schwinger.store.reading import open_store
from tests.reference import reference_observables
from tests.sampling.test_distributions import LIMIT, SMALL, histories, largest_pull

REFERENCE = reference_observables(*SMALL.values())


def test_the_example_in_the_docs(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs" / "guides" / "plugins.md").read_text(encoding="utf-8")
    (tmp_path / "example.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    runpy.run_path("example.py", run_name="__main__")

    mine = schwinger.load("results/mine")["mine"]
    audited = mine.estimate("plaquette")
    assert f"audited {audited.mean:.4f}" in capsys.readouterr().out
    assert audited.reliable
    assert audited.mean == pytest.approx(REFERENCE["plaquette"][0], abs=LIMIT * audited.error)
    assert mine.weights().std() > 0.3
    assert [(comparison.name, comparison.reference) for comparison in schwinger.compare("results/mine")] == [
        ("mine", "exact")
    ]


def drift(links, settings, rng, claimed=1.0):
    """Moves one link by a Gaussian step that is not centred on zero."""
    step = rng.normal(1.0, 1.0)
    links.flat[rng.integers(links.size)] += step
    return links, claimed * ((step - 1) ** 2 - (step + 1) ** 2) / 2


def test_an_asymmetric_proposal_is_exact():
    columns = histories(
        60_000, {"drift": drift}, **SMALL, proposal={"method": "drift"}, determinant={"method": "exact"}
    )
    assert largest_pull(columns, {"plaquette": REFERENCE["plaquette"]}) < LIMIT


def test_a_log_ratio_of_the_wrong_sign_is_caught():
    plugins = {"drift": lambda *arguments: drift(*arguments, claimed=-1.0)}
    columns = histories(20_000, plugins, **SMALL, proposal={"method": "drift"}, determinant={"method": "exact"})
    assert largest_pull(columns, {"plaquette": REFERENCE["plaquette"]}) > LIMIT


@pytest.mark.parametrize(
    ("section", "function"),
    [
        ("determinant", lambda links, settings, rng: np.nan),
        ("determinant", lambda links, settings, rng: np.ones(3)),
        ("proposal", lambda links, settings, rng: (links[:, :2], 0.0)),
        ("proposal", lambda links, settings, rng: (links, np.nan)),
        ("proposal", lambda links, settings, rng: links),
    ],
)
def test_a_wrong_return_value_is_named(section, function):
    with pytest.raises(schwinger.InputError, match="must return"):
        histories(1, {"mine": function}, **SMALL, **{"proposal": {"sweeps": 1}, section: {"method": "mine"}})


KNOB = {"value": 1.0}  # where no look at a function's code would find it
EXACT = {"determinant": {"method": "exact"}}
BARE = {"proposal": {"method": "direct", "guide": False}}
SHORT = SMALL | {"steps": 10, "chains": 1, "seed": 1, "warmup": 2}
WITH_A_KNOB = {
    "action": (BARE | {"fermion_action": "mine"}, lambda links, settings: KNOB["value"] * cosines(links)),
    "estimator": (
        BARE | {"determinant": {"method": "mine"}},
        lambda links, settings, rng: KNOB["value"] * rng.normal(),
    ),
    "ratio": (BARE | {"determinant": {"method": "mine"}}, lambda old, new, settings, rng: KNOB["value"] * rng.normal()),
    "proposal": (EXACT | {"proposal": {"method": "mine"}}, lambda *arguments: drift(*arguments, KNOB["value"])),
}


def cosines(links):
    return np.cos(plaquette_angles(links)).sum()


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("keys", "function"), WITH_A_KNOB.values(), ids=WITH_A_KNOB)
def test_a_plugin_is_judged_by_what_it_returns(tmp_path, monkeypatch, keys, function):
    def run(steps):
        return schwinger.run(SHORT | keys | {"steps": steps}, tmp_path, jobs=1, plugins={"mine": function})["default"]

    run(10)
    before = files_of(tmp_path)
    monkeypatch.setitem(KNOB, "value", 1.001)
    for steps in (10, 20):
        with pytest.raises(schwinger.InputError, match=r"`mine` returns other values.*Nothing was changed"):
            run(steps)
    assert files_of(tmp_path) == before
    monkeypatch.setitem(KNOB, "value", 1 + 1e-10)  # as another processor's rounding
    assert run(20).steps == 20


def test_a_plugin_that_changes_during_warm_up_is_refused(monkeypatch):
    keys, function = WITH_A_KNOB["action"]
    arguments = Settings(**SHORT, **keys), 0, np.random.default_rng(1), {"mine": function}
    (chain := make_chain(*arguments)).warm_up()
    monkeypatch.setitem(KNOB, "value", 2.0)
    with pytest.raises(schwinger.InputError, match="returns other values"):
        make_chain(*arguments).restore(chain.state())


@pytest.mark.parametrize("kind", ["action", "estimator"])
def test_a_chain_without_probes_extends(tmp_path, monkeypatch, caplog, kind):
    keys, function = WITH_A_KNOB[kind]

    def run(steps):
        return schwinger.run(SHORT | keys | {"steps": steps}, tmp_path, jobs=1, plugins={"mine": function})["default"]

    with monkeypatch.context() as patch:
        patch.setattr(SchwingerChain, "state", lambda self: self.sampler.checkpoint())
        run(10)
    with monkeypatch.context() as patch:
        patch.setitem(KNOB, "value", 1.001)
        if kind == "action":  # the stored field and its action tell
            with pytest.raises(schwinger.InputError, match="returns other values"):
                run(20)
    assert run(20).steps == 20
    assert ("nothing shows whether `mine`" in caplog.text) == (kind == "estimator")
    monkeypatch.setitem(KNOB, "value", 1.001)
    with pytest.raises(schwinger.InputError, match="returns other values"):
        run(30)


@pytest.mark.parametrize("beta", [0, 1, 5, 1000])
@pytest.mark.parametrize("shape", [(2, 2), (4, 4), (16, 8)])
def test_the_probes_have_neutral_and_charged_fields(shape, beta):
    charges = [schwinger.topological_charge(links) for links in probe_fields(shape, beta)]
    assert 0 in charges and any(charges)


@pytest.mark.parametrize(
    ("function", "reads_beta", "is_even"),
    [
        (lambda links, settings: settings.action.fermion_action(links), False, True),
        (lambda links, settings: settings.beta * cosines(links), True, True),
        (lambda links, settings: settings.box[0] * cosines(links), True, True),
        (lambda links, settings: {1.0: 0.3}[settings.beta] * cosines(links), True, True),
        (lambda links, settings: 0.1 * schwinger.topological_charge(links), False, False),
        (lambda links, settings: 0.1 * np.sin(links[0].sum(axis=0)).sum(), False, False),
    ],
)
def test_the_notes_say_what_an_action_depends_on(tmp_path, function, reads_beta, is_even):
    keys = {key: value for key, value in SHORT.items() if key != "beta"} | BARE | {"box": 4, "fermion_action": "mine"}
    schwinger.run(keys, tmp_path, jobs=1, plugins={"mine": function})
    (chain,) = open_store(tmp_path)["default"].chains
    assert chain.notes["plugin_action"] == {"reads_beta": reads_beta, "is_even": is_even}


@pytest.mark.parametrize(
    "keys", [{"proposal": {"method": "auto"}}, {"proposal": {"sweeps": 10}}, BARE | {"flatten_charge": 2}]
)
def test_an_odd_action_that_reads_beta_is_sampled_with_no_sign(keys):
    """The operator that only measures has a sign here. The weight is exp(2 Σ cos p + Q)."""

    def action(links, settings):
        return -settings.beta * cosines(links) - schwinger.topological_charge(links)

    # Z(Q) = ∫ dν exp(-2πiνQ) f(ν)^V, where f is the Fourier transform of one plaquette's weight.
    angles, nu, charges = (np.arange(400) + 0.5) * np.pi / 200 - np.pi, np.linspace(-6, 6, 1201), np.arange(-7, 8)
    one = np.cos(np.outer(nu, angles)) @ np.exp(2 * np.cos(angles))
    weights = np.cos(2 * np.pi * np.outer(charges, nu)) @ one**16 * np.exp(charges)
    mean, square = (np.average(charges**power, weights=weights) for power in (1, 2))
    physics = {"lattice": 4, "beta": 1, "mass": -0.5, "wilson_flavours": 1, "fermion_action": "mine"}
    columns = histories(4000, {"mine": action}, **physics, **keys)
    assert "sign" not in columns
    assert largest_pull(columns, {"charge": (mean, 0), "charge_squared": (square, 0)}) < LIMIT
    assert largest_pull(columns, {"charge": (0, 0)}) > LIMIT


def filtered(links, settings, rng, claimed=1.0):
    """A random walk that must first pass the gauge action's own test."""
    new = links + 0.35 * rng.normal(size=links.shape)
    change = schwinger.gauge_action(new, settings.beta) - schwinger.gauge_action(links, settings.beta)
    if rng.random() > np.exp(-change):
        return None, {"passed": False}
    return new, claimed * change, {"passed": True}


def test_a_filter_is_exact_only_with_its_log_ratio():
    def pull(steps, claimed):
        plugins = {"mine": lambda *arguments: filtered(*arguments, claimed)}
        columns = histories(steps, plugins, **SMALL, **EXACT, proposal={"method": "mine"})
        assert 0 < columns["accepted"].mean() < columns["proposal.passed"].mean() < 0.6
        return largest_pull(columns, {"plaquette": REFERENCE["plaquette"]})

    assert pull(10_000, 1.0) < LIMIT < pull(4000, 0.0)


@pytest.mark.parametrize("rejection", [lambda links: None, lambda links: (links, 0.0), lambda links: (-links, -np.inf)])
def test_an_early_rejection_counts_as_one_and_costs_no_determinant(rejection, monkeypatch):
    def seldom(links, settings, rng):
        return drift(links, settings, rng) if rng.random() < 0.1 else rejection(links)

    estimates, estimate = [], Exact.estimate
    chain = make_chain(
        Settings(**SHORT, **EXACT, proposal={"method": "mine"}), 0, np.random.default_rng(1), {"mine": seldom}
    )
    while not chain.warm:
        chain.warm_up()
    monkeypatch.setattr(Exact, "estimate", lambda *arguments: estimates.append(1) or estimate(*arguments))
    start, steps = chain.sampler.state.links, [chain.step() for _ in range(1000)]
    fields = [start, *(step.field for step in steps)]
    moved = [not np.array_equal(before, step.field) for before, step in zip(fields, steps, strict=False)]
    assert [step.history["accepted"] for step in steps] == moved
    assert 20 < sum(moved) < len(estimates) < 140


def dense_staggered(links, mass):
    """On 4 x 4, where building a sparse matrix would take most of the time."""
    sites, hops, matrix = np.arange(16), np.exp(1j * links.reshape(2, 16)) / 2, np.zeros((16, 16), complex)
    t, x = divmod(sites, 4)
    matrix[sites, (sites + 4) % 16] = hops[0] * np.where(t == 3, -1, 1)
    matrix[sites, 4 * t + (x + 1) % 4] = hops[1] * (-1) ** t
    return mass * np.eye(16) + matrix - matrix.conj().T


def heat_bath_ratio(old, new, settings, rng, width=1.0):
    """The change of |D⁻¹ φ|² for a pseudofermion φ = D η that is drawn on the old field."""
    before, after = (dense_staggered(links, settings.mass) for links in (old, new))
    noise = rng.normal(scale=width * 0.5**0.5, size=2 * len(before)).view(complex)
    return np.linalg.norm(np.linalg.solve(after, before @ noise)) ** 2 - np.linalg.norm(noise) ** 2, {"solves": 1}


@pytest.mark.parametrize("proposal", [{"sweeps": 1, "guide": False}, {"method": "filtered"}])
def test_a_ratio_estimator_is_exact_if_it_keeps_detailed_balance(proposal):
    physics = {"lattice": 4, "beta": 0.3, "mass": 0.4, "staggered_fields": 2}
    exact = histories(10_000, **physics, **EXACT, proposal={"method": "direct"})["plaquette"]
    expected = {"plaquette": (exact.mean(), exact.std() / 50)}

    def pull(steps, width):
        plugins = {"ratio": lambda old, new, settings, rng: heat_bath_ratio(old, new, settings, rng, width)}
        keys = {"proposal": proposal, "determinant": {"method": "ratio"}}
        columns = histories(steps, plugins | {"filtered": filtered}, **physics, **keys)
        assert "log_weight" not in columns
        assert np.array_equal(columns["determinant.solves"], columns["determinant.calls"])
        assert np.array_equal(columns["determinant.calls"], columns.get("proposal.passed", np.ones(steps)))
        return largest_pull(columns, expected)

    assert pull(4000, 1.0) < LIMIT < pull(2000, 0.2)


def test_diagnostics_are_stored_and_survive_resuming(tmp_path):
    keys = SHORT | {"proposal": {"method": "filtered"}, "determinant": {"method": "ratio"}}
    plugins = {"filtered": filtered, "ratio": heat_bath_ratio}
    whole = schwinger.run(keys | {"steps": 40}, tmp_path / "whole", jobs=1, plugins=plugins)["default"]
    for steps in (15, 40):
        parts = schwinger.run(keys | {"steps": steps}, tmp_path / "parts", jobs=1, plugins=plugins)["default"]
    for name in ("plaquette", "proposal.passed", "determinant.solves"):
        assert np.array_equal(whole.history(name), parts.history(name))
        assert np.ptp(whole.history(name)) > 0


@pytest.mark.parametrize(
    ("diagnostics", "fault"),
    [
        (lambda rng: {"a b": 1}, "needs a name"),
        (lambda rng: {"calls": 1}, "needs a name"),
        (lambda rng: {"size": np.nan}, "one finite real number"),
        (lambda rng: {f"n{rng.integers(10**9)}": 1}, "same names every time"),
    ],
)
def test_a_wrong_diagnostic_is_named(diagnostics, fault):
    plugins = {"mine": lambda links, settings, rng: (0.0, diagnostics(rng))}
    with pytest.raises(schwinger.InputError, match=fault):
        histories(1, plugins, **SMALL, **BARE, determinant={"method": "mine"})
