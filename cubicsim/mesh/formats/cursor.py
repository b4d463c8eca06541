"""Reading numbers from text or binary data. No claimed count is trusted beyond the bytes that are left."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import DTypeLike

from cubicsim.base.decoding import decoded
from cubicsim.base.errors import SceneError

_WINDOW = 1 << 20  # bytes of text split at a time, which bounds the Python objects alive
_SPACE = re.compile(rb"\s|\Z")
_NOT_SPACE = re.compile(rb"\S|\Z")
_WHOLE_RANGE = 2**53  # whole numbers pass through float64, which is exact below this


def plain_text(data: bytes, binary: bytes | None = None) -> bytes:
    """Text in UTF-8, without lone carriage returns or a final Ctrl-Z.

    `binary` is the pattern by which this format declares binary data, which is left as it is.
    """
    if binary and re.search(binary, data):
        return data.removeprefix(codecs.BOM_UTF8)
    data = decoded(data).encode()
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    return data[:-1] if data.endswith(b"\n\x1a") else data


def without_comments(text: bytes) -> bytes:
    return re.sub(rb"#[^\n]*", b"", text)


def quoted(word: bytes) -> str:
    return repr(word[:40].decode(errors="replace")) + ("..." if len(word) > 40 else "")


def not_a_number(word: bytes, whole: bool = False) -> str:
    hint = "; write decimals with a point, and put spaces between numbers" if b"," in word else ""
    return f"{quoted(word)} is not a {'whole ' if whole else ''}number{hint}"


def whole_numbers(values: np.ndarray, what: str) -> np.ndarray:
    sound = (np.abs(values) < _WHOLE_RANGE) & (values == np.floor(values))
    if not sound.all():
        raise SceneError(f"{what} must be whole numbers, not {values[~sound].flat[0]}")
    return values.astype(np.int64)


def spans(starts: np.ndarray, counts: np.ndarray, stride: int = 1) -> np.ndarray:
    """`counts[i]` positions from each `starts[i]`, one run after another."""
    return np.repeat(starts - stride * (np.cumsum(counts) - counts), counts) + stride * np.arange(
        counts.sum()
    )


@dataclass(frozen=True)
class Table:
    """Lines of numbers, which may differ in length."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    fail: Callable[[int, str], SceneError]  # the error for a row, with its line number

    def require(self, lengths: np.ndarray | int) -> None:
        wanted = np.broadcast_to(lengths, self.lengths.shape)
        short = np.flatnonzero((self.lengths < wanted) | (wanted < 0))
        if len(short):
            row = int(short[0])
            raise self.fail(row, f"expected {wanted[row]} numbers, but found {self.lengths[row]}")

    def columns(self, first: int, count: int) -> np.ndarray:
        self.require(first + count)
        return self.values[self.starts[:, None] + np.arange(first, first + count)]


class Cursor:
    """A place in a file. `order` is None while it holds text, and "<" or ">" while it is binary."""

    def __init__(self, data: bytes, order: str | None = None) -> None:
        self.data = data
        self.order = order
        self.position = 0

    @property
    def left(self) -> int:
        return len(self.data) - self.position

    def fail(self, message: str, position: int | None = None) -> SceneError:
        position = self.position if position is None else position
        line = self.data.count(b"\n", 0, position) + 1
        return SceneError(f"byte {position}: {message}" if self.order else f"line {line}: {message}")

    def cut_short(self, what: str) -> SceneError:
        return SceneError(
            f"the file ends before the last of its {what}: it is cut short, or a count is wrong"
        )

    def find(self, pattern: re.Pattern[bytes]) -> re.Match[bytes] | None:
        """Move past the next match."""
        match = pattern.search(self.data, self.position)
        if match:
            self.position = match.end()
        return match

    def skip_space(self) -> None:
        self.position = self._next(_NOT_SPACE, self.position)

    def rest_of_line(self) -> bytes:
        end = self.data.find(b"\n", self.position) + 1 or len(self.data)
        line, self.position = self.data[self.position : end], end
        return line

    def words(self) -> list[bytes]:
        """Those of the next line that has any; none at the end of the file."""
        self.skip_space()
        return self.rest_of_line().split()

    def count_from(self, word: bytes) -> int:
        """A count on the line just read."""
        if not word.isdigit() or len(word) > 30:
            raise self.fail(f"{quoted(word)} is not a count", self.position - 1)
        return int(word)

    def count(self, dtype: DTypeLike = "i4") -> int:
        count = int(self.integers(1, dtype, "counts")[0])
        if count < 0:
            raise self.fail(f"{count} is not a count")
        return count

    def integers(self, count: int, dtype: DTypeLike, what: str) -> np.ndarray:
        return whole_numbers(self.numbers(count, dtype, what), what)

    def numbers(self, count: int, dtype: DTypeLike, what: str) -> np.ndarray:
        """The next numbers: of `dtype` in binary data, and float64 from text however it is wrapped."""
        if self.order:
            return self.records(count, np.dtype(dtype).newbyteorder(">" if self.order == ">" else "<"), what)
        if 2 * count - 1 > self.left:
            raise self.cut_short(what)
        parts = [np.zeros(0)]
        while count:
            if not self.left:
                raise self.cut_short(what)
            start = self.position
            end = self._next(_SPACE, start + min(_WINDOW, 32 * count))
            words = self.data[start:end].split(None, count)
            self.position = end - (len(words.pop()) if len(words) > count else 0)
            parts.append(self.floats(words, start))
            count -= len(words)
        return np.concatenate(parts)

    def records(self, count: int, dtype: np.dtype, what: str) -> np.ndarray:
        if count * dtype.itemsize > self.left:
            raise self.cut_short(what)
        records = np.frombuffer(self.data, dtype, count, self.position)
        self.position += records.nbytes
        return records

    def table(self, count: int, what: str) -> Table:
        """The next lines of text that are not blank."""
        if 2 * count - 1 > self.left:
            raise self.cut_short(what)
        first = self.position
        values, lengths = [np.zeros(0)], [np.zeros(0, dtype=np.int64)]
        while count:
            if not self.left:
                raise self.cut_short(what)
            start = self.position
            end = self.data.find(b"\n", start + min(_WINDOW, 64 * count)) + 1 or len(self.data)
            lines = self.data[start:end].split(b"\n", count)
            self.position = end - (len(lines.pop()) if len(lines) > count else 0)
            rows = list(filter(None, map(bytes.split, lines)))
            values.append(self.floats(list(chain.from_iterable(rows)), start))
            lengths.append(np.fromiter(map(len, rows), np.int64, len(rows)))
            count -= len(rows)
            if count:
                self.skip_space()

        def fail(row: int, message: str) -> SceneError:
            place = Cursor(self.data)
            place.position = first
            for _ in range(row + 1):
                place.words()
            return place.fail(f"{what}: {message}", place.position - 1)

        joined = np.concatenate(lengths)
        return Table(np.concatenate(values), np.cumsum(joined) - joined, joined, fail)

    def _next(self, pattern: re.Pattern[bytes], position: int) -> int:
        match = pattern.search(self.data, position)
        return match.start() if match else len(self.data)

    def floats(self, words: list[bytes], start: int) -> np.ndarray:
        try:
            return np.fromiter(map(float, words), np.float64, len(words))
        except ValueError:
            pass
        values = []
        for word in words:
            start = self.data.find(word, start) + len(word)
            try:
                values.append(float(word.lower().replace(b"d", b"e")))  # Fortran writes 1.0D+00.
            except ValueError:
                raise self.fail(not_a_number(word), start) from None
        return np.array(values)
