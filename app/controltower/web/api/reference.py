"""The API as a document for programs, and as a page for people that needs no script."""

import asyncio
import json
import shlex
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from controltower.web.api.openapi import REFUSALS, Json, document
from controltower.web.dependencies import Caller, public_address, site_of
from controltower.web.pages.rendering import render

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    spec: Json
    body: Json | None
    curl: str


def example_of(schema: Json, schemas: Json) -> Any:
    """The schema's own example, or else its required parts with a plain value for each."""
    if "$ref" in schema:
        return example_of(schemas[schema["$ref"].rpartition("/")[2]], schemas)
    if given := schema.get("examples") or schema.get("enum"):
        return given[0]
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return example_of(choices[0], schemas)
    plain = {"string": "…", "integer": 1, "number": 1, "boolean": True}
    match schema.get("type"):
        case "object":
            return {
                name: example_of(schema["properties"][name], schemas) for name in schema.get("required", [])
            }
        case "array":
            return [example_of(schema.get("items", {}), schemas)]
        case kind:
            return schema.get("const", plain.get(str(kind)))


def _operation(root: str, path: str, method: str, spec: Json, schemas: Json) -> Operation:
    body = spec.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
    verb = "" if method == "get" else f"-X {method.upper()} "
    address = root + path.replace("{", "$").replace("}", "")
    lines = [f'curl {verb}"{address}"', '-H "Authorization: Bearer $CONTROLTOWER_TOKEN"']
    if body:
        example = json.dumps(example_of(body, schemas), ensure_ascii=False)
        lines += ["-H 'Content-Type: application/json'", f"-d {shlex.quote(example)}"]
    return Operation(method.upper(), path, spec, body, " \\\n  ".join(lines))


def _page(request: Request) -> Response:
    described = document(request.app)
    schemas = described["components"]["schemas"]
    groups: dict[str, list[Operation]] = {}
    for path, methods in described["paths"].items():
        for method, spec in methods.items():
            groups.setdefault(spec["tags"][0], []).append(
                _operation(public_address(request, ""), path, method, spec, schemas)
            )
    return render(
        request,
        "api/reference.html",
        info=described["info"],
        groups=groups,
        schemas=schemas,
        refusals=REFUSALS,
    )


@router.get("/openapi.json")
async def openapi(request: Request, _caller: Caller) -> Response:
    servers = {"servers": [{"url": site_of(request).prefix or "/"}]}
    return await asyncio.to_thread(lambda: JSONResponse(document(request.app) | servers))


@router.get("/docs")
async def reference(request: Request, _caller: Caller) -> Response:
    return await asyncio.to_thread(_page, request)
