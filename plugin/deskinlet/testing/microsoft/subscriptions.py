"""Graph's answers to the calls that make, renew and end subscriptions."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta
from typing import get_args

from deskinlet.testing.base import NotSimulated
from deskinlet.testing.microsoft import refusals
from deskinlet.testing.microsoft.api import wants_immutable_ids
from deskinlet.testing.microsoft.context import Context
from deskinlet.testing.microsoft.entra import Grant
from deskinlet.testing.microsoft.mailbox import Mailbox
from deskinlet.testing.microsoft.notifications import Notifications, Subscription
from deskinlet.testing.microsoft.query import moment
from deskinlet.testing.microsoft.refusals import GraphError, Refused, invalid
from deskinlet.testing.microsoft.store import ChangeType
from deskinlet.testing.server import Json, Reply, Request

SHORTEST_LIFE = timedelta(minutes=45)
LONGEST_CLIENT_STATE, MOST_FOR_A_MAILBOX = 128, 1000
REQUIRED = ("changeType", "resource", "notificationUrl", "expirationDateTime")
GONE = GraphError(404, "ResourceNotFound", "The object was not found.")
FORBIDDEN = GraphError(403, "ExtensionError", f"Status Code: Forbidden; Reason: {refusals.ACCESS_DENIED.message}")


def fields(request: Request) -> Json:
    try:
        if isinstance(body := json.loads(request.body), dict):
            return body
    except ValueError:
        pass
    raise invalid("The body is not a JSON object.")


class Subscriptions:
    def __init__(self, context: Context, notifications: Notifications, grant: Grant, request: Request) -> None:
        self._context = context
        self._notifications = notifications
        self._grant = grant
        self._request = request

    def own(self) -> list[Subscription]:
        """A user sees their own subscriptions, and the application everyone's."""
        return [each for each in self._notifications.live() if self._grant.user in (None, each.user)]

    def create(self, mailbox: Mailbox, folder_key: str | None) -> Reply:
        """Call without the lock, as the webhook may take its time over the handshake."""
        asked = fields(self._request)
        if extra := asked.keys() - {*REQUIRED, "lifecycleNotificationUrl", "clientState", "latestSupportedTlsVersion"}:
            raise NotSimulated(f"{min(extra)} on a subscription")
        if missing := [name for name in REQUIRED if not isinstance(asked.get(name), str)]:
            raise invalid(f"{missing[0]} is a required property for subscription creation.", "InvalidRequest")
        if not set(asked["changeType"].split(",")) <= set(get_args(ChangeType)):
            raise invalid("changeType is a list of created, updated and deleted.", "InvalidRequest")
        if len(str(asked.get("clientState"))) > LONGEST_CLIENT_STATE:
            raise invalid(f"clientState has at most {LONGEST_CLIENT_STATE} characters.", "InvalidRequest")
        expires, lifecycle_url = self._expiry(asked), asked.get("lifecycleNotificationUrl")
        for url in (asked["notificationUrl"], *filter(None, [lifecycle_url])):
            self._validate(url)
        with self._context.lock:
            folder = mailbox.store.folder(folder_key) if folder_key else None
            if folder_key and not folder:
                raise Refused(refusals.NOT_FOUND)
            subscription = Subscription(
                id=str(uuid.uuid4()),
                mailbox=mailbox,
                folder=folder,
                user=self._grant.user,
                resource=asked["resource"],
                change_type=asked["changeType"],
                url=asked["notificationUrl"],
                lifecycle_url=lifecycle_url,
                client_state=asked.get("clientState"),
                expires=expires,
                immutable_ids=wants_immutable_ids(self._request),
            )
            self._make_room(subscription)
            self._notifications.subscriptions.append(subscription)
            return Reply(subscription.json(), 201)

    def answer(self, method: str, subscription: Subscription | None) -> Reply:
        if method == "subscriptions.list":
            return Reply({"value": [each.json() | {"clientState": None} for each in self.own()]})
        if subscription not in self.own() or subscription is None:
            raise Refused(GONE)
        match method:
            case "subscriptions.delete":
                self._notifications.subscriptions.remove(subscription)
                return Reply(status=204)
            case "subscriptions.reauthorize":
                subscription.paused = False
                return Reply(status=204)
            case "subscriptions.renew":
                if (asked := fields(self._request)).keys() != {"expirationDateTime"}:
                    raise NotSimulated("a change to anything but a subscription's expirationDateTime")
                subscription.expires = self._expiry(asked)
                subscription.paused = subscription.warned = False
        return Reply(subscription.json())

    def _expiry(self, asked: Json) -> datetime:
        now, minutes = self._context.clock.now(), self._context.quirks.subscription_minutes
        if (expires := moment(asked["expirationDateTime"])) > now + timedelta(minutes=minutes):
            raise invalid(f"Subscription expiration can only be {minutes} minutes in the future.", "ExtensionError")
        return max(expires, now + SHORTEST_LIFE).astimezone(UTC)

    def _validate(self, url: object) -> None:
        if not isinstance(url, str) or not re.fullmatch(r"https://[!-~]+", url):
            raise invalid("A notification URL must use HTTPS.", "InvalidRequest")
        if not self._notifications.shakes_hands(url):
            raise invalid("Subscription validation request failed.", "ValidationError")

    def _make_room(self, new: Subscription) -> None:
        others = self._notifications.live(new.mailbox)
        if len(others) >= MOST_FOR_A_MAILBOX:
            raise Refused(GraphError(403, "ExtensionError", "The mailbox has reached its limit of subscriptions."))
        for other in () if self._context.quirks.duplicate_subscriptions else others:
            if (other.user, other.folder, other.change_type) == (new.user, new.folder, new.change_type):
                message = f"Subscription Id {other.id} already exists for the requested combination"
                raise Refused(GraphError(409, "Conflict", message))
