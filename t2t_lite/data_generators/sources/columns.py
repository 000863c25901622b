"""Which two columns of a table hold the inputs and the targets."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence

from t2t_lite.errors import UserError
from t2t_lite.store.atomic import StrPath

__all__: list[str] = []

LABEL_NAMES = ("label", "class", "category")
_ANSWER_NAMES = ("tgt", "trg", "output", "completion", "response", "answer", "translation")
_WORDING_NAMES = ("caption", "transcript", "transcription", "sentence", "text")
TEXT_NAMES = _ANSWER_NAMES + _WORDING_NAMES
_USUAL_NAMES = (
    ("inputs", "input", "source", "src", "prompt", "question", "source_text"),
    ("targets", "target", "target_text", *_ANSWER_NAMES),
)
_FILE_NAMES = ("image", "audio", "path", "file", "filename", "file_name")
# These serve only where they leave no choice.
_POSSIBLE_NAMES = (
    (*_USUAL_NAMES[0], *_FILE_NAMES, "sentence", "text"),
    (*_USUAL_NAMES[1], *LABEL_NAMES, "score", *_WORDING_NAMES),
)
_NO_ONES_TEXT = ("id", "inputs", "targets", "src", "tgt")
_LANGUAGE = re.compile(
    "(ar|bg|bn|cs|da|de|el|en|es|et|fa|fi|fr|he|hi|hu|id|it|ja|ko|nl|pl|pt|ro|ru|sv|sw|th|tr|uk|vi"
    "|zh)([-_][a-z]{2,4})?|arabic|chinese|czech|danish|deutsch|dutch|english|español|finnish"
    "|français|french|german|greek|hindi|indonesian|italian|japanese|korean|polish|portuguese"
    "|romanian|russian|spanish|swahili|swedish|thai|turkish|ukrainian|vietnamese"
)


@dataclasses.dataclass
class Columns:
    """Those that the user has given, by name or by number from 1; or none.

    Attributes:
        names: What the table calls the two that are read, once that is known.
    """

    path: StrPath
    given: list[str]
    explain: Callable[[str], None]
    names: Sequence[str] = ()

    def named(self, cells: Sequence[str]) -> list[int]:
        """The two from 0, if these cells are a header that names them."""
        if self.given:
            return next(iter(_find(cells, [[name] for name in self.given])), [])
        if usual := _find(cells, _USUAL_NAMES):
            return usual[0]
        if len(possible := _find(cells, _POSSIBLE_NAMES)) > 1:
            raise self._unclear(cells)
        return self.explained(cells, possible[0]) if possible else []

    def numbered(self, first_row: Sequence[str], width: int) -> list[int]:
        """Those of a table whose header, if it has one, does not name them."""
        if not self.given and width == 2 and not _is_misplaced(first_row):
            return [0, 1]
        if self.are_places(width):
            return [int(number) - 1 for number in self.given]
        raise self._unclear(first_row)

    @property
    def are_numbers(self) -> bool:
        return bool(self.given) and all(name.isdecimal() for name in self.given)

    def are_places(self, width: int) -> bool:
        return self.are_numbers and all(1 <= int(number) <= width for number in self.given)

    def explained(self, names: Sequence[str], columns: list[int]) -> list[int]:
        inputs, targets = (names[column] for column in columns)
        self.explain(f"reading inputs from {inputs!r} and targets from {targets!r}")
        return columns

    def _unclear(self, first_row: Sequence[str]) -> UserError:
        wanted = "the columns {!r} and {!r}" if self.given else "inputs and targets"
        return UserError(
            f"Cannot find {wanted.format(*self.given)} in {self.path}, which begins "
            f"{list(first_row)!r:.200}. Give --inputs_column and --targets_column, as names or as "
            "numbers from 1."
        )


def is_header(cells: Sequence[str]) -> bool:
    languages = {plain(cell) for cell in cells if _LANGUAGE.fullmatch(plain(cell))}
    is_jargon = any(plain(cell) in _NO_ONES_TEXT for cell in cells)
    return bool(_find(cells, _POSSIBLE_NAMES)) or len(languages) > 1 or is_jargon


def _is_misplaced(cells: Sequence[str]) -> bool:
    """Whether a name says that two columns are not inputs and targets in that order."""
    unfit = {"id", "target", "targets", "tgt"}, {"id", "source", "inputs", "src"}
    return any(plain(cell) in names for cell, names in zip(cells, unfit, strict=False))


def plain(name: str) -> str:
    return "_".join(name.strip('" ').casefold().split())


def _find(cells: Sequence[str], names: Sequence[Sequence[str]]) -> list[list[int]]:
    """Each pair of columns that has a name from each group, ignoring case and spacing.

    `translation.en`, of a nested object, is also called `en`.
    """
    places = {plain(cell).rpartition(".")[2]: i for i, cell in [*enumerate(cells)][::-1]}
    places |= {plain(cell): i for i, cell in [*enumerate(cells)][::-1]}
    found = [[places[n] for n in map(plain, group) if n in places] for group in names]
    pairs = (list(pair) for pair in itertools.product(*found))
    return [pair for pair in pairs if pair[0] != pair[1] or names[0] == names[1]]
