"""Headers as raw cards, and their checksums.

astropy corrects or refuses cards that break the standard, of which real files have many. Here
they go back byte for byte.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import BinaryIO

import numpy as np

RECORD = 2880
_CARD, _PIECE = 80, 1 << 22
_ALL_ONES = 0xFFFFFFFF
_END = re.compile(rb"END(?![\w-])")
_PUNCTUATION = b":;<=>?@[\\]^_`"


def split(header: bytes) -> list[bytes]:
    """The cards before END."""
    cards = [header[start : start + _CARD] for start in range(0, len(header), _CARD)]
    return cards[: [bool(_END.match(card[:8].lstrip())) for card in cards].index(True)]


def is_one_header(header: bytes) -> bool:
    """astropy reads on past an END card with junk in it, as far as the next header's."""
    with suppress(ValueError):
        end = len(split(header)) * _CARD
        return end >= len(header) - RECORD and header[end : end + _CARD].strip(b" \0") == b"END"
    return False


def keyword(card: bytes) -> str:
    return card[:8].decode("latin-1").strip(" \0").upper()


def sealed(cards: Sequence[bytes], datasum: int) -> bytes:
    """A whole header, with fresh checksums. Its length does not depend on them."""
    kept = [card for card in cards if keyword(card) not in ("CHECKSUM", "DATASUM")]

    def header(checksum: bytes) -> bytes:
        sums = b"DATASUM = '%-8d'" % datasum, b"CHECKSUM= '%s'" % checksum
        text = b"".join(card.ljust(_CARD) for card in (*kept, *sums, b"END"))
        return text + b" " * (-len(text) % RECORD)

    return header(_as_text(_ALL_ONES - ones_sum([header(b"0" * 16)], datasum)))


def is_sealed(header: bytes, datasum: int) -> bool:
    return ones_sum([header], datasum) == _ALL_ONES


def sum_in_file(file: BinaryIO, start: int, length: int) -> int:
    file.seek(start)
    return ones_sum(file.read(min(_PIECE, length - done)) for done in range(0, length, _PIECE))


def ones_sum(pieces: Iterable[bytes], total: int = 0) -> int:
    """The ones' complement sum of 32-bit words. The last may be cut short."""
    for piece in pieces:
        words = np.frombuffer(piece + bytes(-len(piece) % 4), ">u4")
        total += int(words.sum(dtype=np.uint64))
    return (total - 1) % _ALL_ONES + 1 if total else 0


def _as_text(value: int) -> bytes:
    """Sixteen letters and digits that add `value` to the sum of sixteen zeros.

    See appendix J of the FITS standard. Each byte is spread over the same place in four words.
    """
    text = bytearray(16)
    for place, byte in enumerate(value.to_bytes(4)):
        shares = [ord("0") + byte // 4] * 4
        shares[0] += byte % 4
        for first in 0, 2:
            while any(share in _PUNCTUATION for share in shares[first : first + 2]):
                shares[first] += 1
                shares[first + 1] -= 1
        text[place::4] = shares
    return bytes(text[-1:] + text[:-1])  # in its card, it starts one byte before a word does
