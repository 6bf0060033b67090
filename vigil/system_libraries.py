"""The libraries and programs that vigil takes from the system, since pip cannot install them."""

import ctypes
import ctypes.util
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    name: str
    file: str
    abi: int
    licence: str
    read_version: Callable[[ctypes.CDLL], str | None] = lambda _: None

    def load(self) -> ctypes.CDLL | None:
        usual = f"lib{self.file}.{self.abi}.dylib" if sys.platform == "darwin" else f"lib{self.file}.so.{self.abi}"
        with suppress(OSError):
            return ctypes.CDLL(usual)
        with suppress(OSError):
            return ctypes.CDLL(found) if (found := ctypes.util.find_library(self.file)) else None
        return None

    def version(self) -> str | None:
        return self.read_version(loaded) if (loaded := self.load()) else None


def _text_of(function: str) -> Callable[[ctypes.CDLL], str]:
    return lambda library: str(ctypes.CFUNCTYPE(ctypes.c_char_p)((function, library))().decode())


def _of_fontconfig(library: ctypes.CDLL) -> str:
    number = library.FcGetVersion()
    return f"{number // 10_000}.{number // 100 % 100}.{number % 100}"


def _of_glib(library: ctypes.CDLL) -> str:
    parts = (ctypes.c_uint.in_dll(library, f"glib_{part}_version") for part in ("major", "minor", "micro"))
    return ".".join(str(part.value) for part in parts)


PANGO = Library("pango", "pango-1.0", 0, "LGPL-2.1-or-later", _text_of("pango_version_string"))
DRAWING = (
    PANGO,
    Library("harfbuzz", "harfbuzz", 0, "MIT", _text_of("hb_version_string")),
    Library("fontconfig", "fontconfig", 1, "Fontconfig's own permissive licence", _of_fontconfig),
    Library("glib", "glib-2.0", 0, "LGPL-2.1-or-later", _of_glib),
)
OPENMP = Library("libgomp", "gomp", 1, "GPL-3.0-or-later WITH GCC-exception-3.1")


def bubblewrap_version() -> str | None:
    if program := shutil.which("bwrap"):
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=10, check=True)
            return said.stdout.strip().rpartition(" ")[2]
    return None
