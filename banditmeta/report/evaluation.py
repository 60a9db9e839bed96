"""An off-policy evaluation as a table, a finding and a page."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditmeta.datasets.writing import to_csv
from banditmeta.evaluation.estimates import MEANING, Evaluation
from banditmeta.report.origin import command_of
from banditmeta.report.view import listing
from banditmeta.study.identity import package_versions

#: The estimator that ranks the methods: unbiased, and with less error than `ips`.
MAIN = "doubly-robust"
MEASURES = {
    "value": MEANING,
    "lift": "The value less the logging policy's, with a paired 95% interval. Intervals take a task as the unit.",
    "effective rows": "(Σw)²/Σw², for the weights w = the method's chance of the logged item over its propensity.",
    "ips": "The mean of weight times reward: unbiased, and noisy.",
    "snips": "The same, divided by the mean weight: a little biased, and less noisy.",
    "direct": "What a model of the rewards expects. Its interval leaves out the error of that model.",
    MAIN: "The direct estimate, corrected by the weighted errors of the model: unbiased if the propensities are right.",
}


class Appraisal:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        summary = evaluation.summary()
        self.reward = evaluation.words.get("reward", "reward")
        self.main = summary[summary["estimator"] == MAIN].sort_values("value", ascending=False, kind="stable")
        place = {name: at for at, name in enumerate(["logging", *self.main["method"]])}
        self.summary = summary.sort_values("method", key=lambda names: names.map(place), kind="stable")
        width = np.nanmedian(summary["ci_high"] - summary["ci_low"])
        self.decimals = int(np.clip(2 - np.floor(np.log10(width)), 0, 12)) if width > 0 else 3

    def _number(self, value: float) -> str:
        return "" if np.isnan(value) else f"{value:.{self.decimals}f}"

    def _span(self, low: float, high: float) -> str:
        return "" if np.isnan(low) else f"{self._number(low)} to {self._number(high)}"

    def table(self) -> pd.DataFrame:
        rows = [
            {
                "method": row["method"],
                "estimator": row["estimator"],
                "value": self._number(row["value"]),
                "95% interval": self._span(row["ci_low"], row["ci_high"]),
                "lift": self._number(row["lift"]) * (row["method"] != "logging"),
                "lift's interval": self._span(row["lift_low"], row["lift_high"]) * (row["method"] != "logging"),
                "effective rows": f"{row['effective_rows']:,.0f}",
                "rests on": row["rests_on"],
            }
            for row in self.summary.to_dict("records")
        ]
        return pd.DataFrame(rows)

    def finding(self) -> str:
        best = self.main.iloc[0]
        ahead = list(self.main["method"][self.main["lift_low"] > 0])
        verdict = (
            f"Clearly above the logging policy: {listing(ahead)}."
            if ahead
            else "No method is clearly above the logging policy."
        )
        return (
            f"{best['method']} has the highest {MAIN} estimate of the mean {self.reward}, "
            f"{self._number(best['value'])}, against {self._number(self.summary['value'].iloc[0])} in the logs: "
            f"a lift of {self._number(best['lift'])} (95% interval {self._span(best['lift_low'], best['lift_high'])}). "
            + verdict
        )

    def write(self, folder: Path, command: list[str] | None) -> list[str]:
        """Returns a note for each file that could not be written."""
        from banditmeta.report import charts, page, tables  # Matplotlib loads only when it is needed.
        from banditmeta.report.folder import drawn, write_with_page

        table = self.table()
        names = list(self.main["method"])
        evaluation = self.evaluation
        panels: dict[str, Any] = {}
        for row in self.summary[1:].to_dict("records"):
            title = row["estimator"] + " (rests on the model)" * (row["rests_on"] == "model")
            panels.setdefault(title, {})[row["method"]] = charts.Series(
                [], [row["lift"]], [row["lift_low"]], [row["lift_high"]]
            )
        caption = "Bars are 95% intervals. Right is better."
        label = f"Lift in {self.reward}"
        chart = charts.Chart("lift", "Lift over the logging policy", caption, "rows", label, "", panels)
        texts = {"evaluation.csv": to_csv(self.summary), "evaluation.tex": tables.plain_latex(table)}
        versions = ", ".join(f"{name} {version}" for name, version in package_versions().items())
        shown = page.Page(
            title="What each method would have earned",
            setup="; ".join(f"{name}: {size:,}" for name, size in evaluation.sizes.items()).capitalize()
            + f". {MEANING}",
            findings=[self.finding()],
            table=table,
            leading=list((table["estimator"] == MAIN) & (table["method"] == names[0])),
            measures=MEASURES,
            charts=[chart],
            methods=names,
            labels={name: name for name in names},
            notes=evaluation.notes,
            recipe=[
                (title, text) for title, text in (("Command", command_of(command)), ("Versions", versions)) if text
            ],
        )
        return write_with_page(
            folder, {name: text.encode() for name, text in texts.items()} | drawn([chart], names, {}), shown
        )
