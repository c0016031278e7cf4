"""The page itself. It has no script and loads nothing."""

from __future__ import annotations

import json
from typing import Any

from markupsafe import Markup

from sigengine.report.cohorts import agreement_section, between_section, cohort_section
from sigengine.report.comparisons import comparison_section, enrichment_section
from sigengine.report.headline import agreement_sentence, comparison_sentence
from sigengine.report.markup import Tables, join, section, tag
from sigengine.report.models import model_section, summary_card

_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{name}: sigengine report</title><style>{style}</style></head>
<body><main><h1>{name}</h1><p class="about">{about}</p>{body}</main></body></html>
""")
_STYLE = Markup("""
body { font: 15px/1.45 system-ui, sans-serif; color: #202124; background: #fff; margin: 0 }
main { max-width: 1120px; margin: auto; padding: 16px 24px 60px; overflow-wrap: anywhere }
h1 { margin-bottom: 0 } h2 { border-bottom: 2px solid #e6e8eb; margin-top: 40px } h3 { margin: 22px 0 4px }
h4 { margin: 0 0 4px; font-size: 13px } .about, figcaption { color: #5f6368; font-size: 13px; margin: 2px 0 8px }
.card { border: 1px solid #dadce0; border-radius: 8px; padding: 0 16px 16px; margin: 12px 0 }
.tiles, .figures { display: flex; flex-wrap: wrap; gap: 14px 22px; margin-top: 10px }
.tile { flex: 1 1 200px; max-width: 340px; border-left: 5px solid #0072b2; padding-left: 10px; font-size: 13px }
.tile .label { font-weight: 600 } .tile .value { font-size: 38px; font-weight: 700; line-height: 1.15 }
.tile.external { border-color: #009e73 } .tile.apparent { border-color: #dadce0; color: #5f6368 }
.tile.apparent .value { font-size: 22px; font-weight: 400 }
.verdict { font-size: 14px; border-radius: 12px; padding: 3px 12px; background: #e6e8eb; margin-left: 6px }
.verdict.good { background: #d7f0e3 } .verdict.bad { background: #b3261e; color: #fff }
.warning { background: #fdecea; border-left: 5px solid #b3261e; padding: 10px 14px; font-weight: 600; font-size: 17px }
.scroll { overflow-x: auto; margin: 10px 0 } table { border-collapse: collapse; font-size: 13px; overflow-wrap: normal }
th, td { padding: 3px 10px; border-bottom: 1px solid #e6e8eb; text-align: left; vertical-align: top }
.number { text-align: right; font-variant-numeric: tabular-nums } td.number { white-space: nowrap }
figure { margin: 0; max-width: 100%; break-inside: avoid } svg { max-width: 100%; height: auto; fill: #3c4043 }
.dashed { stroke-dasharray: 5 4 } .dots { stroke-linecap: round; opacity: .75 } .wash { fill-opacity: .2 }
.crisp { shape-rendering: crispEdges } .legend span { display: inline-block; margin-right: 12px; color: #202124 }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 4px } pre { white-space: pre-wrap }
""")


def render(manifest: dict[str, Any], tables: Tables) -> str:
    facts = manifest["facts"]
    lines = [(it["title"], comparison_sentence(it)) for it in facts["comparisons"]]
    lines += [(name, agreement_sentence(it)) for name, it in facts["agreement"].items()]
    notes = [tag("li", note) for note in manifest["notes"]]
    record = {key: manifest[key] for key in ("study", "inputs", "cohorts", "libraries")}
    body = [
        section(
            "Summary",
            *(summary_card(tables, name, it) for name, it in facts["models"].items()),
            *(tag("p", tag("b", f"{title}: "), sentence) for title, sentence in lines),
            tag("ul", *notes) if notes else None,
        ),
        cohort_section(tables),
        *(comparison_section(tables, it) for it in facts["comparisons"]),
        *(model_section(tables, name, it) for name, it in facts["models"].items()),
        between_section(tables),
        *(agreement_section(tables, name, it) for name, it in facts["agreement"].items()),
        enrichment_section(tables),
        section(
            "Provenance",
            tag(
                "details",
                tag("summary", "The resolved study, input digests and library versions"),
                tag("pre", json.dumps(record, indent=1)),
            ),
        ),
    ]
    about = f"Made by sigengine {manifest['libraries']['sigengine']} on {manifest['created']}."
    return str(_PAGE.format(name=manifest["name"], style=_STYLE, about=about, body=join(body)))
