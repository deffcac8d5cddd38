"""Joins the pieces of an archive's parts, for a zip or a tar.gz."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing

from msgspec.structs import replace

from forge.archives.fast.pieces import Piece, RawPiece, cut
from forge.archives.whole.files import PartFiles
from forge.base.content import Content

PiecesOf = Callable[[PartFiles], Generator[Piece]]  # of one commit alone
Deflate = Callable[[Iterable[RawPiece]], Iterator[Piece]]


def joined_pieces(files: PartFiles, pieces_of: PiecesOf, deflate: Deflate) -> Generator[Piece]:
    with closing(pieces_of(files)) as own:
        for piece in own:
            if content := files.lfs_content(piece.name):
                with content:
                    yield from deflate(_in_place_of(piece, content))
            else:
                yield piece
            if inner := files.submodule(piece.name):
                with closing(joined_pieces(inner, pieces_of, deflate)) as inside:
                    yield from (replace(each, name=piece.name + each.name) for each in inside)


def _in_place_of(pointer: Piece, content: Content) -> Iterable[RawPiece]:
    file = Piece(pointer.name, pointer.kind, pointer.mode, content.size)
    return cut(file, content.pieces() if content.size else [b""])
