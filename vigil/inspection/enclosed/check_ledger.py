"""How a ledger entry is hashed, short enough to read before it is run. It needs only Python."""

import hashlib
import json
from pathlib import Path

HASHED = ("format", "position", "time", "kind", "model", "subject", "body", "previous")

for line in Path("ledger.jsonl").read_bytes().splitlines():
    entry = json.loads(line)
    text = json.dumps([entry[name] for name in HASHED], separators=(",", ":"))
    if hashlib.sha256(text.encode()).hexdigest() != entry["hash"]:
        raise SystemExit(f"Entry {entry['position']} was changed.")
    print(entry["hash"], entry["position"], entry["kind"])
