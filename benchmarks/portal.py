"""How fast `vigil serve` answers with 200 models and 10,000 audits: at rest, and while it runs audits.

Two audits are real. The rest are copies of their ledger entries under other names, each with its own link to the real
files, so that a first view reads and parses a real dossier. One model has 500 audits, and the others share the rest.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import httpx2
import psutil

from compliance.records.events import Approval, Decision, Seal
from compliance.records.history import History
from compliance.seal.certificates import load_sealer
from evidence.stores import outbox
from evidence.stores.outbox import Notice
from flows.installation import Installation
from flows.pipeline import runs
from tests.support.portal import session_secret
from tests.support.processes import free_port, server, wait_for
from tests.support.world import ALL_FRAMEWORKS, BIOPSY_PLAN, World

MODELS, AUDITS, LONGEST = 200, 10_000, 500
ROUNDS, TARGET = 40, 200
Times = dict[str, list[float]]


def populate(world: World, chance: random.Random) -> list[Decision]:
    world.approve(BIOPSY_PLAN | ALL_FRAMEWORKS)
    real = [world.audit(world.biopsy("1")), world.audit(world.biopsy("2", "regressed"))]
    history, names = world.installation.history("biopsy"), [f"model-{n}" for n in range(MODELS - 1)]
    owners = [names[0]] * LONGEST + list(islice(cycle(names[1:]), AUDITS - LONGEST - len(real)))
    chance.shuffle(owners)
    copies, versions = [], dict.fromkeys(names, 0)
    with world.installation.database.writing() as connection:
        for name in names:
            text = history.approvals[0].plan.model_copy(update={"model": name}).model_dump_json()
            Approval(**dict(history.approvals[0].model_dump(), text=text)).append(connection, name)
        for name in owners:
            versions[name] += 1
            source = real[chance.random() < 0.2]
            decision, seal = copied(
                world.installation, history, source, name, versions[name], f"{chance.getrandbits(48):012x}"
            )
            decision.append(connection, name, subject=decision.audit)
            seal.append(connection, name, subject=decision.audit)
            if decision.verdict != "pass":
                notice = Notice(f"vigil: {name} version {versions[name]}: fail", "It failed.", decision.audit)
                outbox.raise_once(connection, f"audit {decision.audit}", name, notice)
            copies.append(decision)
    return copies


def copied(
    installation: Installation, history: History, real: Decision, model: str, number: int, audit: str
) -> tuple[Decision, Seal]:
    version = real.version.model_copy(update={"model": model, "version": str(number)})
    decision = real.model_copy(update={"audit": audit, "version": version, "fingerprint": audit, "name": audit})
    seal, files = history.seals[real.audit], {}
    for kind, key in (("dossier", decision.dossier_key), ("evidence", decision.evidence_key)):
        os.link(installation.vault.location(getattr(seal, kind).key), installation.vault.location(key))
        files[kind] = getattr(seal, kind).model_copy(update={"key": key})
    return decision, seal.model_copy(update={"audit": audit, **files})


def addresses(decisions: list[Decision], chance: random.Random) -> dict[str, str]:
    """Another audit each time, so that it is never one that the server has in memory."""
    audit, model = chance.choice(decisions).audit, f"model-{chance.randrange(1, MODELS - 1)}"
    return {
        "health": "/healthz",
        "first page": "/",
        "model": f"/models/{model}",
        f"model of {LONGEST} audits": "/models/model-0",
        "plan": f"/models/{model}/plans/1",
        "side by side": f"/models/{model}/compare",
        "audits, filtered": f"/audits?verdict=fail&page={chance.randint(1, 50)}",
        "audit, first view": f"/audits/{audit}",
        "failing cases, first view": f"/audits/{audit}/cases",
        "alerts": f"/alerts?page={chance.randint(1, 50)}",
        "trail": f"/trail?page={chance.randint(1, 500)}",
        "trail, searched": f"/trail?q={audit}",
        "status, by the API": f"/api/v1/models/{model}/versions/3/status",
    }


def measure(client: httpx2.Client, ask: Callable[[], dict[str, str]], before: Callable[[], object]) -> Times:
    times: Times = defaultdict(list)
    for _ in range(ROUNDS):
        before()
        for name, address in ask().items():
            start = time.perf_counter()
            client.get(address).raise_for_status()
            times[name].append((time.perf_counter() - start) * 1000)
    return times


def keep_auditing(world: World) -> None:
    """Have two new versions waiting, and return once one is being audited."""

    def busy() -> bool:
        registered = len(world.installation.listings("biopsy"))
        if registered - len(world.installation.history("biopsy").seals) < 3:
            world.biopsy(str(registered + 1))
        with world.installation.database.reading() as connection:
            return bool(runs.under_way(connection))

    wait_for(busy, "an audit", seconds=600)


def p95(times: list[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def report(resting: Times, busy: Times) -> None:
    print(f"{'ms: median, 95th percentile':<28}{'at rest':>14}{'during audits':>16}")
    for times in (resting, busy):
        times["all pages"] = [each for name, some in times.items() if name != "health" for each in some]
    for name in resting:
        print(
            f"{name:<28}" + "".join(f"{statistics.median(t[name]):>9.0f}{p95(t[name]):>6.0f}" for t in (resting, busy))
        )
    ratios = " and ".join(f"{p95(times['all pages']) / p95(times['health']):.0f}" for times in (resting, busy))
    print(f"The target is {TARGET} ms. At the 95th percentile, pages take {ratios} times as long as /healthz.")


def main() -> None:
    chance, port = random.Random(0), free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        load_sealer(folder / "keys")
        world = World(folder, folder / "keys")
        decisions = populate(world, chance)
        command = [sys.executable, "-m", "vigil", "serve", "--port", str(port)]
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("VIGIL_", "PREFECT_"))}
        cookies = {"vigil_session": session_secret(world.installation, "officer")}
        with (
            server(command, port, folder / "log", env=inherited | world.environment) as process,
            httpx2.Client(base_url=f"http://127.0.0.1:{port}", cookies=cookies, timeout=600, trust_env=False) as client,
        ):
            client.get("/healthz")
            start = time.perf_counter()
            client.get("/").raise_for_status()
            print(f"The first request, which builds the summaries, took {time.perf_counter() - start:.1f} s.")
            used = sum(psutil.Process(process.pid).cpu_times()[:2])
            resting = measure(client, lambda: addresses(decisions, chance), lambda: None)
            used = sum(psutil.Process(process.pid).cpu_times()[:2]) - used
            print(f"The server's mean CPU time for a request is {1000 * used / ROUNDS / len(resting):.0f} ms.")
            busy = measure(client, lambda: addresses(decisions, chance), lambda: keep_auditing(world))
    report(resting, busy)


if __name__ == "__main__":
    main()
