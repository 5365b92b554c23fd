"""The bytes of members: neighbours in one request, requests side by side, and streams from front to back."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

from pictier.pipeline.runtime.filesystem.contents import MAX_MEMBER_BYTES, Member, SourceError
from pictier.pipeline.runtime.filesystem.locations import is_url
from pictier.pipeline.runtime.filesystem.recent_bytes import recent
from pictier.pipeline.runtime.filesystem.stores import REQUESTS_AT_ONCE, read_objects
from pictier.pipeline.runtime.filesystem.streams import FETCH_BYTES, read_range, shared
from pictier.stages.extract import UnreadableImage

_LARGEST_GAP = 2**16  # bytes between two members that are fetched along, as a request would cost more

Outcome = bytes | UnreadableImage | OSError


def read_member(member: Member) -> bytes:
    if not isinstance(outcome := read_members([member])[0], bytes):
        raise outcome
    return outcome


def read_members(members: Sequence[Member]) -> list[Outcome]:
    """Each one's content, or why it alone can't be read. A fault of its whole file raises `SourceError`."""
    found: dict[Member, Outcome] = {}
    for member in members:
        if max(member.st_size, member.length // 2) > MAX_MEMBER_BYTES:
            found[member] = UnreadableImage(
                f"larger than the limit of {MAX_MEMBER_BYTES >> 20} MB in an archive or a store; shrink it, "
                "or put it on disk"
            )
        elif (kept := recent.get(member)) is not None:
            found[member] = kept
    waiting = sorted(set(members) - found.keys(), key=lambda member: member.position)
    for _, run in groupby((each for each in waiting if each.is_streamed), lambda each: each.position[:2]):
        found |= _from_stream(list(run))
    if len(objects := {member.file: member for member in waiting if member.format == "object"}) > 1:
        for file, content in read_objects(list(objects)).items():
            found[objects[file]] = content
            recent.put(objects[file], content, file.size)
    runs = list(_neighbours([member for member in waiting if member not in found]))
    is_remote = len(runs) > 1 and any(is_url(run[0].file.path) for run in runs)
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        for contents in (pool.map if is_remote else map)(_from_range, runs):
            found |= contents
    return [found[member] for member in members]


def _from_stream(members: list[Member]) -> dict[Member, Outcome]:
    file, form, coding = members[0][:3]
    if form == "tar":
        from pictier.pipeline.runtime.filesystem.tar_files import CompressedTar

        with (stream := shared(CompressedTar, file, coding)).lock:
            return {member: stream.read(member.offset, _end(member)) for member in members}
    from pictier.pipeline.runtime.filesystem.parquet_files import ImageColumn

    with (column := shared(ImageColumn, file, coding)).lock:
        return {member: column.image(member) for member in members}


def _neighbours(members: list[Member]) -> Iterator[list[Member]]:
    run: list[Member] = []
    for member in members:
        if run and (
            member.file != run[0].file
            or member.offset - _end(run[-1]) > _LARGEST_GAP
            or _end(member) - run[0].offset > FETCH_BYTES
        ):
            yield run
            run = []
        run.append(member)
    yield from [run] if run else ()


def _from_range(members: list[Member]) -> dict[Member, Outcome]:
    from pictier.pipeline.runtime.filesystem.zip_files import OpenZip

    first, found = members[0], dict[Member, Outcome]()
    try:
        stored = read_range(first.file, first.offset, _end(members[-1]))
    except FileNotFoundError as error:
        if first.format != "object":
            raise SourceError(f"{first.file.path} was deleted while it was being read. Run again.") from None
        return {first: error}
    for member in members:
        content = stored[member.offset - first.offset : _end(member) - first.offset]
        try:
            if member.format == "zip":
                content = shared(OpenZip, member.file).inflate(member, content)
        except UnreadableImage as error:
            found[member] = error
            continue
        found[member] = content
        if is_url(first.file.path):
            recent.put(member, content, len(content))
    return found


def _end(member: Member) -> int:
    return member.offset + (member.length or member.st_size)
