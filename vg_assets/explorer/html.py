"""Fills the explorer's templates, which build on the report's."""

import math
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader
from starlette.responses import HTMLResponse

from vg_assets.explorer.catalog import ROOT, address, report_file
from vg_assets.review.plots import TEMPLATES
from vg_assets.review.report import data_url
from vg_assets.store.store import size_text

_PAGES = TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("vg_assets.explorer"), PackageLoader("vg_assets.review")])
)


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    return f"{value:.2f}".rstrip("0").removesuffix(".") if abs(value) >= 100 else f"{value:.4g}"


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    tools = {"root": ROOT, "address": address, "cell": _cell, "size_text": size_text, "data_url": data_url}
    tools["has_report"] = lambda split, version: report_file(split, version).is_file()
    text = _PAGES.get_template(template).render(tools | values)
    # A path may have bytes that are not UTF-8.
    return HTMLResponse(text.encode(errors="replace"), status, {"Cache-Control": "no-cache"})
