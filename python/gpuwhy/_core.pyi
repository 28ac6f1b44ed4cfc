"""The C++ reader, analysis and outputs. Times are nanoseconds on the recording's own clock."""

from typing import Any, TypeAlias, TypedDict, type_check_only

from numpy.typing import NDArray

_Columns: TypeAlias = dict[str, NDArray[Any]]

__version__: str

# The panel, column and label of each metric that is plotted, in the order of drawing.
PLOTTED_METRICS: list[tuple[str, str, str]]

# The names of each enumeration's values, by number.
CAUSES: list[str]
DIRECTIONS: list[str]
MEMORY_KINDS: list[str]
MIGRATION_KINDS: list[str]
OPERATION_KINDS: list[str]

class Error(RuntimeError):
    """Something that gpuwhy could not do. The message names the cause."""

@type_check_only
class _Sampled(TypedDict):
    device: int
    label: str
    in_use: bool
    nvlink_answer: str
    roofs: dict[float, str]  # The units that its operators use, by their peak in FLOP/s.
    throttled: dict[str, _Columns]

@type_check_only
class Timeline(_Sampled, total=False):
    """What the diagnosis says of one GPU over time. These are there where it was traced."""

    busy: _Columns
    idle: _Columns
    step_starts_ns: NDArray[Any]

class Analysis:
    def table(self, name: str) -> _Columns:
        """Read-only views of a table of the file format. Ids count from 1, and 0 is none."""

    def string(self, id: int) -> str: ...
    def timelines(self) -> list[Timeline]: ...
    def select(self, start_ns: int | None, end_ns: int | None, last_ns: int | None, range: str | None) -> Analysis: ...
    def origin_ns(self) -> int:
        """What times are shown relative to."""

    def extent_ns(self) -> tuple[int, int]: ...
    def json(self) -> str: ...
    def html(self, most_bytes: int = ...) -> str: ...
    def text(self, tables: bool) -> str: ...
    def serialize(self) -> bytes:
        """The bytes of a .gpuwhy file."""

def load(path: bytes, columns: list[str], gpus: int | None) -> Analysis: ...
def diff(a: Analysis, b: Analysis) -> tuple[str, str, str]:
    """What `gpuwhy diff` writes with --json, with no flag, and with --all."""

def is_recording(start: bytes) -> bool:
    """Whether a file that begins so is one of gpuwhy's own."""

def has_known_extension(name: bytes) -> bool:
    """Whether a file of this name is taken from a folder."""

def known_extensions() -> str:
    """Those extensions, as a sentence lists them."""

def gpu_limits(index: int) -> tuple[str, dict[str, float]]:
    """A GPU's name, and those of its fixed limits that the driver gives."""

def format_time(nanoseconds: float) -> str: ...
def demangle(symbol: str) -> str: ...
def reason_words(name: str) -> str:
    """A throttle reason in everyday words."""
