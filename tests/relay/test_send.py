"""`relay send` exits with 0 only when the mail is on disk, and makes a mail server bounce only what can never work."""

import errno
import os
import resource
import signal
import stat
import sys
from hashlib import sha256
from pathlib import Path
from subprocess import PIPE, run

import pytest

from deskinlet.transports.relay.protocol import MAX_BYTES, is_relay_id
from tests.letters import letter
from tests.relay.stations import DIGEST, UUID, Branch, large_letter
from tests.rig import ROOT
from tests.servers import wait_until


@pytest.fixture
def branch(tmp_path):
    branch = Branch(tmp_path / "outbox", "", "")
    yield branch
    branch.close()


def test_mail_is_kept_byte_for_byte_in_a_private_outbox(branch):
    mail = letter() + b"\0\xff\r\n.\n"
    process = branch.spawn("send", stdin=PIPE, stdout=PIPE, umask=0)
    id = process.communicate(mail)[0].decode().strip()

    [path] = branch.files()
    assert (process.returncode, path.read_bytes()) == (0, mail)
    assert is_relay_id(id) and path.match(f"waiting/*.{id}.eml")
    assert {stat.S_IMODE(each.stat().st_mode) for each in (branch.folder, *branch.folder.iterdir())} == {0o700}
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_send_loads_no_library_but_click(branch):
    process = branch.spawn("send", python=["-v"], stdin=PIPE)
    process.communicate(letter())

    loaded = {line.split("'")[1] for line in branch.log.read_text().splitlines() if line.startswith("import '")}
    assert process.returncode == 0
    assert {"click", "deskinlet.cli.send"} <= loaded
    heavy = {"flask", "werkzeug", "peewee", "pydantic", "google", "rich", "requests", "redis", "pluggy", "ssl", "email"}
    assert not heavy & {name.partition(".")[0] for name in loaded}


def test_the_bytes_are_synced_before_the_entry_appears_and_its_folder_after(branch, monkeypatch):
    branch.send(letter())
    synced = []

    def fsync(descriptor):
        facts = os.fstat(descriptor)
        synced.append((facts.st_ino, facts.st_size, len(branch.files("waiting"))))

    monkeypatch.setattr(os, "fsync", fsync)
    branch.send(letter())

    file, folder = branch.files()[1].stat(), (branch.folder / "waiting").stat()
    assert synced == [(file.st_ino, file.st_size, 1), (folder.st_ino, folder.st_size, 2)]


def test_equal_mails_get_ids_of_their_own_unless_the_hash_is_asked_for(branch):
    mail = letter()

    assert branch.send(mail) != branch.send(mail)
    assert branch.send(mail, "sha256") == sha256(mail).hexdigest()


def test_a_second_mail_under_one_id_does_not_replace_the_first(branch):
    mails = [letter("One"), letter("Two")]
    for mail in mails:
        branch.send(mail, UUID)

    assert [path.read_bytes() for path in branch.files()] == mails


def test_files_are_taken_all_or_none(branch, tmp_path):
    one, two, empty = (tmp_path / name for name in ("one", "two", "empty"))
    for path, data in ((one, letter()), (two, letter()), (empty, b"")):
        path.write_bytes(data)

    assert "Cannot read" in branch.run("send", one, tmp_path / "absent", exit_code=75).stderr
    branch.run("send", one, empty, exit_code=65)
    branch.run("send", one, two, "--id", UUID, exit_code=75)
    assert branch.files() == []

    ids = branch.run("send", one, two).stdout.split()
    assert branch.held() == [(id, "waiting") for id in ids]
    assert [path.read_bytes() for path in branch.files()] == [one.read_bytes(), two.read_bytes()]


