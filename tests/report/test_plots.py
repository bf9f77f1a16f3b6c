from itertools import pairwise

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import kerneltest


def overlapping(figure):
    figure.draw_without_rendering()
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        low, high = sorted(axis.get_view_interval())
        shown = [own for own, at in zip(axis.get_ticklabels(), axis.get_ticklocs()) if low <= at <= high]
        for one, other in pairwise(own for own in shown if own.get_text()):
            if one.get_window_extent().overlaps(other.get_window_extent()):
                yield one.get_text(), other.get_text()


def test_overlaps_are_seen():
    figure = Figure((2, 2))
    figure.subplots().set_xticks([0.4, 0.5], ["a long label", "another"])
    assert list(overlapping(figure)) == [("a long label", "another")]


def test_no_tick_labels_overlap_and_the_host_is_left_alone(result):
    before = dict(dict.items(matplotlib.rcParams))
    figure = result.plot()
    assert figure.axes and list(overlapping(figure)) == []
    assert dict(dict.items(matplotlib.rcParams)) == before


def test_the_heat_map_marks_inconclusive_pairs():
    x = np.arange(12.0) * 7 % 12
    rare = x == 0
    pairs = kerneltest.scan(pd.DataFrame({"a": x, "b": x**3, "c": rare, "d": rare}), rows="independent")
    marks = {line.get_label(): line for line in pairs.plot().axes[0].lines}
    assert marks["related"].get_marker() != marks["inconclusive"].get_marker()
    for name, verdict in (("related", "rejected"), ("inconclusive", "inconclusive")):
        assert len(marks[name].get_xdata()) == 2 * sum(own.verdict == verdict for own in pairs) > 0


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.SVG", b"<?xml")])
def test_files(cli, samples, tmp_path, name, start):
    assert cli("gof", samples / "ring.csv", "--x", "x", "--model", "gamma", "--plot", tmp_path / name).code == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_in_a_notebook_or_a_given_figure(rng):
    refuted = kerneltest.gof(rng.standard_normal(50), "gamma")
    assert refuted.plot()._repr_png_().startswith(b"\x89PNG")
    left, right = Figure().subfigures(1, 2)
    assert refuted.plot(right) is right and (len(left.axes), len(right.axes)) == (0, 1)
