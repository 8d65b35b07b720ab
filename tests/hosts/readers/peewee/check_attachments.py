from email.message import EmailMessage

import blob_desk
import desk
import pytest
import test_conformance

import deskinlet
from deskinlet.testing import deliver


@pytest.fixture
def inlet(inlet, inlet_clock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob_desk.Blob.create_table()
    return deskinlet.Inlet.from_env(plugins=[blob_desk], clock=inlet_clock)


@pytest.fixture
def screenshot():
    mail = EmailMessage()
    mail.set_content('<p>Look <img src="cid:shot"></p>', "html")
    mail.add_related(b"pixels", "image", "png", cid="<shot>", filename="shot.png")
    return bytes(mail)


class TestBlobDesk(test_conformance.TestDesk):
    def read_attachments(self, conversation_id):
        return [(blob_desk.BLOBS / blob.ref).read_bytes() for blob in blob_desk.Blob.filter(ticket_id=conversation_id)]


def test_inline_image_points_at_its_blob(inlet, screenshot):
    key = deliver(inlet, screenshot).key
    (path,) = (blob_desk.BLOBS / key).iterdir()
    assert path.read_bytes() == b"pixels"
    assert f'src="/files/{key}/{path.name}"' in desk.Comment.get().body


def test_erasing_a_mail_deletes_its_blobs(inlet, screenshot):
    erased, kept = (deliver(inlet, b"From: %b@example.org\n" % name + screenshot).key for name in (b"ada", b"bob"))

    inlet.deliveries.erase("ada@example.org")

    assert [(blob_desk.BLOBS / key).exists() for key in (erased, kept)] == [False, True]
    assert [blob.ref.partition("/")[0] for blob in blob_desk.Blob.select()] == [kept]


def test_mail_waits_while_the_store_is_down(inlet, inlet_clock, screenshot):
    blob_desk.BLOBS.touch()
    assert deliver(inlet, screenshot).reason == "try-later"
    blob_desk.BLOBS.unlink()
    inlet_clock.advance(10)
    assert deliver(inlet, screenshot).state == "stored"
