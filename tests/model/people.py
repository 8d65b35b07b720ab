"""Customers, their colleagues, Agents, a supplier and a stranger write, answer and forward in any order."""

from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from deskinlet.testing import ManualClock
from deskinlet_hostapi import Placement, hookimpl
from tests.desks import People
from tests.letters import SUPPORT
from tests.model.installation import START, unsynced
from tests.model.letters import (
    AGENTS,
    DAEMON,
    EMPLOYEES,
    FORM,
    NEWS,
    OUTSIDERS,
    SUPPLIER,
    Letter,
    Token,
    belongs_with_parent,
    share_mail,
)
from tests.rig import Rig

ANSWERERS = (SUPPORT, SUPPORT, *AGENTS)
WAYS = ("sender", "sender and desk", "all", "all", "desk", "all and another")


class Host(People):
    def __init__(self, desk, letters):
        super().__init__(desk)
        self._letters, self.closed = letters, set()

    @hookimpl
    def decide_threading(self, message, suggested):
        """A customer who writes to a closed ticket gets a new one."""
        mail = self._letters[number_of(message)]
        mail.suggested = suggested.conversation_id
        is_customers = self.customers.get(mail.suggested) == [mail.reply_to or mail.author]
        return Placement(None) if is_customers and mail.suggested in self.closed else None

    @hookimpl(wrapper=True)
    def store_conversation(self, message):
        stored = yield
        self.customers.setdefault(stored.conversation_id, [self._letters[number_of(message)].customer])
        return stored


def number_of(mail):
    return int(mail.subject.split()[-1])


