"""Fills the explorer's templates, which build on the report's."""

from typing import Any

from jinja2 import ChoiceLoader, PackageLoader
from starlette.responses import HTMLResponse

from vg_assets.explorer.catalog import ROOT, address, report_file
from vg_assets.explorer.rows import cell_text
from vg_assets.review.plots import TEMPLATES
from vg_assets.review.report import data_url
from vg_assets.store.store import size_text

_PAGES = TEMPLATES.overlay(
    loader=ChoiceLoader([PackageLoader("vg_assets.explorer"), PackageLoader("vg_assets.review")])
)


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    tools = {
        "root": ROOT,
        "address": address,
        "cell": cell_text,
        "size_text": size_text,
        "data_url": data_url,
    }
    tools["has_report"] = lambda split, version: report_file(split, version).is_file()
    text = _PAGES.get_template(template).render(tools | values)
    # A path may have bytes that are not UTF-8.
    return HTMLResponse(text.encode(errors="replace"), status, {"Cache-Control": "no-cache"})
