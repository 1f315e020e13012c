"""The guide to the test bench, block by block."""

import re
import shlex
from pathlib import Path

import yaml

import schwinger
from tests.cli.test_measure import invoke

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs/guides/test-bench.md").read_text("utf-8"), re.S)
BASELINES = ("exact", "order_statistic", "plain_hmc")


def test_each_example_ends_in_a_table_against_the_baselines(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("joblib.cpu_count", lambda: 1)  # workers would each start anew
    bench = yaml.safe_load((ROOT / "runs/bench.yaml").read_bytes())
    variants = {name: bench["variants"][name] for name in BASELINES}
    schwinger.run(bench | {"variants": variants, "steps": 1500}, "results/bench")
    assert BLOCKS[0] == ("sh", "schwinger run runs/bench.yaml\n")
    names, tables = {}, []
    for language, code in BLOCKS[1:]:
        if language == "python":
            exec(code, names)
            continue
        for line in code.splitlines():
            result = invoke(*shlex.split(line)[1:])
            assert result.exit_code == 0, result.stdout
        tables.append(result.stdout.rpartition("Cost of an independent")[2])
    for table, own in zip(tables, ("correction=1", "filter", "imported"), strict=True):
        assert all(word in table for word in ("bias", "determinants", own, *BASELINES))

    *_, filtered = schwinger.compare("results/bench", "results/filter")
    assert filtered.costs.acceptance < filtered.costs.sampling_counts["determinants"] / filtered.costs.steps < 0.8
    score = schwinger.compare("results/bench", "results/model")[-1].score
    assert score.log_z_differs is False and score.kl.reliable and score.kl.mean > 0

    (code,) = (code for _, code in BLOCKS if "def filtered" in code)
    exec(code.replace("(settings.beta + shift) *", "settings.beta *").replace("results/filter", "forgetful"), names)
    assert schwinger.compare("results/bench", "forgetful")[-1].verdict == "differs"
