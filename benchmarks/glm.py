"""`glm` on each real federation, against statsmodels on the pooled rows. Run `python benchmarks/glm.py`.

Each set is fitted as it is, and with its gaps filled beforehand. A variable that `glm` refuses by name, for separation
or collinearity, is removed, as a user would.
"""

import re
import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
from federations import LOADERS, load
from sklearn.metrics import r2_score, roc_auc_score

import wardround


def fit(study, tables):
    removed = []
    while True:
        try:
            return wardround.run(study, tables), removed
        except wardround.InputError as error:
            if not re.search("separation|collinear", str(error)):
                raise
            removed.append(re.findall("`(.*?)`", str(error))[-1])
            del study["variables"][removed[-1]]


def pooled_columns(result, inputs):
    """The same terms, from the published coefficients and the model's values for gaps and rare levels."""
    design, columns = result.model.predictor.fitted.design, {"intercept": np.ones(len(inputs))}
    for term in result.results["coefficients"][1:]:
        values, j = inputs[term["variable"]], result.model.inputs.index(term["variable"])
        if term["term"] == "missing":
            column = values.isna()
        elif term["level"]:
            codes = np.take(
                design.stand_ins[j], np.where(values.isna(), int(design.fill[j]), values.cat.codes)
            )
            column = values.cat.categories[codes] == term["level"]
        else:
            column = values.fillna(design.fill[j])
        columns[f"{term['variable']} {term['level']}"] = np.asarray(column, float)
    return pd.DataFrame(columns)


def cross_validated(result, x, federation):
    y, predicted = federation.outcome, pd.Series(0.0, federation.outcome.index)
    for sites in result.results["validation"]["folds"]:
        test = federation.site.astype(str).isin(sites).to_numpy()
        family = sm.families.Binomial() if federation.task == "binary" else sm.families.Gaussian()
        predicted[test] = sm.GLM(y[~test].to_numpy(), x[~test], family).fit().predict(x[test]).to_numpy()
    return (roc_auc_score if federation.task == "binary" else r2_score)(y, predicted)


def compare(name, filled):
    federation = load.__wrapped__(name)
    if filled:
        federation.inputs = federation.inputs.fillna(federation.inputs.mode().iloc[0])
    study = federation.study() | {"model": {"kind": "glm", "standard_errors": "model"}, "validation": {}}
    study["harmonization"] = {"trust_scale": list(study["variables"])}
    result, removed = fit(study, federation.tables(np.ones(len(federation.outcome), bool)))
    x, y = pooled_columns(result, federation.inputs), federation.outcome.to_numpy()
    theirs = (sm.GLM(y, x, sm.families.Binomial()) if federation.task == "binary" else sm.OLS(y, x)).fit()
    ours, errors = result.coefficients, theirs.bse.to_numpy()
    asked = (ours.term != "missing").to_numpy() & (errors < 100 * np.maximum(ours.se, 1))
    small = np.minimum((x != x.mode().iloc[0]).sum(), len(x)).to_numpy() < 50
    small[0] = False
    off = np.abs(ours.se / errors - 1)
    return {
        "set": f"{name}{', filled' * filled}",
        "terms": len(ours),
        "removed": len(removed),
        "rounds": result.results["rounds"],
        "estimate, in SE": (np.abs(ours.estimate - theirs.params.to_numpy()) / errors)[asked].max(),
        "SE": off[asked & ~small].max(),
        "SE, under 50 patients": off[asked & small].max(),
        "validated": result.metrics.value.get("auc", result.metrics.value.get("r2")),
        "the same, pooled": cross_validated(result, x, federation),
    }


if __name__ == "__main__":
    names = sys.argv[1:] or [name for name in LOADERS if name != "stroke by hospital"]
    rows = [compare(name, filled) for name in names for filled in (True, False)]
    print(pd.DataFrame(rows).round(4).to_string(index=False))
