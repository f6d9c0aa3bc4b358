"""A tour of least squares on scikit-learn's diabetes data. Draws diabetes.png."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

import chanford as cf
import chanford.plot


def show(heading, *results):
    print(f"\n{heading}\n{'=' * len(heading)}", *results, sep="\n")


def main():
    data = load_diabetes(as_frame=True, scaled=False).frame  # ten predictors, and the column "target"

    fit = cf.ols(data, "target")
    show("The fit", fit.summary())

    sandwich = fit.with_cov(data, cov_type="HC3")
    errors = pd.DataFrame({"classical": fit.bse, "HC3": sandwich.bse})
    show("Standard errors, with and without equal variances", errors.round(3))

    penalties = [0, 1, 10, 100, 1000]
    folds = cf.cross_validate(data, "target", folds=5, ridge=penalties)
    scores = pd.Series(np.mean(folds.rsquared, axis=0), pd.Index(penalties, name="ridge"))
    show("R^2 on rows that the fit has not seen", scores.round(4).to_string(), f"The best is {folds.best:g}.")

    influence = fit.influence(data)
    worst = influence.top(5)[["leverage", "studentized", "cooks_distance"]]
    show(
        "The most influential rows", worst.round(3), f"The mean leverage is {influence.leverage.mean():.3f}."
    )

    # s1 is total cholesterol, and s2 and s3 are its parts. One state fits any subset, without the data.
    fewer = cf.Regression().update(data, "target").fit(columns=fit.coef.index.drop("s1"))
    inflation = pd.DataFrame({"all columns": fit.vif, "without s1": fewer.vif}, index=fit.coef.index)
    show("Collinearity: variance inflation", inflation.round(1), f"R^2 without s1 is {fewer.rsquared:.3f}.")

    spoiled = data.copy()
    spoiled.loc[data["bmi"].idxmax(), "target"] *= 100  # a lost decimal point
    losses = {"squares": cf.ols, "Huber": cf.huber, "absolute": cf.quantreg}
    slopes = pd.DataFrame(
        {
            name: [method(rows, "target").coef["bmi"] for rows in (data, spoiled)]
            for name, method in losses.items()
        },
        index=["clean", "one outlier"],
    )
    show("The slope on bmi under three losses", slopes.round(2))

    chanford.plot.diagnostics(fit, data).savefig("diabetes.png")
    print("\nWrote diabetes.png")
    return fit, scores, slopes


if __name__ == "__main__":
    main()
