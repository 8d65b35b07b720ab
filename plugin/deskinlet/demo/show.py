"""The demo's script: it sends mail to the desk, stages mishaps, and tells what becomes of every message."""

from collections.abc import Callable, Sequence
from email.utils import format_datetime
from typing import Any

from deskinlet.arrival import Arrival
from deskinlet.demo.account import Account, Mailed, draw_up
from deskinlet.demo.desk import DeskOutage
from deskinlet.demo.letters import ANSWER, CARRIER, REFUSED, REPLY, SPAM, letter
from deskinlet.demo.stage import MAILBOX, Stage
from deskinlet.ledger.queue import FIRST_RETRY
from deskinlet.ledger.records import Delivery
from deskinlet.mailboxes.poll import POLL_WHILE_WATCHED, SECOND_LOOK
from deskinlet.pipeline.order import LOOK_AGAIN, WAIT_FOR_SENT_COPY
from deskinlet.transports.gmail.labels import FLAGS
from deskinlet_hostapi import DeadLetter

BURST = 50


class Show:
    def __init__(self, stage: Stage, narrate: Callable[[str], None], report: Callable[[Delivery], None]) -> None:
        self._stage = stage
        self._inlet = stage.inlet
        self._box = stage.gmail.mailbox(MAILBOX)
        self._narrate = narrate
        self._report = report
        self._mailed: list[Mailed] = []
        self._reported: dict[str, tuple[str, int]] = {}

    def play(self, samples: Sequence[bytes]) -> Account:
        """Take the sample mail to the desk, with a mishap of each kind."""
        self._push()  # Gmail sends a push when a watch begins.
        first, second, third, *others = samples
        self._push_twice(first)
        self._fail_in_the_desk(second)
        self._lose_the_push(third)
        self._narrate("The other mail arrives, as on any day.")
        self._receive_all([Arrival(mail) for mail in others])
        self._answer()
        self._keep_from_the_desk(first)
        return draw_up(self._stage, self._mailed)

    def carry(self, mails: Sequence[Arrival]) -> Account:
        """Take a person's own mail to the desk, with no samples added and no mishaps staged."""
        self._narrate("Your mail arrives, each at its own time.")
        now = self._inlet.clock.now()
        self._receive_all(sorted(mails, key=lambda mail: mail.received_at or now))
        # An answer or a bounce may be waiting for a mail that is not among them.
        for wait in (LOOK_AGAIN, WAIT_FOR_SENT_COPY):
            if self._inlet.deliveries.list(state="accepted", limit=1):
                self._work(wait.total_seconds())
        return draw_up(self._stage, self._mailed)

    def _report_changes(self) -> None:
        for delivery in reversed(self._inlet.deliveries.list()):
            if self._reported.get(delivery.key) != (status := (delivery.state, delivery.attempts)):
                self._reported[delivery.key] = status
                self._report(delivery)

    def _push_twice(self, mail: bytes) -> None:
        self._narrate("A mail arrives, and Pub/Sub sends its push twice.")
        self._receive(mail)
        repeats = list(self._stage.gmail.pushes)
        self._push()
        self._stage.gmail.pushes.extend(repeats)
        self._push()

    def _fail_in_the_desk(self, mail: bytes) -> None:
        self._narrate("Another arrives, and the desk fails after writing its rows.")
        self._stage.desk.failure = DeskOutage("staged by the demo")
        self._receive_all([Arrival(mail)])
        self._narrate(f"The failure rolled the desk back. The clock skips {FIRST_RETRY.seconds} s to the retry.")
        self._work(FIRST_RETRY.total_seconds())

    def _lose_the_push(self, mail: bytes) -> None:
        self._work(SECOND_LOOK.total_seconds())  # Otherwise the poll that follows every push would find it.
        minutes = POLL_WHILE_WATCHED.seconds // 60
        self._narrate(f"A third arrives, but its push is lost. The clock skips {minutes} minutes to the poll.")
        self._receive(mail, push=False)
        self._work(POLL_WHILE_WATCHED.total_seconds())

    def _answer(self) -> None:
        ticket = min(self._stage.desk.inbox(), key=lambda each: each["id"])
        number, subject = ticket["id"], ticket["title"]
        customer = self._stage.desk.entries(number)[0]["address"]
        self._narrate(
            f"An Agent answers conversation {number}. Deskinlet sends that through Gmail, which keeps a copy."
        )
        self._send(number, letter({"To": customer, "Subject": f"Re: {subject}"}, ANSWER))
        self._narrate(
            f"The desk is told what became of the answer: {self._stage.desk.entries(number)[-1]['reply_state']}."
        )

        references = str(self._box.outgoing[-1].mail["References"])
        cited = {"To": MAILBOX, "Date": format_datetime(self._inlet.clock.now()), "References": references}
        self._narrate("The customer replies, under another subject.")
        reply = {"From": f"{ticket['name']} <{customer}>", "Subject": "Thank you", "Message-ID": "<reply@example.org>"}
        self._receive(letter(reply | cited, REPLY), ticket=number)
        self._push()
        self._narrate("The carrier, to whom it was passed on, answers the desk alone. The customer must not see that.")
        aside = {"From": CARRIER, "Subject": f"Re: Fwd: {subject}", "Message-ID": "<aside@example.net>"}
        self._receive(letter(aside | cited, "We mislaid the parcel. Your refund is at the trade rate."), ticket=number)
        self._push()

    def _send(self, ticket: int, answer: bytes) -> None:
        desk = self._stage.desk
        with desk.db.atomic():
            receipt = self._inlet.send(answer, str(ticket), source=MAILBOX)
            desk.add_answer(ticket, MAILBOX, ANSWER, self._inlet.clock.now(), receipt.key)
        self._work()
        copies = self._box.messages.by_id.keys() - {each.gmail_id for each in self._mailed}
        self._mailed += [Mailed(each, self._box.raw(each)) for each in copies]
        self._push()

    def _keep_from_the_desk(self, earlier: bytes) -> None:
        self._narrate("The first mail comes again under another id, and Gmail puts another into Spam.")
        self._receive(earlier)
        self._receive(letter(SPAM, "Send us your bank details to claim it."), labels=["SPAM"])
        self._push()
        self._narrate("The desk refuses one. It waits as a dead letter, for you to retry it in the console.")
        self._stage.desk.failure = DeadLetter("No queue takes wholesale orders (staged by the demo)")
        self._receive_all([Arrival(letter(REFUSED, "What would 200 desk lamps cost, delivered in May?"))])

    def _receive_all(self, mails: Sequence[Arrival]) -> None:
        for start in range(0, len(mails), BURST):
            for position, mail in enumerate(burst := mails[start : start + BURST], 1):
                labels = [label for label, flag in FLAGS.items() if flag in mail.flags] or ["INBOX"]
                # Gmail pushes at most once a second, so only the last mail of a burst has a push.
                self._receive(mail.data, labels=labels, at=mail.received_at, push=position == len(burst))
            self._push()

    def _receive(self, mail: bytes, *, ticket: int | None = None, **how: Any) -> None:
        self._mailed.append(Mailed(self._box.receive(mail, **how), mail, ticket))

    def _push(self) -> None:
        self._stage.gmail.deliver_pushes(self._stage.post)
        self._work()

    def _work(self, after_seconds: float = 0) -> None:
        self._inlet.clock.sleep(after_seconds)
        self._inlet.jobs.drain()
        self._report_changes()
