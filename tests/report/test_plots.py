"""What the figures show: their data, their limits and their labels."""

from unittest import mock

import numpy as np
import pytest
from helpers import noisy
from matplotlib.dates import date2num
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import clsqfit
from clsqfit.report import plots
from clsqfit.result.outcome import Outcome, Outcomes
from clsqfit.spec.keys import Spec


@pytest.fixture
def drawn(tmp_path):
    """Fits, and gives the fit with the figures that saving it draws: fit, residuals and cv."""

    def draw(data, **keys):
        fit = clsqfit.fit(data, **keys)
        with mock.patch.object(plots, "rendered", return_value=b"") as rendered:
            fit.save(tmp_path)
        return fit, *(call.args[0] for call in rendered.call_args_list)

    return draw


def artist(figure, label):
    (found,) = (each for each in figure.axes[0].get_children() if each.get_label() == label)
    return found


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def axis_labels(figure):
    return figure.axes[0].get_xlabel() or figure.axes[-1].get_xlabel(), figure.axes[0].get_ylabel()


def test_a_line_with_its_rows_band_and_residuals(drawn):
    x, y = noisy(lambda x: 2 * x + 1).values()
    _, figure, residuals = drawn({"time": x, "$v$": y}, basis="poly(1)")
    line = stats.linregress(x, y)
    assert_array_equal(artist(figure, "data").get_data(), (x, y))
    along, curve = artist(figure, "fit").get_data()
    assert (along[0], along[-1]) == (0, 5)
    assert_allclose(curve, line.intercept + line.slope * along)
    across, edge = artist(figure, "95% confidence band").get_paths()[0].vertices.T
    reach = stats.t.ppf(0.975, 38) * line.stderr * np.sqrt(x.var() + (across - x.mean()) ** 2)
    assert_allclose(np.abs(edge - line.intercept - line.slope * across), reach)
    low, high = figure.axes[0].get_ylim()
    assert y.min() - 0.2 * np.ptp(y) < low < y.min() < y.max() < high < y.max() + 0.2 * np.ptp(y)
    assert_allclose(artist(residuals, "data").get_ydata(), y - line.intercept - line.slope * x)
    assert axis_labels(figure) == ("time", "$v$")
    assert not figure.axes[0].yaxis.label.get_parse_math()
    assert axis_labels(residuals) == ("time", "residual of $v$")


def test_constraints_are_drawn_where_they_hold(drawn):
    data = noisy(np.sin)
    _, figure, _ = drawn(data, basis="poly(4)", constraints=["y(8) = 0", "y <= 3 on [1, 2]"])
    assert_allclose(artist(figure, "y(8) = 0").get_xydata(), [[8, 0]])
    assert_allclose(artist(figure, "y <= 3 on [1, 2] (slack)").get_xydata(), [[1, 3], [2, 3]])
    along, loose = artist(figure, "unconstrained").get_data()
    assert_allclose(loose, np.polyval(np.polyfit(data["x"], data["y"], 4), along), atol=1e-8)
    assert figure.axes[0].get_xlim()[1] > 8
    assert np.ptp(figure.axes[0].get_ylim()) < 8  # The unconstrained curve is cut off.
    assert {"data", "fit", "y(8) = 0", "unconstrained"} < set(legend(figure))


def test_a_spike_is_ringed_and_shown_as_downweighted(drawn):
    data = noisy(lambda x: x)
    data["y"][7] += 9
    _, figure, _ = drawn(data, basis="poly(1)", robust="huber")
    spike = [data["x"][7], data["y"][7]]
    assert artist(figure, "outlier").get_xydata().tolist() == [spike]
    assert spike in artist(figure, "weight cut by half or more").get_xydata().tolist()
    assert spike not in artist(figure, "data").get_xydata().tolist()


def test_dates_are_placed_as_dates(drawn):
    days = np.datetime64("2024-02-20") + np.arange(20)
    _, figure, _ = drawn({"day": days, "y": np.sin(np.arange(20))}, basis="poly(1)")
    assert_allclose(artist(figure, "data").get_xdata(), date2num(days), rtol=1e-12)


def test_several_inputs_are_shown_as_observed_against_fitted(drawn):
    data = noisy(np.sin) | {"u": np.cos(np.arange(40))}
    fit, figure, _ = drawn(data, x="x", y="y", basis="1, x, u")
    assert_allclose(artist(figure, "data").get_data(), (fit.predict(data), data["y"]))
    assert axis_labels(figure) == ("fitted y", "y")


def test_many_rows_are_each_counted_in_their_cell(drawn):
    data = noisy(np.sin, 25_000)
    _, figure, _ = drawn(data, basis="poly(5)")
    (image,) = figure.axes[0].images
    assert_allclose(image.get_extent(), (0, 5, data["y"].min(), data["y"].max()))
    counts = image.get_array().filled(0) ** 2
    assert_allclose(counts, np.histogram2d(data["y"], data["x"], counts.shape)[0])
    assert image.origin == "lower"


def test_a_search_shows_each_error_and_stars_the_choice(drawn):
    fit, _, _, figure = drawn(noisy(np.sin), basis="poly(1..6)", cv=5)
    cv = fit.record.cv
    errors = sorted((each.parameters["degree"], each.error) for each in cv.candidates)
    assert_allclose(figure.axes[0].containers[0].lines[0].get_xydata(), errors)
    chosen = cv.chosen.parameters["degree"], cv.chosen.error
    assert_allclose(artist(figure, "chosen").get_xydata(), [chosen])
    assert axis_labels(figure) == ("degree", "cross-validation error (squared)")


def test_a_search_of_two_parameters_colours_each_cell_by_its_error(drawn):
    fit, _, _, figure = drawn(noisy(np.sin), basis="poly(2..4)", ridge=[0.1, 1], cv=5)
    errors = {tuple(each.parameters.values()): each.error for each in fit.record.cv.candidates}
    cells = [mesh.get_array().ravel() for mesh in figure.axes[0].collections]
    assert_allclose(cells, [[errors[degree, ridge] for ridge in (0.1, 1)] for degree in (2, 3, 4)])
    assert axis_labels(figure) == ("ridge", "degree")


def test_a_batch_shows_each_curve_and_each_coefficient():
    outcomes = Outcomes()
    for name, status, gain in (("a", "ok", 2.0), ("b", "failed", 3.0)):
        curve = {"extent": (0.0, 1.0), "x_label": "t"}
        coefficients = {"gain": (gain, 0.5)}
        outcomes.add(Outcome(f"in/{name}", None, "v", status, coefficients=coefficients, **curve))
    outcomes.add(Outcome("in/c", None, "v", "error", "unreadable"))
    curves, panels = (
        plots.curves_figure(outcomes, Spec(), lambda each, x: each.coefficients["gain"][0] * x),
        plots.coefficient_figure(outcomes, Spec()),
    )
    assert_array_equal(artist(curves, "b (failed)").get_xydata()[[0, -1]], [[0, 0], [1, 3]])
    assert (legend(curves), axis_labels(curves)) == (["a", "b (failed)"], ("t", "v"))
    assert curves.axes[0].get_title("left") == "2 of 3 fits"
    assert_array_equal(artist(panels, "failed").get_xydata(), [[2, 3]])
    assert_array_equal(artist(panels, "± standard error").get_segments()[0], [[1, 1.5], [1, 2.5]])
    assert [text.get_text() for text in panels.axes[0].get_xticklabels()] == ["a", "b", "c"]
