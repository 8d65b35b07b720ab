import pytest

from tests.mail.samples import html, plain, read

WROTE = "On Mon, 2 Mar 2026 at 09:00, Support <support@example.com> wrote:"
OUTLOOK = "From: Support <support@example.com>\nSent: Monday, March 2, 2026 9:00 AM\nTo: Customer\nSubject: Order"


def reply_text(text, subject="Re: Order"):
    return read(f"To: support@example.com\nSubject: {subject}\n{plain(text)}").reply_text


@pytest.mark.parametrize(
    "introduction",
    [
        WROTE,
        "On Mon, 2 Mar 2026 at 09:00, The Support Team <\nsupport@example.com> wrote:",
        "On Mon, 2 Mar 2026 at 09:00, The Support Team <support@example.com>\nwrote:",
        "On Mon, 2 Mar 2026 at 09:00, The Support Team <support@example.com\n> wrote:",
        "On Monday, March 2, 2026, Support <support@example.com> wrote:",
        "Am Mo., 2. März 2026 um 09:00 Uhr schrieb Support <support@example.com>:",
        "Support <support@example.com> schrieb am Mo., 2. März 2026, 09:00:",
        "Le lun. 2 mars 2026 à 09:00, Support <support@example.com> a écrit\xa0:",
        "El lun, 2 mar 2026 a las 9:00, Support (<support@example.com>) escribió:",
        "Il giorno lun 2 mar 2026 alle ore 09:00 Support <support@example.com> ha scritto:",
        "Em seg., 2 de mar. de 2026 às 09:00, Support <support@example.com> escreveu:",
        "Op ma 2 mrt 2026 om 09:00 schreef Support <support@example.com>:",
        "Den mån 2 mars 2026 kl 09:00 skrev Support <support@example.com>:",
        "ma 2.3.2026 klo 9.00 Support (support@example.com) kirjoitti:",
        "pon., 2 mar 2026 o 09:00 Support <support@example.com> napisał(a):",
        "пн, 2 мар. 2026\u202fг. в 09:00, Support <support@example.com>:",
        "Support <support@example.com>, 2 Mar 2026 Pzt, 09:00 tarihinde şunu yazdı:",
        "2026年3月2日(月) 9:00 Support <support@example.com>:",
        "Support <support@example.com> 于2026年3月2日周一 09:00写道：",
        "2026년 3월 2일 (월) 오전 9:00, Support <support@example.com>님이 작성:",
        "\u202bבתאריך יום ב׳, 2 במרץ 2026 ב-9:00 מאת Support <\u202asupport@example.com\u202c\u200f>:\u202c",
        "-----Original Message-----",
        f"________________________________\n{OUTLOOK}",
        "Von: Support\nGesendet: Montag, 2. März 2026 09:00\nAn: Kunde\nBetreff: Bestellung",
        "De\xa0: Support\nEnvoyé\xa0: lundi 2 mars 2026 09:00\nÀ\xa0: Client\nObjet\xa0: Commande",
        "*From:* Support\n*Date:* 2 March 2026\n*To:* Customer\n*Subject:* Order",
        "发件人: Support\n发送时间: 2026年3月2日 9:00\n收件人: Customer\n主题: Order",
    ],
)
@pytest.mark.parametrize("mark", ["> ", ""])
def test_history_is_dropped_in_the_common_clients_and_languages(introduction, mark):
    assert reply_text(f"It works now.\n\n{introduction}\n\n{mark}Please try again.\n{mark}Support") == "It works now."


def test_history_is_dropped_from_html():
    page = f"<div>It works.</div><div>{WROTE.replace('<', '&lt;')}<br><blockquote>Try.</blockquote></div>"
    assert read(f"In-Reply-To: <a@x>\n{html(page)}").reply_text == "It works."


def test_an_answer_below_the_quote_is_kept():
    assert reply_text(f"Hello,\n\n{WROTE}\n> Which size?\n\nLarge.") == "Hello,\n\nLarge."


def test_answers_between_quotes_keep_their_questions():
    answers = f"{WROTE}\n> Which size?\nLarge.\n> Which colour?\nBlue."
    assert reply_text(f"{answers}\n\n{WROTE}\n> An older mail") == answers


def test_a_line_just_above_the_introduction_is_kept():
    line = "On 1 March 2026 I ordered a jacket and it has still not come"
    assert reply_text(f"{line}\n{WROTE}\n> Hello") == line
    assert reply_text(f"{line}\nSupport <support@example.com> wrote:\n> Hello") == line


def test_pasted_output_above_the_history_is_kept():
    assert reply_text(f"I get this\n> Error 500\n\n{WROTE}\n> Try again.") == "I get this\n> Error 500"


