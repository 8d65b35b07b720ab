"""How hard each storm blows."""

from dataclasses import dataclass

WORKERS = 4
FAULTY_REPLIES = 0.05
DROPPED_PUSHES = 1 / 3


@dataclass(frozen=True)
class Size:
    mails: int
    mailboxes: int
    branches: int
    lease_seconds: int
    faults: dict[str, int]


def _faults(workers: int, hubs: int, branches: int, stops: int, of_each_server: int) -> dict[str, int]:
    kills = {"worker_kills": workers, "gunicorn_kills": hubs, "branch_kills": branches, "worker_stops": stops}
    return kills | dict.fromkeys(("redis_wipes", "redis_restarts", "postgresql_restarts"), of_each_server)


SIZES = {
    "small": Size(400, 4, 2, 3, _faults(6, 1, 1, 2, 1)),
    "medium": Size(2_000, 20, 3, 5, _faults(30, 3, 5, 5, 2)),
    "full": Size(20_000, 20, 3, 5, _faults(260, 15, 25, 30, 5)),
}