class Correspondence(ExitStack):
    """One installation, and a history that the `dice` write. `seen` counts what it came across."""

    def __init__(self, dice, seen):
        super().__init__()
        self.choose, self._dice, self.seen = dice.choice, dice, seen
        self.letters, self.late, self.tokens, self.checked, self.history = [], [], {}, 0, []
        self.customers_in, self.brought_in, self.new_starts = defaultdict(set), {}, []

    def install(self, transport, fixture):
        self.folder = Path(self.enter_context(TemporaryDirectory()))
        self.rig = rig = Rig("peewee", f"sqlite:///{self.folder}/desk.db", {}, ManualClock(START))
        self.callback(rig.close)
        self.host = Host(rig.desk, self.letters)
        rig.plugins.append(self.host)
        rig.configure()
        unsynced(rig).desk.create_tables()
        rig.inlet.migrate()
        self.people, ours = self.choose([OUTSIDERS, EMPLOYEES]), self.choose([[SUPPORT], []])
        self.transport = transport(self, ours, fixture)
        self.history.append(f"The operator gave {ours} as ours.")
        self.desk_is_declared = bool(ours) or transport.tells_desk_address
        # Where all are ours, only its address tells the desk from the colleague in Cc.
        self.desk_is_known = self.desk_is_declared or self.people == OUTSIDERS

    def play(self, moves):
        beginnings = [
            self.customer_asks,
            self.customer_fills_in_a_form,
            self.agent_begins,
            self.newsletter_goes_out,
            self.agent_answers_or_forwards_two_answers_to_one_newsletter,
        ]
        sequels = [self.host_writes, self.readers_answer_one_another, self.reader_forwards, self.late_mail_arrives]
        episodes = [
            self.mail_of_the_desks_bounces,
            self.agent_answers_and_that_bounces,
            self.agent_asks_a_supplier,
            self.agent_answers_a_notification_and_adds_the_customer,
            self.customer_writes_twice_to_a_closed_ticket,
        ]
        for _ in range(moves):
            self.choose([*beginnings, *sequels * 2, *episodes] if self.letters else beginnings)()
        while self.late:
            self.late_mail_arrives()
        self.customer_is_erased()

    # Beginnings

    def customer_asks(self):
        customer, colleague = self._customer()
        return self._send("question", customer, [SUPPORT], cc=[colleague] * self._one_in(2))

    def customer_fills_in_a_form(self):
        """Without a mailer, the host makes the ticket by itself and the ledger holds nothing of it."""
        customer, _ = self._customer()
        if mailer := self.choose([None, SUPPORT, FORM]):
            self._send("form", mailer, [SUPPORT], reply_to=customer)
            return
        ticket = f"form-{len(self.host.customers)}"
        self.rig.desk.sql("INSERT INTO ticket VALUES (%s)", ticket)
        self.host.customers[ticket], self.customers_in[ticket] = [customer], {customer}
        self.host_writes(ticket)

    def agent_begins(self):
        agent, (customer, colleague) = self.choose(ANSWERERS), self._customer()
        cc = [colleague] * self._one_in(4) + [SUPPORT] * (agent != SUPPORT and self._one_in(2))
        self._send("begun", agent, [customer], cc=cc)

    def newsletter_goes_out(self):
        author, desk_in = self.choose([SUPPORT, NEWS, AGENTS[0]]), self.choose([None, "to", "cc", "bcc"])
        fields = defaultdict(list, {"to": [], self.choose(["to", "bcc"]): [*self.people[::2]]})
        # At an internal desk, a person's mail to the desk is a question, and all who answer it may be Agents.
        if desk_in and (desk_in, author, self.people) != ("to", AGENTS[0], EMPLOYEES):
            fields[desk_in].append(SUPPORT)
        return self._send("newsletter", author, reply_to=SUPPORT if author == NEWS else None, **fields)

    def agent_answers_or_forwards_two_answers_to_one_newsletter(self):
        news, agent = self.newsletter_goes_out(), self.choose(ANSWERERS)
        to, way = self.choose([None, SUPPLIER, SUPPORT, AGENTS[1]]), self.choose(WAYS)
        for answer in [self._answer(news, self.people[who], "sender and desk") for who in (0, 2)]:
            if to is None:
                self._answer(answer, agent, "sender and desk")
            else:
                self._answer(self._forward(answer, agent, to, desk=True), to, way)

    # What follows

    def host_writes(self, ticket=None):
        """To the customer, or with a staff token to an Agent."""
        if not (ticket := ticket or self._ticket()):
            return
        mail = self._notify(ticket, staff=self._one_in(3))
        if self._one_in(2):
            self._answer(mail, mail.to[0], self.choose(WAYS))
        elif self._one_in(2):
            to = self._anybody()
            self._answer(self._forward(mail, self.choose(mail.readers), to, desk=False), to, "sender and desk")

    def readers_answer_one_another(self):
        mail = self._recent(self.letters)
        for _ in range(self.choose([1, 2, 3, 4])):
            mail = self._answer(mail, self.choose(mail.readers), self.choose(WAYS))

    def reader_forwards(self):
        mail, to = self._recent(self.letters), self._anybody()
        forward = self._forward(mail, self.choose(mail.readers), to, desk=self._one_in(2))
        if self._one_in(2):
            self._answer(forward, to, self.choose(WAYS))

    def mail_of_the_desks_bounces(self):
        if sent := [each for each in self.letters if each.author == SUPPORT]:
            self._bounce(self._recent(sent))

    def agent_answers_and_that_bounces(self):
        self._bounce(self._answer(self.customer_asks(), SUPPORT, "sender"))

    def agent_asks_a_supplier(self):
        self._answer(self._forward(self.customer_asks(), SUPPORT, SUPPLIER, desk=False), SUPPLIER, "sender")

    def agent_answers_a_notification_and_adds_the_customer(self):
        if ticket := self._ticket():
            note, customer = self._notify(ticket, staff=True), self.host.customers[ticket]
            answer = self._send("answer", AGENTS[0], [SUPPORT], cc=customer, parent=note, references=note.references)
            self._answer(answer, *customer, "all")

    def customer_writes_twice_to_a_closed_ticket(self):
        if ticket := self._ticket():
            last_word = self._notify(ticket, staff=False)
            self.host.closed.add(ticket)
            for _ in range(2):
                self._answer(last_word, last_word.to[0], "desk")

    def customer_is_erased(self):
        customer, _ = self._customer()
        self.rig.deliveries.erase(customer)
        for each in self.rig.deliveries.list():
            mail = each.subject and self.letters[number_of(each)]
            encloses_hers = mail and mail.kind == "bounce" and customer in (*mail.parent.to, *mail.parent.cc)
            assert not encloses_hers, f"{mail} outlived the erasure of {customer}."

    def late_mail_arrives(self):
        if self.late:
            self._arrive(self.late.pop(self._dice.randrange(len(self.late))))

    def _one_in(self, times):
        return self._dice.randrange(times) == 0

    def _recent(self, items):
        return self.choose(items[-8:])

    def _ticket(self):
        tickets = [each for each, customer in self.host.customers.items() if customer != [DAEMON]]
        return self._recent(tickets) if tickets else None

    def _notify(self, ticket, *, staff):
        parent = next((each for each in reversed(self.letters) if each.ticket == ticket), None)
        thread = {"in_reply_to": parent.message_id, "references": parent.references} if parent else {}
        headers = self.rig.inlet.reply_headers(ticket, private=staff, **thread)
        self.tokens[token := headers["Message-ID"]] = Token(ticket, staff)
        return self._send(
            "host",
            SUPPORT,
            [AGENTS[0]] if staff else self.host.customers[ticket],
            parent=parent,
            message_id=None if self.transport.replaces_message_ids else token,
            references=tuple(headers["References"].split()),
            headers={"X-Deskinlet-Token": token},
        )

    def _bounce(self, mail):
        self._send("bounce", DAEMON, [SUPPORT], parent=mail, references=mail.references)

    def _customer(self):
        """With their colleague."""
        return self.choose([self.people[:2], self.people[2:4]])

    def _anybody(self):
        return self.choose([SUPPLIER, SUPPLIER, SUPPORT, *AGENTS, *self.people])

    def _answer(self, mail, author, way):
        sender, other = mail.reply_to or mail.author, self._anybody()
        to = [SUPPORT] if way == "desk" or sender == DAEMON else [*mail.to] if sender == author else [sender]
        cc = {"sender and desk": [SUPPORT], "all": [*mail.to, *mail.cc], "all and another": [*mail.to, *mail.cc, other]}
        cc = [each for each in dict.fromkeys(cc.get(way, ())) if each not in (author, *to)]
        references = (*(() if self._one_in(6) else mail.references), mail.message_id)  # Some cite only the parent.
        return self._send("answer", author, to, cc=cc, parent=mail, references=references)

    def _forward(self, mail, author, to, *, desk):
        cc, references = [SUPPORT] * (desk and SUPPORT not in (author, to)), (*mail.references, mail.message_id)
        return self._send("forward", author, [to], cc=cc, parent=mail, references=references)

    def _send(self, kind, author, to, *, message_id=None, **fields):
        number = len(self.letters)
        mail = Letter(number, kind, author, to, message_id=message_id or f"<{number}@mail.example>", **fields)
        self.letters.append(mail)
        self.history.append(f"{mail}")
        if mail.reaches_desk or (author == SUPPORT and self.transport.shows_sent_mail):
            self.late.append(mail) if self._one_in(6) else self._arrive(mail)
        return mail

    # The promises

    def _arrive(self, mail):
        self.history.append(f"{mail.number} arrives")
        self.transport.carry(mail.data, sent=mail.author == SUPPORT, received=mail.reaches_desk)
        if self.transport.is_polled:
            self.rig.inlet.ledger.mailboxes.request_reconcile()
        self.rig.work(2)
        if mail.kind == "bounce" and mail.parent in self.late:  # It waits for the copy in Sent, which may come in time.
            if self._one_in(2):
                self.late.remove(mail.parent)
                self._arrive(mail.parent)
            self.rig.work(minutes=10)
        desk = self.rig.desk
        for comment, placement in list(zip(desk.comments(), desk.placements, strict=True))[self.checked :]:
            self.history.append(f"{comment.subject} is stored in {comment.ticket[:6]} by {placement.basis}")
            self._check(self.letters[number_of(comment)], comment.ticket, placement)
            self.checked += 1
        assert mail.ticket or mail.author == SUPPORT, f"The host never got {mail}."

    def _check(self, mail, ticket, placement):
        assert mail.ticket is None, f"The host got {mail} twice."
        assert mail.kind != "host", f"The host got its own {mail}."
        token = next((self.tokens[each] for each in reversed(mail.references) if each in self.tokens), None)
        if token:
            self._check_token_is_followed(mail, mail.suggested or ticket, token)
        else:
            self._check_strangers_stay_apart(mail, ticket)
            self._check_plain_answers_join(mail, mail.suggested or ticket)
        if mail.suggested and placement.conversation_id is None:
            self._check_one_new_start(mail)
        if placement.conversation_id:
            self._check_privacy(mail, ticket, token, placement.private)
            self.seen.update([placement.basis, placement.private or "public"])
        mail.ticket = ticket
        newcomers = mail.customers - self.customers_in[ticket]
        self.brought_in |= {(ticket, each): mail.number for each in newcomers if token}
        self.customers_in[ticket] |= newcomers

    def _check_token_is_followed(self, mail, ticket, token):
        """Only she who began anew goes elsewhere, with what the desk writes to her, and only under a token of then."""
        text = next(each for each in reversed(mail.references) if each in self.tokens)
        writers = mail.participants if mail.author == SUPPORT else {mail.author}
        hers = [each.ticket for each in self.new_starts if each.author in writers and text in each.references]
        assert ticket in (token.ticket, *hers), f"{mail} went astray in spite of its token."

    def _check_one_new_start(self, mail):
        same = (mail.author, mail.reply_to, mail.suggested, mail.references)
        earlier = [(each.author, each.reply_to, each.suggested, each.references) for each in self.new_starts]
        assert same not in earlier, f"{mail} opened a third ticket."
        self.new_starts.append(mail)
        self.seen["new start"] += 1

    def _check_strangers_stay_apart(self, mail, ticket):
        """One to whom an Agent forwards a mail from the mailbox is no stranger.

        Nor is a late mail to blame for those whom a token has brought in since it was written.
        """
        present = {each for each in self.customers_in[ticket] if self.brought_in.get((ticket, each), -1) < mail.number}
        chosen = {to for each in mail.thread if (each.kind, each.author) == ("forward", SUPPORT) for to in each.to}
        for newcomer in mail.customers - self.customers_in[ticket] - chosen if present else ():
            known = any(share_mail(newcomer, each, self.letters) for each in present)
            assert known, f"{newcomer} joined the strangers {present}."

    def _check_plain_answers_join(self, mail, ticket):
        if mail.kind == "bounce" and not self.transport.shows_sent_mail:
            return
        if self.desk_is_known and mail.parent and mail.parent.ticket and belongs_with_parent(mail):
            redirected = [each.ticket for each in self.new_starts if each.author in mail.participants]
            assert ticket in (mail.parent.ticket, *redirected), f"{mail} was parted from {mail.parent}."
            self.seen[f"{mail.kind} to {mail.parent.kind}"] += 1

    def _check_privacy(self, mail, ticket, token, private):
        """A desk whose address is only guessed may count as a customer, which shows it nothing but its own mail."""
        (customer,) = self.host.customers[ticket]
        is_nobodys = customer == SUPPORT and self.desk_is_declared
        reasons = {
            "bounce": mail.kind == "bounce",
            "staff": token and token.staff and (mail.author != customer or is_nobodys),
            "aside": customer not in mail.participants or is_nobodys,
        }
        assert private == next((reason for reason, holds in reasons.items() if holds), None), f"{mail} is {private}."