@pytest.mark.parametrize(
    "text",
    [
        f"{WROTE}\n> Only a quote.",
        f"{OUTLOOK}\n\nWhich size?\n\nLarge.",
        f"Hello,\n\n{OUTLOOK}\n\nWhich size?\n\nLarge.",
        f"My answers are below.\n\n{OUTLOOK}\n\nWhich size? Large.",
        f"Antworten in Rot.\n\n{OUTLOOK}\n\nWhich size? Large.",
        f"Thanks.\n\n{WROTE}\n\n    Which size?\n\nLarge.",
        f"I was sent this:\n\n{OUTLOOK}\n\nPay now.",
        f"Is this real?\n\n---------- Forwarded message ---------\n{OUTLOOK}\n\nPay now.",
        f"Is this real?\n\n> Begin forwarded message:\n>\n> {WROTE}\n> Pay now.",
        "I ran\n\n> npm install",
        f"{WROTE}\n> What did you run?\n\nThis:\n> npm install",
        "Please rebook.\n\nFrom: Berlin\nTo: Paris\nDate: 2 March 2026\n\nTwo seats.",
        "Hello.\n\nOn 2 March 2026 your colleague wrote:\n\nWe will refund you.\n\nNothing came.",
        f"Get Outlook for iOS<https://example.net>\n________\n{OUTLOOK}\n\nWhich size?\n\nLarge.",
        f"Hi Support\n\nSent from my iPhone\n\n{WROTE}\n\nWhich size?\n\nLarge.",
        f"CAUTION: This email came from outside.\nDo not click links.\n\n{OUTLOOK}\n\nWhich size?\n\nLarge.",
        f"See my comments.\n\n{OUTLOOK}\n\nWhich size? Large.",
        f"Respostas em vermelho.\n\n{OUTLOOK}\n\nWhich size? Large.",
        f"All answered.\n\n{OUTLOOK}\n\nWhich size?\n[Customer] Large.",
        f"Answers in red.\n\n{WROTE}\n> Which size? *Large*",
        f"{WROTE}\n> What do you see?\n\nThis is what I get\n\n> Error 500",
        f"{WROTE}\n> How many?\n\n>500 users\n\nRegards",
        f"Look.\n\nPoczątek przekazywanej wiadomości:\n\n> {WROTE}\n> Pay now.",
        "Hello.\n-----\nSteps\n-----\nFrom: the menu, pick Export.",
    ],
)
def test_in_doubt_everything_is_kept(text):
    assert reply_text(text) == text


def test_a_marked_copy_under_an_outlook_header_may_have_an_answer_below():
    assert reply_text(f"Thanks.\n\n{OUTLOOK}\n\n> Which size?\n\nLarge.") == "Thanks.\n\nLarge."


@pytest.mark.parametrize("subject", ["FW: Invoice", "[EXTERNAL] [Ticket] FW: Invoice", "EXT: İLT: Invoice"])
def test_a_forwarded_mail_is_kept(subject):
    text = f"Is this real?\n\n{OUTLOOK}\n\nPay now."
    assert read(f"In-Reply-To: <a@x>\nSubject: {subject}\n{plain(text)}").reply_text == text


@pytest.mark.parametrize("mark", ["> ", ""])
def test_a_third_partys_mail_is_kept_whatever_the_subject(mark):
    copy = f"{OUTLOOK.replace('support@example.com', 'billing@example.net')}\n\nPay now."
    text = f"Is this real?\n\n{mark}" + copy.replace("\n", f"\n{mark}")
    assert reply_text(text) == text


@pytest.mark.parametrize("copy", [f"{OUTLOOK}\n\nWe will refund you.", f"{WROTE}\n> We will refund you."])
def test_a_first_mail_has_no_history(copy):
    text = f"You promised.\n\n{copy}\n\nNothing came."
    assert reply_text(text, subject="Refund") == text


@pytest.mark.parametrize(
    "line", ["On 3 March 2026 at 14:00 I will be at home for the delivery", "2026年3月5日 14:00 " + "我在家" * 12]
)
def test_a_sentence_with_a_time_is_no_part_of_the_introduction(line):
    assert reply_text(f"{line}\nSupport <support@example.com> wrote:\n> Hello") == line


@pytest.mark.parametrize(
    "history",
    [
        "Quoting Support <support@example.com>:\n\n> Try.",
        "Mar 2, 2026, 09:00 by support@example.com:\n\n> Try.",
        "Missatge de Support <support@example.com> del dia dl., 2 de març 2026 a les 9:00:\n\n> Try.",
        "> Support <support@example.com> hat am 02.03.2026 09:00 CET geschrieben:\n>\n> Try.",
        "-------- Original message --------From: Support <support@example.com> Date: 3/2/26 Subject: Order Try.",
        "  On Mon, Mar 2, 2026 at 9:00 AM, Support<support@example.com> wrote:   Try.",
    ],
)
def test_history_is_dropped_in_rarer_clients(history):
    assert reply_text(f"It works.\n\n{history}") == "It works."


def test_a_contact_form_is_no_history():
    text = "New enquiry\n\nFrom: customer@example.org\nDate: 2 March 2026\nSubject: Order\n\nWhere is it?"
    assert reply_text(text, subject="Contact form") == text
