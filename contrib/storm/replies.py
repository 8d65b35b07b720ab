"""Gathers what the count needs to know of replies: from the helpdesk's tables, and from the receiving servers."""

from collections import Counter, defaultdict
from email.utils import parseaddr

from contrib.storm.count import Reply, fingerprint
from contrib.storm.inboxes import Inbox
from contrib.storm.installation import Installation
from contrib.storm.mailboxes import SENT, Gmail, Mailbox, Microsoft
from deskinlet.testing.header import headers
from deskinlet.testing.outgoing import Outgoing

WAYS = (Gmail.way, Microsoft.way, "imap", Inbox.way)


def committed(site: Installation) -> dict[str, Reply]:
    """The replies in the helpdesk's table, by id."""
    ways = {inbox.name: inbox.way for inbox in site.inboxes}
    shown = {each.id: each.state for each in site.inlet.outgoing.list()}
    heard = defaultdict(list)
    for id, state in site.desk.sql("SELECT reply, state FROM result ORDER BY position"):
        heard[id].append(state)
    rows = site.desk.sql("SELECT id, source, recipient FROM reply")
    return {id: Reply(ways[source], parseaddr(to)[1], tuple(heard[id]), shown.get(id)) for id, source, to in rows}


def received(site: Installation) -> list[tuple[str, str, str]]:
    """The id, the way and the recipient of each copy that a server has taken."""
    return [
        (headers(mail.data)["Subject"], way, recipient) for way, mail in _taken(site) for recipient in mail.recipients
    ]


def figures(site: Installation) -> dict[str, int]:
    """What shows that replies met the storm. Each must be at least 1."""
    replies, copies = committed(site), received(site)
    by_way = Counter(way for _, way, _ in copies)
    unanswered = Counter(way for id, way, _ in copies if id in replies and "unknown" in replies[id].heard)
    in_sent = {place.mail for mailbox in site.all(Mailbox) for place in mailbox.look() if place.folder == SENT}
    return {
        "replies": len(replies),
        "replies_from_the_hook": site.count("reply WHERE in_hook"),
        "replies_of_agents": site.count("reply WHERE NOT in_hook"),
        "replies_rolled_back": site.desk.rolled_back,
        **{f"received_by_{way}": by_way[way] for way in WAYS},
        **{f"lost_answers_{way}": unanswered[way] for way in WAYS},
        "echoes": sum(fingerprint(mail.data) in in_sent for _, mail in _taken(site)),
    }


def _taken(site: Installation) -> list[tuple[str, Outgoing]]:
    servers = [*site.smtp.items(), *((each.way, each.box) for each in (*site.all(Gmail), *site.all(Microsoft)))]
    return [(way, mail) for way, server in servers for mail in list(server.outgoing)]
