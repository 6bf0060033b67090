"""What people touch: the command line, the portal, the service and the demo."""

from importlib.util import find_spec
from pathlib import Path


def _refuse_shadows() -> None:
    """vigil's other packages have common names. A user's own would hide ours, with an error that names no cause."""
    root = Path(__file__).resolve().parents[1]
    for name in ("flows", "compliance", "registry", "evidence"):
        spec = find_spec(name)
        for found in (spec.submodule_search_locations or [str(spec.origin)]) if spec else ():
            if Path(found).resolve() != root / name:
                raise ImportError(
                    f"{found} hides vigil's own package `{name}`.\n"
                    "Rename it, or keep its folder off Python's path: start from another folder, or use `python -P`.",
                    name=name,
                )


_refuse_shadows()
