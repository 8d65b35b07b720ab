"""The ways by which mail reaches a desk. To add one, write its class and name it in TRANSPORTS."""

from hashlib import sha256

from deskinlet.testing import GmailSimulator, MicrosoftSimulator
from tests.letters import SUPPORT


class Transport:
    """`carry` is given each mail that was `sent` from the desk's mailbox, or `received` by it, or both."""

    shows_sent_mail = True
    replaces_message_ids = False
    tells_desk_address = False
    is_polled = False

    def __init__(self, world, ours, fixture):
        """`ours` is what the operator added, which may be nothing. `fixture` gives one of pytest's by its name."""
        self.world, self.rig, self.ours, self.fixture = world, world.rig, ours, fixture


class Gmail(Transport):
    replaces_message_ids = True
    tells_desk_address = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.rig.gmail = self.world.enter_context(GmailSimulator(self.rig.clock))
        self.rig.configure(**self.rig.gmail.settings())
        self._box = connect(self.rig, SUPPORT)

    def carry(self, data, *, sent, received):
        if sent:
            self._box.send(data, replace_message_id=False, to_self=received)
        else:
            self._box.receive(data)


class Imap(Transport):
    tells_desk_address = True
    is_polled = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        server = self.fixture("dovecot")
        self._account = account = server.new_account()
        self.world.callback(account.logout)
        login = {"user": account.user, "password": account.password, "ca_file": server.ca_file}
        # Its domain is not ours unless the operator says so.
        options = {"allow_private": True, "ours": ["example.com", *self.ours]}
        self.rig.mailboxes.connect_imap(SUPPORT, f"{server.host}:{server.port}", **login, **options)

    def carry(self, data, *, sent, received):
        if sent:
            self._account.send(data, self.rig.clock.now())
        if received:
            self._account.receive(b"Received: by mx.example.com\n" + data, at=self.rig.clock.now())


class Microsoft(Transport):
    replaces_message_ids = True
    tells_desk_address = True
    is_polled = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        microsoft = self.world.enter_context(MicrosoftSimulator(self.rig.clock))
        self.fixture("monkeypatch").setenv("REQUESTS_CA_BUNDLE", microsoft.ca_file)
        self.rig.configure(**microsoft.settings())
        self._box = microsoft.mailbox(SUPPORT, "shared")
        self.rig.mailboxes.connect_microsoft(SUPPORT, microsoft.directory)

    def carry(self, data, *, sent, received):
        if sent:
            self._box.send(data, as_mime=True)
        if received:
            self._box.receive(data, origin="inside" if sent else "outside")


class Relay(Transport):
    shows_sent_mail = False

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._token = self.rig.inlet.branches.add("north", ours=self.ours)

    def carry(self, data, *, sent, received):
        headers = {"Authorization": f"Bearer {self._token}", "Delivery-Id": sha256(data).hexdigest()}
        assert self.rig.web.post("/relay", headers=headers, data=data).status_code == 200


class Import(Transport):
    def carry(self, data, *, sent, received):
        labels = ",".join(["Sent"] * sent + ["Inbox"] * received)
        (path := self.world.folder / "mail.eml").write_bytes(f"X-Gmail-Labels: {labels}\n".encode() + data)
        self.rig.inlet.ingest([path], source="archive", ours=self.ours)


class Api(Transport):
    shows_sent_mail = False
    tells_desk_address = True

    def carry(self, data, *, sent, received):
        self.rig.inlet.accept(data, source="forwarded", recipient=SUPPORT)


TRANSPORTS = {"gmail": Gmail, "imap": Imap, "microsoft": Microsoft, "relay": Relay, "import": Import, "api": Api}


def connect(rig, address):
    """By consent, since loading a service account's key would take a third of each run."""
    box, mailboxes = rig.gmail.mailbox(address), rig.mailboxes
    asked = mailboxes.authorization_url(address, redirect_uri="http://127.0.0.1/connected")
    mailboxes.connect(callback_url=rig.gmail.consent(asked.url, address), state=asked.state)
    rig.work()
    return box
