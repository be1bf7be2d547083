"""The pages for people: the playground at / and the API reference at /docs.

They load nothing from another host. Swagger UI comes from the fastapi-offline package.
"""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, Response

from ...ops.errors import unknown
from ..errors import NotFound

router = APIRouter(include_in_schema=False)

_MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    file.name: file
    for package in (__name__, "fastapi_offline")
    for file in (files(package) / "static").iterdir()
    if PurePath(file.name).suffix in _MEDIA_TYPES
}
_HEADERS = {
    # Even text that got into a page as markup could run no script and reach no other host.
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
}


@router.api_route("/", methods=["GET", "HEAD"])
def playground() -> Response:
    return static_file("index.html")


@router.get("/docs")
def docs() -> Response:
    return static_file("docs.html")


@router.get("/static/{name}")
def static_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFound(unknown("file", name, _FILES))
    media_type = _MEDIA_TYPES[PurePath(name).suffix]
    return Response(_FILES[name].read_bytes(), media_type=media_type, headers=_HEADERS)