def test_only_an_empty_or_oversize_mail_is_refused_for_good(branch, tmp_path):
    with (oversize := tmp_path / "oversize").open("wb") as file:
        file.truncate(MAX_BYTES + 1)

    assert "empty" in branch.run("send", input=b"", exit_code=65).stderr
    assert "limit of 100 MB" in branch.run("send", oversize, exit_code=65).stderr
    assert branch.files() == []


@pytest.mark.parametrize("id", [DIGEST.upper(), DIGEST[:63], DIGEST + "a", DIGEST + "\n", f"../{UUID}", ""])
def test_a_malformed_id_is_neither_used_nor_repeated(branch, tmp_path, id):
    result = branch.run("send", "--id", id, input=letter(), exit_code=75)

    assert "hyphenated UUID" in result.stderr
    assert not id or id.strip() not in result.output
    assert list(tmp_path.iterdir()) == []


def test_a_mistake_in_the_set_up_or_a_crash_means_try_later(branch, tmp_path, monkeypatch):
    later = {"input": letter(), "exit_code": 75}

    assert "DESKINLET_RELAY_OUTBOX" in branch.run("send", **later, DESKINLET_RELAY_OUTBOX=None).stderr
    assert "--outbox" in branch.run("send", "--outbox", "", **later).stderr
    assert "--outbux" in branch.run("send", "--outbux", "x", **later).stderr
    assert "Check its path" in branch.run("send", "--outbox", tmp_path / "unmounted" / "outbox", **later).stderr
    monkeypatch.setattr(os, "fsync", lambda _: 1 / 0)
    assert "ZeroDivisionError" in branch.run("send", **later).stderr
    assert branch.files() == []


def test_a_write_that_runs_out_of_room_means_try_later_and_leaves_nothing(branch):
    process = branch.spawn("send", python=["-B"], stdin=PIPE)  # Or the limit would leave a broken .pyc file behind.
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4096, 4096))
    process.communicate(large_letter(1))

    assert (process.returncode, branch.files()) == (75, [])
    assert "Cannot use the outbox" in branch.log.read_text()


@pytest.mark.parametrize("full_for", [stat.S_ISREG, stat.S_ISDIR], ids=["file", "folder"])
def test_a_disk_that_is_found_full_at_the_sync_means_try_later_and_leaves_nothing(branch, monkeypatch, full_for):
    earlier = branch.send(letter())

    def fsync(descriptor):
        if full_for(os.fstat(descriptor).st_mode):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)

    assert "No space left" in branch.run("send", input=letter(), exit_code=75).stderr
    assert (branch.held(), len(branch.files())) == ([(earlier, "waiting")], 1)


@pytest.mark.parametrize(("arguments", "code"), [((), 0), (("--id", "malformed"), 75)])
def test_the_exit_code_holds_when_the_output_cannot_be_written(branch, arguments, code):
    with Path("/dev/full").open("w") as full:
        process = branch.spawn("send", *arguments, stdin=PIPE, stdout=full, stderr=full)
    process.communicate(letter())

    assert (process.returncode, len(branch.files())) == (code, 0 if code else 1)


@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 75), (signal.SIGKILL, -9)])
def test_half_a_mail_never_waits_for_the_hub(branch, number, code):
    process = branch.spawn("send", stdin=PIPE)
    with process.stdin:
        process.stdin.write(large_letter(1))
        wait_until(branch.files)
        process.send_signal(number)

        assert (process.wait(60), branch.held()) == (code, [])


def test_the_mail_servers_pipe_sends_by_hash_and_survives_a_broken_installation(branch, tmp_path):
    def pipe(program, mail):
        return run([ROOT / "contrib/postfix/deskinlet-pipe", program, branch.folder], input=mail).returncode

    installed, mail = Path(sys.executable).with_name("deskinlet"), letter()

    assert [pipe(broken, mail) for broken in (tmp_path / "absent", "false")] == [75, 75]
    assert [pipe(installed, each) for each in (b"", mail)] == [65, 0]
    assert branch.held() == [(sha256(mail).hexdigest(), "waiting")]
