"""Dovecot 2.3 and Cyrus 3.6 on loopback, run without root's rights. `.ci/install-imap-servers` provides both."""

import grp
import os
import pwd
import socket
import subprocess
import uuid
from pathlib import Path

from imapclient import IMAPClient

from tests.imap.accounts import CyrusAccount, DovecotAccount
from tests.imap.certificates import Authority
from tests.servers import NotInstalled, Server, free_port, program, wait_until


class Endpoint:
    """Speaks TLS on `port`, and offers STARTTLS on `starttls_port`."""

    host = "127.0.0.1"

    @property
    def ca_file(self):
        return self.authority.file

    def connect(self, *, starttls=False, timeout=60):
        """An IMAPClient that has not logged in."""
        context = self.authority.trusting_context()
        port = self.starttls_port if starttls else self.port
        client = IMAPClient(self.host, port, ssl=not starttls, ssl_context=context, timeout=timeout)
        client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.normalise_times = False
        if starttls:
            client.starttls(context)
        return client


class ImapServer(Server, Endpoint):
    junk, trash, sent, drafts = "Junk", "Trash", "Sent", "Drafts"

    def prepare(self):
        self.starttls_port = free_port()
        self.owner = pwd.getpwnam(self.user) if self.user else pwd.getpwuid(os.geteuid())
        self.group = grp.getgrgid(self.owner.pw_gid).gr_name
        # Both servers insist on their user's own group.
        self.identity = {"user": self.user, "group": self.group, "extra_groups": []} if self.user else {}
        self.authority = Authority(self.folder / "ca.pem")
        self.certificate = self.authority.issue(self.folder / "server.pem")
        self.configure()
        for path in self.folder.rglob("*"):
            os.chown(path, self.owner.pw_uid, -1)

    def start(self):
        # When Cyrus stops, it ends its whole process group, which must not hold the tests or another server.
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command(), cwd=self.folder, stdout=log, stderr=log, process_group=0, **self.identity
            )
        wait_until(self._is_up)

    def new_account(self, password="correct horse"):
        account = self.account_class(self, f"user{uuid.uuid4().hex[:12]}")
        account.change_password(password)
        return account

    def ping(self):
        self.connect().logout()

    def _is_up(self):
        try:
            return super()._is_up()
        except ConnectionRefusedError:
            return False


# Dovecot rereads a password file only once a second, so it would miss a change.
CHECK_PASSWORD = """\
#!/usr/bin/env bash
IFS= read -rd '' user <&3
IFS= read -rd '' password <&3
file="${0%/*}/passwords/$user"
[[ -f $file && $password == "$(<"$file")" ]] && exec "$@"
exit 1
"""


class Dovecot(ImapServer):
    account_class = DovecotAccount
    other_namespaces = {}

    def configure(self):
        if not Path("/usr/lib/dovecot/imap").exists():
            raise NotInstalled("dovecot-imapd is not installed")
        (self.folder / "passwords").mkdir()
        (self.folder / "check-password").write_text(CHECK_PASSWORD)
        (self.folder / "check-password").chmod(0o755)
        (self.folder / "dovecot.conf").write_text(self.settings())

    def settings(self):
        mailboxes = "".join(f'mailbox "{name}" {{\nauto = create\n{mark}\n}}\n' for name, mark in self.mailboxes())
        return f"""
            protocols = imap
            listen = {self.host}
            base_dir = {self.folder}/run
            state_dir = {self.folder}/state
            log_path = /dev/stderr
            default_internal_user = {self.owner.pw_name}
            default_login_user = {self.owner.pw_name}
            default_internal_group = {self.group}
            first_valid_uid = 1
            ssl_cert = <{self.certificate}
            ssl_key = <{self.certificate}
            auth_failure_delay = 0
            mail_uid = {self.owner.pw_uid}
            mail_gid = {self.owner.pw_gid}
            mail_home = {self.folder}/homes/%u
            mail_location = maildir:~/Maildir
            mail_fsync = {"optimized" if self.durable else "never"}
            passdb {{
                driver = checkpassword
                args = {self.folder}/check-password
            }}
            userdb {{
                driver = static
                args = allow_all_users=yes
            }}
            namespace personal {{
                inbox = yes
                separator = /
                {mailboxes}
            }}
            # Processes are used again, since starting them takes most of a short connection's time.
            service imap {{
                service_count = 0
            }}
            service imap-login {{
                service_count = 0
                chroot =
                inet_listener imaps {{
                    port = {self.port}
                }}
                inet_listener imap {{
                    port = {self.starttls_port}
                }}
            }}
            service anvil {{
                chroot =
                # Or one test's wrong password would slow the logins of the next.
                unix_listener anvil-auth-penalty {{
                    mode = 0
                }}
            }}
        """

    def mailboxes(self):
        return [(name, f"special_use = \\{name}") for name in (self.junk, self.trash, self.sent, self.drafts)]

    def command(self):
        return [program("dovecot"), "-F", "-c", self.folder / "dovecot.conf"]

    def set_password(self, user, password):
        (self.folder / "passwords" / user).write_text(password, encoding="utf-8")
        os.chown(self.folder / "passwords" / user, self.owner.pw_uid, -1)

    def doveadm(self, *arguments):
        command = [program("doveadm"), "-c", self.folder / "dovecot.conf", *arguments]
        subprocess.run(command, cwd=self.folder, check=True, **self.identity)


