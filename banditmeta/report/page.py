"""One self-contained page: the finding, a table, charts to explore, the files, and what reproduces it."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from banditmeta.report.charts import Chart
from banditmeta.report.origin import without_folders
from banditmeta.report.style import method_styles
from banditmeta.report.tables import is_number

#: Files that would take the page past this stay in the folder only. So do the table's rows past this many.
MOST_BYTES, MOST_ROWS = 7_900_000, 1500
TYPES = {".csv": "text/csv", ".tex": "text/plain", ".md": "text/plain", ".pdf": "application/pdf"}


@dataclass
class Page:
    """`labels` names each method that is drawn, and `methods` are all, in the order that gives them their looks."""

    title: str
    setup: str
    findings: list[str]
    table: pd.DataFrame
    leading: list[bool]
    measures: dict[str, str]
    charts: list[Chart]
    methods: list[str]
    labels: dict[str, str]
    notes: list[str]
    recipe: list[tuple[str, str]]
    failures: list[str] = field(default_factory=list)
    #: For each setting, rows of a name and some code.
    settings: dict[str, list[tuple[str, str]]] = field(default_factory=dict)

    def render(self, files: Mapping[str, bytes]) -> bytes:
        templates = Environment(
            loader=PackageLoader("banditmeta.report", ""), autoescape=True, undefined=StrictUndefined
        )
        templates.filters["local"] = without_folders
        templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
        styles = method_styles(self.methods)
        drawn = {
            "charts": list(map(_listed, self.charts)),
            "methods": [[n, label, styles[n]] for n, label in self.labels.items()],
        }
        # Five digits are enough for a chart, and JSON has no NaN.
        data = json.loads(
            json.dumps(drawn), parse_float=lambda text: float(f"{float(text):.5g}"), parse_constant=lambda _: None
        )
        values: dict[str, Any] = {"page": self, "numbers": is_number(self.table), "data": data, "most_rows": MOST_ROWS}
        method = list(self.table.columns).index("method")
        values["pinned"] = {method: "name", values["numbers"].index(True): "value"}
        # On a narrow screen these go under the method's name.
        values["keys"] = [*range(method), *(at for at, name in enumerate(self.table) if name == "estimator")]
        values |= {"plotly": get_plotlyjs().replace("</script", r"<\/script")}
        template = templates.get_template("report.html.jinja")
        links = dict.fromkeys(files, "")
        room = MOST_BYTES - len(template.render(values, links=links).encode())
        for name in sorted(files, key=lambda name: len(files[name])):
            link = f"data:{TYPES[PurePath(name).suffix]};base64,{base64.b64encode(files[name]).decode()}"
            links[name] = link * ((room := room - len(link) - 100) > 0)
        return template.render(values, links=links).encode()


def _listed(chart: Chart) -> dict[str, Any]:
    """With lists of pairs for its mappings: JavaScript would reorder names that are numbers."""
    return vars(chart) | {"panels": [(title, list(panel.items())) for title, panel in chart.panels.items()]}
