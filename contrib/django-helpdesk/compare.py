"""Prints the README's table: django-helpdesk's own importer and Deskinlet on the same mail, each in a new database.

Usage: python compare.py FOLDER, where FOLDER holds sample .eml files at any depth.
"""

import logging
import multiprocessing
import os
import random
import secrets
import shutil
import sys
import tempfile
import time
from collections import Counter
from email.message import EmailMessage
from pathlib import Path

import django
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connections

import deskinlet

SUPPORT = "support@example.com"
RUN_MAILS = 400
KILLS = 20
LEASE_SECONDS = 1


def rows(model):
    return apps.get_model("helpdesk", model).objects


class Desk:
    """An empty helpdesk, whose one Queue takes its mail from a folder."""

    def __init__(self, importer):
        connections.close_all()
        shutil.copy(settings.FOLDER / "empty.db", settings.DATABASES["default"]["NAME"])
        self.importer = importer
        self.inbox = Path(tempfile.mkdtemp(dir=settings.FOLDER))
        local = {"email_box_type": "local", "email_box_local_dir": str(self.inbox)}
        self.queue = rows("Queue").create(title="Support", slug="support", email_address=SUPPORT, **local)

    def put(self, *mails):
        for mail in mails:
            (self.inbox / f"{secrets.token_hex(8)}.eml").write_bytes(mail)

    def run(self):
        self.importer(self)

    def take(self, *mails):
        """One at a time, so that a mail that raises does not stand in the way of the next. Returns how many did."""
        raised = 0
        for mail in mails:
            self.put(mail)
            try:
                self.run()
            except Exception:
                raised += 1
            for left in self.inbox.iterdir():
                left.unlink()
        return raised


def own_importer(desk):
    from helpdesk.email import process_queue  # What get_email runs for each Queue. It needs Django set up.

    process_queue(desk.queue, logging.getLogger("importer"))


def with_deskinlet(desk):
    inlet = deskinlet.Inlet.from_env()
    inlet.ingest([desk.inbox], source=SUPPORT)


def letter(subject, author="customer@example.org", files=(), **headers):
    mail = EmailMessage()
    for name, value in {"From": author, "To": SUPPORT, "Subject": subject, **headers}.items():
        mail[name.replace("_", "-")] = value
    mail.set_content("Can you help?")
    for name in files:
        mail.add_attachment(b"content", "application", "octet-stream", filename=name)
    return bytes(mail)


def corpus(desk):
    mails = sorted({path.read_bytes() for path in Path(sys.argv[1]).rglob("*.eml")})
    raised = desk.take(*mails)
    stored, files = rows("FollowUp").count(), rows("FollowUpAttachment").exclude(filename__startswith="email_").count()
    return f"{stored} of {len(mails)} stored, with {files} attachments; {raised} raise"


def twice(desk):
    desk.take(*[letter("Help")] * 2)
    return f"Tickets: {rows('Ticket').count()}"


def killed(desk):
    desk.put(*(letter(f"Mail {number}", f"{number}@example.org", ["a.pdf"]) for number in range(RUN_MAILS)))
    chance = random.Random(0)
    for _ in range(KILLS):
        before = rows("Ticket").count()
        connections.close_all()
        process = multiprocessing.get_context("fork").Process(target=desk.run)
        process.start()
        while process.is_alive() and rows("Ticket").count() == before:
            time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.05))
        if not process.is_alive():
            sys.exit("The run ended before the last kill. Raise RUN_MAILS.")
        process.kill()
        process.join()
        time.sleep(LEASE_SECONDS)
    desk.run()
    titles = Counter(rows("Ticket").values_list("title", flat=True))
    partial = rows("Ticket").filter(followup__followupattachment=None).count()
    return f"{RUN_MAILS - len(titles)} lost, {titles.total() - len(titles)} doubled, {partial} tickets half written"


def guessed_tag(desk):
    desk.take(letter("Help"), letter("Re: [support-1] Help", "stranger@example.net", Cc="stranger@example.net"))
    ticket = rows("Ticket").get(pk=1)
    if ticket.followup_set.count() == 1:
        return "Gets a ticket of their own"
    return "Writes into the customer's ticket" + ", and becomes a CC" * ticket.ticketcc_set.exists()


def office_files(desk):
    desk.take(letter("Help", files=["a.pdf", "b.xlsx", "c.csv", "d.zip", "e.jpeg"]))
    return f"{rows('FollowUpAttachment').count()} of 5 kept"


TRIALS = {
    "Sample mail": corpus,
    "One mail delivered twice": twice,
    f"{RUN_MAILS} mails, {KILLS} times SIGKILL and restart": killed,
    "A stranger guesses `[support-1]`": guessed_tag,
    "pdf, xlsx, csv, zip and jpeg attached": office_files,
}


def main():
    if len(sys.argv) != 2 or not any(Path(sys.argv[1]).rglob("*.eml")):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith("DESKINLET_")]:
            del os.environ[name]
        os.environ.update(
            TESTPROJECT_DIR=folder,
            TESTPROJECT_EMAIL_BACKEND="django.core.mail.backends.dummy.EmailBackend",
            DJANGO_SETTINGS_MODULE="testproject.settings",
            DESKINLET_SECRET_KEYS=secrets.token_hex(32),
            DESKINLET_LEASE_SECONDS=str(LEASE_SECONDS),
        )
        django.setup()
        logging.disable()
        call_command("migrate", verbosity=0)
        deskinlet.Inlet.from_env().migrate()
        connections.close_all()
        shutil.copy(settings.DATABASES["default"]["NAME"], settings.FOLDER / "empty.db")

        print("| | django-helpdesk's importer | Deskinlet |\n|---|---|---|")
        for title, trial in TRIALS.items():
            print(f"| {title} | {trial(Desk(own_importer))} | {trial(Desk(with_deskinlet))} |", flush=True)


if __name__ == "__main__":
    main()
