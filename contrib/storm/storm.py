"""The storm itself: a burst of mail, then a fault, until both run out; then calm, and the count."""

import random
import signal
from collections import Counter
from collections.abc import Callable
from functools import partial

from contrib.storm.children import Child
from contrib.storm.customers import Customers, count_harm
from contrib.storm.installation import Installation
from contrib.storm.sizes import WORKERS, Size
from contrib.storm.unreliable import unreliable

SECONDS_BETWEEN_FAULTS = 1
OUTAGE_SECONDS = 1.5
LONGEST_STANDSTILL_SECONDS = 180  # A fetch that failed four times waits 80 s.
IN_TRANSACTION = "xact_start IS NOT NULL"
AT_WORK = "state_change > clock_timestamp() - interval '20 ms'"


class Storm:
    def __init__(self, size: Size, site: Installation, seed: int) -> None:
        self._size, self._site, self._seed = size, site, seed
        self._dice = random.Random(seed)
        self._customers = Customers(site.inboxes, random.Random(seed), self._ticket_of, site.inlet.reply_headers)
        self._struck: Counter[str] = Counter()

    def run(self, progress: Callable[[str], object]) -> tuple[dict[str, int], list[str]]:
        """The figures, and the names of those that are not as they must be."""
        size, site = self._size, self._site
        faults = [fault for fault, times in size.faults.items() for _ in range(times)]
        self._dice.shuffle(faults)
        site.wait_for(lambda: len(site.connected(site.workers)) == WORKERS, 60)
        with unreliable(site.gmail, self._seed) as (replies, pushes):
            for number, fault in enumerate(faults, 1):
                self._pace()
                self._customers.send_until(size.mails * number // len(faults))
                self._strike(fault)
                if number % 10 == 0:
                    progress(f"{number} of {len(faults)} faults; {self._stored():,} mails stored")
            self._pace()
        in_the_storm = self._stored()
        self._calm()

        harm = self._harm()
        kinds = {
            f"mails_{kind}": self._customers.kinds[kind] for kind in ("by_reference", "by_token", "citing_a_stranger")
        }
        bites = {"stored_before_the_calm": in_the_storm, "lapsed_claims": self._lapsed_claims()}
        quotas = size.faults | dict.fromkeys(kinds | bites, 1) | {"stored_before_the_calm": size.mails // 2}
        figures = {
            "mails": len(self._customers.sent),
            **kinds,
            "kills": sum(times for fault, times in self._struck.items() if fault.endswith("_kills")),
            **{fault: self._struck[fault] for fault in size.faults},
            "gmail_replies": replies.of,
            "faulty_replies": replies.hit,
            "pushes": pushes.of,
            "dropped_pushes": pushes.hit,
            **bites,
            **harm,
        }
        return figures, [
            *(name for name, count in harm.items() if count),
            *(name for name, quota in quotas.items() if figures[name] < quota),
            *(name for name, share in (("faulty_replies", replies), ("dropped_pushes", pushes)) if not share.met),
        ]

    def _pace(self) -> None:
        """Let the workers keep up, or most of the mail would be handled after the storm."""
        site, backlog = self._site, min(self._size.mails // 4, 1000)
        site.wait_for(lambda: False, SECONDS_BETWEEN_FAULTS)
        site.wait_for(lambda: len(site.connected(site.workers)) >= WORKERS // 2, 30)
        site.wait_for(lambda: len(self._customers.sent) - self._stored() <= backlog, 15, every=0.25)

    def _strike(self, fault: str) -> None:
        site, victim = self._site, None
        match fault:
            case "worker_kills" | "worker_stops":
                if not (victim := self._busy(site.workers)):
                    return
            case "gunicorn_kills":
                victim = self._busy([site.gunicorn]) or site.gunicorn
            case "branch_kills":
                victim = max(zip(site.branches, site.outboxes, strict=True), key=lambda each: len(each[1].waiting()))[0]
            case "redis_wipes":
                self._busy(site.workers)
                with site.redis.client() as client:
                    client.flushall()
            case _:
                self._busy(site.workers)
                # Neither server gets to save anything: SIGQUIT makes PostgreSQL recover from its log.
                server, how = (site.redis, signal.SIGKILL) if "redis" in fault else (site.postgresql, signal.SIGQUIT)
                server.stop_signal = how
                server.stop()
                site.wait_for(lambda: False, OUTAGE_SECONDS)
                server.start()
                site.db.close()  # It connects again on use.
        if victim and fault == "worker_stops":
            victim.stop(self._size.lease_seconds * self._dice.uniform(1.2, 2))
        elif victim:
            victim.kill()
        self._struck[fault] += 1

    def _busy(self, children: list[Child]) -> Child | None:
        """Wait to catch one at work, since a fault that strikes an idle process proves little."""
        site = self._site
        for condition, seconds in ((self._dice.choice((IN_TRANSACTION, AT_WORK)), 1), (AT_WORK, 10)):
            if busy := site.wait_for(partial(site.connected, children, condition), seconds, every=0.005):
                return self._dice.choice(busy)
        return None

    def _calm(self) -> None:
        site = self._site
        site.wait_for(lambda: not any(child.stopped for child in site.children), 2 * self._size.lease_seconds)
        for box in site.boxes:
            box.push()  # Mail whose last push was dropped would wait five minutes for the poll.
        while not self._is_done():
            if not site.wait_for(partial(self._has_moved, self._stored()), LONGEST_STANDSTILL_SECONDS, every=0.5):
                break
        for child in site.children:
            child.close()

    def _has_moved(self, stored: int) -> bool:
        return self._stored() > stored or self._is_done()

    def _is_done(self) -> bool:
        return self._stored() >= len(self._customers.sent) and not self._unsettled()

    def _harm(self) -> dict[str, int]:
        site = self._site
        comments = site.db.execute_sql("SELECT ticket, source, digest FROM comment")
        return count_harm(self._customers.sent, comments) | {
            "dead": self._count("deskinlet_delivery WHERE state IN ('dead', 'gone')"),
            "unsettled": self._unsettled(),
            "crashes": sum(child.crashes for child in site.children),
        }

    def _unsettled(self) -> int:
        in_outboxes = sum(len(outbox.waiting()) + len(outbox.refused()) for outbox in self._site.outboxes)
        return in_outboxes + self._count("deskinlet_delivery WHERE state IN ('listed', 'accepted')")

    def _stored(self) -> int:
        return self._count("comment")

    def _lapsed_claims(self) -> int:
        return self._count("deskinlet_event WHERE kind = 'lease-lapsed'")

    def _count(self, rows: str) -> int:
        return int(self._site.db.execute_sql(f"SELECT COUNT(*) FROM {rows}").fetchone()[0])

    def _ticket_of(self, digest: str) -> str | None:
        found = self._site.db.execute_sql("SELECT ticket FROM comment WHERE digest = %s", [digest]).fetchone()
        return found[0] if found else None
