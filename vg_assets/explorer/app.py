"""The explorer's addresses."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from vg_assets.errors import VgAssetsError
from vg_assets.explorer import row_pages, version_pages
from vg_assets.explorer.catalog import ROOT
from vg_assets.explorer.guard import Guard
from vg_assets.explorer.html import page
from vg_assets.explorer.previews import Previews
from vg_assets.extract.child import warm_up

SPLIT = ROOT + "/{dataset}/{split}"
VERSION = SPLIT + "/{version}"
ROW = VERSION + "/rows/{number:int}"


def _script(request: Request) -> Response:
    """Every page asks for this, so it is when the decoders start to load: before a preview is wanted."""
    warm_up()
    text = files("vg_assets.explorer").joinpath("explorer.js").read_bytes()
    return Response(text, media_type="text/javascript")


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return page("problem.html", error.status_code, problem=error.detail)
    return page("problem.html", 409, problem=str(error))


def explorer_app(config_file: Path, host_names: Iterable[str] = ()) -> Starlette:
    """`host_names` are those that it answers to, besides localhost, the machine's own and IP addresses."""
    routes = [
        Route(ROOT, version_pages.start),
        Route(f"{ROOT}/explorer.js", _script),
        Route(SPLIT, version_pages.history),
        Route(VERSION, version_pages.rows),
        Route(f"{VERSION}/report", version_pages.report),
        Route(ROW, row_pages.row),
        Route(f"{ROW}/versions", row_pages.versions),
        Route(f"{ROW}/thumbnail", row_pages.thumbnail),
        Route(f"{ROW}/preview", row_pages.preview),
        Route(f"{ROW}/reconstruction", row_pages.reconstruction, methods=["POST"]),
        Route(f"{ROW}/exclude", row_pages.exclude, methods=["POST"]),
        Route(f"{ROW}/include", row_pages.include, methods=["POST"]),
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(Guard, host_names=host_names)],
        exception_handlers=dict.fromkeys((HTTPException, VgAssetsError, OSError), _problem),
    )
    app.state.config_file, app.state.previews = config_file, Previews()
    return app
