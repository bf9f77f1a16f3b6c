"""NannyML's five calculators on the tables that gating.py wrote. It runs in NannyML's own environment."""

import json
import os
import sys
import warnings

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import pandas as pd

LABELS = ["carrier", "origin", "dest"]


def read(path):
    return pd.read_csv(path).sort_values("date", kind="stable").reset_index(drop=True)


def fitted(history):
    columns, daily = list(history.columns[1:]), {"timestamp_column_name": "date", "chunk_period": "D"}
    calculators = [
        nannyml.UnivariateDriftCalculator(columns, treat_as_categorical=LABELS, **daily),
        nannyml.DataReconstructionDriftCalculator(columns, **daily),
        nannyml.MissingValuesCalculator(columns, **daily),
        nannyml.UnseenValuesCalculator(LABELS, **daily),
        nannyml.SummaryStatsRowCountCalculator(**daily),
    ]
    return [calculator.fit(history.copy()) for calculator in calculators]


def alarms(calculator, day):
    try:
        table = calculator.calculate(day.copy()).filter(period="analysis").to_df()
    except Exception:
        # A refusal stops a pipeline too.
        return True
    return bool(table[[name for name in table.columns if name[-1] == "alert"]].iloc[-1].fillna(False).any())


def main(folder, histories, days):
    warnings.simplefilter("ignore")
    found = []
    for index in range(int(histories)):
        calculators = fitted(read(f"{folder}/{index}-history.csv"))
        tables = (read(f"{folder}/{index}-{day}.csv") for day in range(int(days)))
        found.append([any(alarms(calculator, table) for calculator in calculators) for table in tables])
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
