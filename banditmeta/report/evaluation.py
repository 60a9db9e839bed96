"""An off-policy evaluation as a table, a finding and a page."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from banditmeta._support.outputs import Outputs
from banditmeta.evaluation.estimates import MAIN, MEANING, Evaluation
from banditmeta.io.writing import to_csv
from banditmeta.report import numbers
from banditmeta.report.origin import recipe
from banditmeta.report.view import listing
from banditmeta.studies.identity import package_versions

MEASURES = {
    "value": MEANING,
    "verdict": f"Beside the logging policy, by the {MAIN} estimate. Its interval, in the finding above, is "
    "widened for the number of methods. An unclear lead may be chance, and an unknown value has no interval.",
    "lift": "The value less the logging policy's, with a paired 95% interval. Intervals take a task as the unit.",
    "effective rows": "(Σw)²/Σw², for the weights w = the method's chance of the logged item over its propensity.",
    "ips": "The mean of weight times reward: unbiased, and noisy.",
    "snips": "The same, divided by the mean weight: a little biased, and less noisy.",
    "direct": "What a model of the rewards expects. Its interval leaves out the error of that model.",
    MAIN: "The direct estimate, corrected by the weighted errors of the model: unbiased if the propensities are right.",
}
OTHERS = {"better": "Also better", "unclear": "Too close to call", "worse": "Worse", "unknown": "The logs cannot tell"}


class Appraisal:
    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        summary = evaluation.summary()
        self.reward = evaluation.words.get("reward", "reward")
        self.main = summary[summary["estimator"] == MAIN].sort_values("value", ascending=False, kind="stable")
        summary.loc[summary["verdict"] == "unknown", ["ci_low", "ci_high", "lift_low", "lift_high"]] = np.nan
        place = {name: at for at, name in enumerate(["logging", *self.main["method"]])}
        self.summary = summary.sort_values("method", key=lambda names: names.map(place), kind="stable")
        self.meaning = MEANING + " Every item is taken to have been on offer." * (not evaluation.has_offers)
        width = (summary["ci_high"] - summary["ci_low"]).median()
        #: Two digits of a typical interval's width are all that it supports.
        self.decimals = numbers.decimals_for(10 * width) if width > 0 else 3

    def _number(self, value: float) -> str:
        return numbers.number(value, self.decimals)

    def _span(self, low: float, high: float) -> str:
        return numbers.span(low, high, self.decimals)

    def table(self) -> pd.DataFrame:
        rows = [
            {
                "method": row["method"],
                "verdict": row["verdict"] * (row["estimator"] == MAIN),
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

    def findings(self) -> list[str]:
        """With no statistics: which method is better, by how much, and how sure that is. Then the other methods."""
        by_word = dict(list(self.main.groupby("verdict", sort=False)))
        lead = next(by_word[word] for word in ("better", "unclear", "worse", "unknown") if word in by_word).iloc[0]
        if lead["verdict"] == "unknown":
            reason = self.evaluation.verdicts[lead["method"]].reason
            first = f"These logs cannot tell whether {lead['method']} is better than what ran: {reason}."
        else:
            first = self._comparison(lead)
        others = self.main[self.main["method"] != lead["method"]].groupby("verdict", sort=False)["method"]
        rest = [f"{OTHERS[str(word)]}: {listing(list(names))}." for word, names in others]
        return [first, " ".join(rest)] if rest else [first]

    def _comparison(self, row: pd.Series) -> str:
        name, logged = row["method"], self.summary["value"].iloc[0]
        share = f"{abs(row['lift']) / logged:.0%} " if self.evaluation.range[0] >= 0 and logged > 0 else ""
        half = self.evaluation.verdicts[name].half_width
        amounts = (
            f"a mean {self.reward} of {self._number(row['value'])}, against {self._number(logged)} in the logs. "
            f"The true difference is probably from {self._span(row['lift'] - half, row['lift'] + half)}"
        )
        if row["verdict"] == "unclear":
            return f"No method is surely better than what ran. {name} would have had {amounts}, which may be chance."
        return f"{name} is {share}{row['verdict']} than what ran: it would have had {amounts}, which is beyond chance."

    def write(self, folder: Path, command: list[str] | None, seed: int) -> list[str]:
        """Returns a note for each file that could not be written."""
        from banditmeta.report import charts, figures, latex, page  # Matplotlib loads only when it is needed.
        from banditmeta.report.folder import drawn, encoded, replace_report

        table = self.table()
        names = list(self.main["method"])
        evaluation = self.evaluation
        panels: dict[str, Any] = {}
        for row in self.summary[1:].query("verdict != 'unknown'").to_dict("records"):
            title = row["estimator"] + " (rests on the model)" * (row["rests_on"] == "model")
            estimate = ([row[column]] for column in ("lift", "lift_low", "lift_high"))
            panels.setdefault(title, {})[row["method"]] = charts.Series([], *estimate)
        caption = "Bars are 95% intervals. Right is better. A method whose value the logs cannot tell is not drawn."
        label = f"Lift in {self.reward}"
        lifts = (
            [charts.Chart("lift", "Lift over the logging policy", caption, "rows", label, "", panels)] if panels else []
        )
        texts = {"evaluation.csv": to_csv(self.summary), "evaluation.tex": latex.plain_latex(table, self.meaning)}
        shown = page.Page(
            title="What each method would have earned",
            setup="; ".join(f"{name}: {size:,}" for name, size in evaluation.sizes.items()).capitalize()
            + f"; seed: {seed}. {self.meaning}",
            findings=self.findings(),
            table=table,
            leading=list(table["verdict"] == "better"),
            measures=MEASURES,
            charts=lifts,
            methods=names,
            labels={name: name for name in names},
            notes=evaluation.notes,
            recipe=recipe({"command": command}, package_versions()),
        )
        return replace_report(Outputs(folder, "evaluation"), encoded(texts) | drawn(lifts, figures.Look(names)), shown)
