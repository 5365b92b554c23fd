"""Serves a folder on loopback as the S3 bucket `sets`, and adds 30 ms to every request.

It answers only what a reader asks. moto would do, but it needs more of the processor than the build does.
Run it as `python -m benchmarks.slow_bucket FOLDER PORT`. /reads gives the count of requests for bytes.
"""

import asyncio
import sys
from pathlib import Path
from xml.sax.saxutils import escape

from aiohttp import web

DELAY = 0.03
_PAGE = 1000  # keys in a listing, as in S3


def make_app(root: Path) -> web.Application:
    files = (path for path in root.glob("*/**/*") if path.is_file())
    sizes = dict(sorted((path.relative_to(root).as_posix(), path.stat().st_size) for path in files))
    reads = 0

    async def count(_: web.Request) -> web.Response:
        return web.Response(text=str(reads))

    async def listing(request: web.Request) -> web.Response:
        await asyncio.sleep(DELAY)
        query = request.query
        start, most = int(query.get("continuation-token", 0)), int(query.get("max-keys", _PAGE))
        keys = [key for key in sizes if key.startswith(query.get("prefix", ""))]
        page = "".join(
            f'<Contents><Key>{escape(key)}</Key><Size>{sizes[key]}</Size><ETag>"{sizes[key]}"</ETag></Contents>'
            for key in keys[start : start + most]
        )
        if start + most < len(keys):
            page += "<IsTruncated>true</IsTruncated>"
            page += f"<NextContinuationToken>{start + most}</NextContinuationToken>"
        count = len(keys[start : start + most])
        return web.Response(text=f"<ListBucketResult><KeyCount>{count}</KeyCount>{page}</ListBucketResult>")

    async def content(request: web.Request) -> web.Response:
        nonlocal reads
        await asyncio.sleep(DELAY)
        if (size := sizes.get(key := request.match_info["key"])) is None:
            return web.Response(status=404)
        if request.method == "HEAD":
            return web.Response(headers={"Content-Length": str(size), "ETag": f'"{size}"'})
        reads += 1
        start, end, _ = request.http_range.indices(size)
        with (root / key).open("rb") as file:
            file.seek(start)
            return web.Response(status=206, body=file.read(end - start))

    app = web.Application()
    app.add_routes([web.get("/reads", count), web.get("/sets", listing), web.get("/sets/{key:.+}", content)])
    return app


if __name__ == "__main__":
    web.run_app(make_app(Path(sys.argv[1])), host="127.0.0.1", port=int(sys.argv[2]), print=None)
