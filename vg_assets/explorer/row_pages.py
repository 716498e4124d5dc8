"""The page of one row, the parts that it fetches, and its buttons."""

import numpy as np
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from vg_assets.errors import Rejection, VgAssetsError
from vg_assets.explorer import exclusions, lineage
from vg_assets.explorer.catalog import Place
from vg_assets.explorer.html import page
from vg_assets.explorer.previews import Row, latent_entry
from vg_assets.explorer.query import PAGE_ROWS, Filter, Query, select
from vg_assets.stages.table import CLIP_COLUMNS


def _find(request: Request) -> tuple[Place, int, Row]:
    place, number = Place.of(request), request.path_params["number"]
    if number >= len(place.rows.table):
        raise HTTPException(404, f"{place.version.name} has no row {number}.")
    return place, number, place.rows.row(number)


def row(request: Request) -> Response:
    """The address keeps the list's query, so that Previous and Next stay within what was found."""
    (place, number, values), query = _find(request), Query.of(request.query_params)
    found = select(place.rows, query)
    position = next(iter(np.flatnonzero(found == number).tolist()), None)
    excluded, exclude_fault = exclusions.current(place.split)
    return page(
        "row.html",
        place=place,
        number=number,
        row=values,
        query=query,
        found=found,
        position=position,
        list_link=query.link(page=(position or 0) // PAGE_ROWS + 1),
        same_id=int((place.rows.table["id"] == values["id"]).sum()),
        same_id_link=Query(filters=(Filter("id", "is", values["id"]),)).link(),
        is_excluded=values["id"] in excluded,
        exclude_fault=exclude_fault,
        features=lineage.computed_features(place, number, values),
        has_latents=latent_entry(place, values) is not None,
        descriptions={name: column.description for name, column in CLIP_COLUMNS.items()},
    )


def versions(request: Request) -> Response:
    place, _, values = _find(request)
    return page("appearances.html", place=place, appearances=lineage.appearances(place, values))


def thumbnail(request: Request) -> Response:
    place, _, values = _find(request)
    try:
        picture = request.app.state.previews.thumbnail(place, values)
    except (Rejection, VgAssetsError):
        return Response(status_code=204)
    return Response(picture, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"})


def preview(request: Request) -> Response:
    place, _, values = _find(request)
    try:
        return page("preview.html", **request.app.state.previews.preview(place, values))
    except (Rejection, VgAssetsError) as error:
        return page("views.html", views={}, notes=[f"No preview: {error}"])


def reconstruction(request: Request) -> Response:
    found = _find(request)
    try:
        views, notes = request.app.state.previews.reconstruction(*found)
    except Exception as error:  # a user's own decoder may raise anything
        cause = str(error) if isinstance(error, Rejection | VgAssetsError) else repr(error)
        views, notes = {}, [f"No reconstruction: {cause.rstrip('.')}."]
    return page("views.html", views=views, notes=notes)


def exclude(request: Request) -> Response:
    place, number, values = _find(request)
    exclusions.exclude(place.split, values["id"])
    return _back(request, place, number)


def include(request: Request) -> Response:
    place, number, values = _find(request)
    exclusions.include(place.split, values["id"])
    return _back(request, place, number)


def _back(request: Request, place: Place, number: int) -> Response:
    return RedirectResponse(f"{place.address}/rows/{number}{Query.of(request.query_params).link()}", 303)