class ExchangeLikeDovecot(Dovecot):
    """Has Exchange's capabilities and folder names, and marks no folder. Commands that it hides still work."""

    junk, trash, sent = "Junk Email", "Deleted Items", "Sent Items"

    def mailboxes(self):
        others = ("Calendar", "Contacts", "Journal", "Notes", "Outbox", "Tasks")
        return [(name, "") for name in (self.junk, self.trash, self.sent, self.drafts, *others)]

    def settings(self):
        capabilities = "IMAP4 IMAP4rev1 CHILDREN ID IDLE LITERAL+ MOVE NAMESPACE SASL-IR UIDPLUS UNSELECT"
        return f"{super().settings()}\nimap_capability = {capabilities}\n"


class SharingDovecot(Dovecot):
    """Also lists folders under "Shared/", and one level deep under "Other Users/". Each account has its own."""

    other_namespaces = {"Other Users/": "shared", "Shared/": "public"}

    def settings(self):
        return super().settings() + "".join(
            f"""
            namespace {kind} {{
                type = {kind}
                prefix = "{prefix}"
                separator = /
                location = maildir:~/{kind}
                list = children
            }}
            """
            for prefix, kind in self.other_namespaces.items()
        )


class Cyrus(ImapServer):
    account_class = CyrusAccount
    administrator = ("administrator", "battery staple")

    def configure(self):
        self.root = Path(os.environ.get("DESKINLET_TEST_CYRUS", "/opt/deskinlet-cyrus"))
        self.programs = self.root / "usr/lib/cyrus/bin"
        if not self.programs.exists():
            raise NotInstalled(f"Cyrus is not unpacked in {self.root}: see .ci/install-imap-servers")
        for name in ("state/db", "state/socket", "spool"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "imapd.conf").write_text(self.settings())
        (self.folder / "cyrus.conf").write_text(self.services())
        self.set_password(*self.administrator)

    def settings(self):
        special = (self.junk, self.trash, self.sent, self.drafts)
        settings = {
            "servername": "localhost",
            "configdirectory": self.folder / "state",
            "defaultpartition": "default",
            "partition-default": self.folder / "spool",
            "sievedir": self.folder / "sieve",
            "cyrus_user": self.owner.pw_name,
            "cyrus_group": self.group,
            "admins": self.administrator[0],
            "tls_server_cert": self.certificate,
            "tls_server_key": self.certificate,
            "tls_session_timeout": 0,
            "allowplaintext": "yes",  # For the proxy. Dovecot allows it on loopback by itself.
            "sasl_mech_list": "PLAIN",
            "sasl_pwcheck_method": "auxprop",
            "sasl_auxprop_plugin": "sasldb",
            "sasl_sasldb_path": self.folder / "passwords",
            "failedloginpause": "0s",
            "delete_mode": "immediate",
            "autocreate_quota": 0,
            "autocreate_inbox_folders": "|".join(special),
            **{f"xlist-{name.lower()}": name for name in special},
        }
        return "".join(f"{name}: {value}\n" for name, value in settings.items())

    def services(self):
        settings = f"-C {self.folder}/imapd.conf"
        return f"""
            START {{
                recover cmd="{self.programs}/ctl_cyrusdb {settings} -r"
            }}
            SERVICES {{
                imaps cmd="{self.programs}/imapd {settings} -s" listen="{self.host}:{self.port}" proto="tcp4"
                imap cmd="{self.programs}/imapd {settings}" listen="{self.host}:{self.starttls_port}" proto="tcp4"
            }}
        """

    def command(self):
        libraries = os.pathsep.join(map(str, self.root.glob("usr/lib/*-linux-*")))
        files = ["-C", self.folder / "imapd.conf", "-M", self.folder / "cyrus.conf", "-p", self.folder / "pid"]
        return [program("env"), f"LD_LIBRARY_PATH={libraries}", self.programs / "master", "-D", *files]

    def set_password(self, user, password):
        command = [self.root / "usr/sbin/saslpasswd2", "-p", "-f", self.folder / "passwords", "-u", "localhost", user]
        # To run it as the server's user, Python would have to fork this whole process.
        subprocess.run(command, input=password.encode(), check=True)
