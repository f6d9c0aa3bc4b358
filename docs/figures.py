"""Draw the manual's pictures, from the data of its examples: `python docs/figures.py`."""

import io
from pathlib import Path

import pandas as pd
from matplotlib import pyplot
from PIL import Image
from sklearn.datasets import load_digits, load_wine
from statsmodels.datasets import engel, macrodata, statecrime

import chanford as cf
import chanford.plot


def new_axes(**labels):
    return pyplot.subplots(figsize=(7, 3.8), layout="constrained", subplot_kw=labels)[1]


def correlation():
    return chanford.plot.correlation(cf.Covariance().update(load_wine(as_frame=True).data))


def components():
    pixels, digit = load_digits(return_X_y=True)
    scores = cf.Covariance().update(pixels).pca(2).transform(pixels)
    axes = new_axes(xlabel="First component", ylabel="Second component")
    for k in range(5):
        axes.scatter(*scores[digit == k].T, s=24, marker=f"${k}$", linewidths=0.4)
    return axes.figure


def diagnostics():
    states = statecrime.load_pandas().data[["murder", "poverty", "hs_grad", "urban"]]
    return chanford.plot.diagnostics(cf.ols(states, "murder"), states)


def robust():
    households, ends = engel.load_pandas().data, pd.DataFrame({"income": [350, 5000]})
    axes = new_axes(xlabel="Income", ylabel="Spending on food", ylim=(0, 2600))
    axes.scatter(households.income, households.foodexp, s=8, color="0.55")
    axes.plot(ends, cf.ols(households, "foodexp").predict(ends), label="Least squares")
    axes.plot(ends, cf.huber(households, "foodexp").predict(ends), label="Huber")
    for q, style in [(0.9, "--"), (0.1, ":")]:
        fit = cf.quantreg(households, "foodexp", q=q)
        axes.plot(ends, fit.predict(ends), style, color="0.2", label=f"Quantile {q}")
    return axes.legend().figure


def windows():
    data = macrodata.load_pandas().data
    rates, years = data[["infl", "tbilrate"]].to_numpy(), data.year + (data.quarter - 1) / 4
    axes = new_axes(xlabel="Year", ylabel="Correlation of inflation and interest rate")
    axes.plot(years, cf.rolling_corr(rates, window=40)[:, 0, 1], label="Window of 40 quarters")
    fading = cf.ewm_corr(rates, halflife=12, min_periods=40)
    axes.plot(years, fading[:, 0, 1], "--", label="Half-life of 12 quarters")
    return axes.legend().figure


if __name__ == "__main__":
    for draw in (correlation, components, diagnostics, robust, windows):
        draw().savefig(picture := io.BytesIO(), dpi=100)
        few_colours = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        few_colours.save(Path(__file__).with_name(f"{draw.__name__}.png"), optimize=True)
