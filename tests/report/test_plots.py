import pytest

import schwinger
from schwinger.report import pictures, scans
from schwinger.results.measured import measure_all
from tests.results.toy import toy_run


def measured(folder):
    ensembles = schwinger.load(folder)
    return ensembles, measure_all(ensembles.values(), ["plaquette"])


def test_an_ensemble_that_ignores_the_key_is_a_band(tmp_path):
    exact = toy_run(tmp_path, steps=20).estimate("plaquette")
    for samples in (10, 20):
        toy_run(tmp_path, f"n{samples}", steps=20, determinant={"samples": samples})
    ensembles, results = measured(tmp_path)
    (axes,) = pictures.scan_figure(results, scans.scan_key("samples", ensembles.values())).axes
    (band,) = axes.patches
    assert (band.get_y(), band.get_height()) == pytest.approx((exact.mean - exact.error, 2 * exact.error))
    (points,) = axes.containers
    assert points[0].get_xydata().tolist() == [[n, ensembles[f"n{n}"].estimate("plaquette").mean] for n in (10, 20)]


def test_a_scan_across_variants_is_drawn_against_the_scanned_key(tmp_path):
    for size in (4, 6):
        for mass in (0.1, 0.2, 0.3):
            toy_run(tmp_path, f"{size}_{mass}", lattice=size, beta=size, mass=mass, steps=5)
    assert scans.scanned_physics(measured(tmp_path)[1]) == ["mass"]


def test_a_scan_of_lattices_in_one_box_is_one_curve(tmp_path):
    for size in (4, 6, 8):
        toy_run(tmp_path, str(size), lattice=size, box=4, mass_over_g=0.1, steps=5)
    assert scans.scanned_physics(measured(tmp_path)[1]) == ["lattice"]
