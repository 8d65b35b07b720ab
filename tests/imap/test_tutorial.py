"""The tutorial's code, as printed, but for the servers' names."""

import ssl

from deskinlet.testing import SmtpSimulator
from tests.hosts.manual import copy_out, run
from tests.letters import CUSTOMER, letter


def test_a_newcomer_gets_mail_into_a_table_and_an_answer_that_threads(imap_server, account, tmp_path):
    def shell(script):
        return run("bash", "-ec", script, cwd=tmp_path)

    copy_out("tutorial", tmp_path)
    copy_out("tutorial-reply", tmp_path)
    (tmp_path / "password").write_text(account.password)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(imap_server.authority.issue(tmp_path / "smtp.pem", None))
    server = f"{imap_server.host}:{imap_server.port} --ca-file {imap_server.ca_file} --user {account.user}"
    connect = (tmp_path / "tutorial-2.sh").read_text().replace("imap.example.com", f"{server} --password-file password")

    with SmtpSimulator(tls=tls, password=account.password) as smtp:
        shell(connect.replace("smtp.example.com", f"127.0.0.1:{smtp.port}"))
        account.receive(letter("Printer", body="It is on fire."))
        shell(". ./settings.env; . ./tutorial-3.sh; python reply.py; . ./tutorial-reply-1.sh")
    [sent] = smtp.outgoing
    account.receive(letter("Re: Printer", body="That helped.", In_Reply_To=sent.mail["Message-ID"].strip()))
    ticket, *comments = shell(". ./settings.env; . ./tutorial-reply-1.sh 2> log").splitlines()[-4:]

    assert (sent.recipients, ticket.split()[1]) == ((CUSTOMER,), "'Printer'")
    assert [each.strip() for each in comments] == [
        "received 'It is on fire.'",
        "sent 'Have you tried turning it off and on again?'",
        "received 'That helped.'",
    ]
