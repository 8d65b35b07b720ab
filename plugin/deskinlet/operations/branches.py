"""`inlet.branches`: the hub's branches, their tokens, and the mail that they hand over."""

from __future__ import annotations

import builtins
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from deskinlet.errors import DeskinletError, NotFound
from deskinlet.ledger import Ledger
from deskinlet.ledger.tables import SourceRow

_NAME = re.compile(r"[A-Za-z0-9_-]+")


@dataclass(frozen=True, kw_only=True)
class Branch:
    name: str
    tenant: str
    state: str
    """`active` or `revoked`."""
    token_issued_at: datetime


class Branches:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def add(self, name: str, *, tenant: str = "", ours: Iterable[str] = ()) -> str:
        """Add a branch and return its token. Only the token's hash is kept."""
        if not _NAME.fullmatch(name):
            raise DeskinletError("A branch's name has only ASCII letters, digits, _ and -.")
        self._ledger.tenants.require_open(tenant)
        token = _new_token()
        with self._ledger.transaction():
            source = self._ledger.sources.ensure("relay", name, tenant)
            self._ledger.desks.add(source, ours)
            if not self._ledger.branches.add(source.id, _hash(token)):
                raise DeskinletError(
                    f'{source.name} exists. For a new token, run "deskinlet relay branch rotate {source.name}".'
                )
        return token

    def list(self) -> builtins.list[Branch]:
        rows, sources = self._ledger.branches.all(), self._ledger.sources.all()
        return [
            Branch(
                name=sources[row.source_id].name,
                tenant=sources[row.source_id].tenant,
                state="active" if row.token_hash else "revoked",
                token_issued_at=row.issued_at,
            )
            for row in rows
        ]

    def rotate(self, name: str) -> str:
        """Replace a branch's token, or give a revoked branch one again. Its ids stay known."""
        token = _new_token()
        self._ledger.branches.reissue(self._find(name).id, _hash(token))
        return token

    def revoke(self, name: str) -> None:
        self._ledger.branches.revoke(self._find(name).id)

    def authenticate(self, token: str | None) -> SourceRow | None:
        return self._ledger.branches.holder(_hash(token)) if token else None

    def _find(self, name: str) -> SourceRow:
        if source := self._ledger.sources.find("relay", name):
            return source
        raise NotFound('No branch has that name. "deskinlet relay branch list" shows them.')


def _new_token() -> str:
    return "dkb_" + secrets.token_urlsafe(32)


def _hash(token: str) -> str:
    # 256 random bits need no salt and no stretching.
    return sha256(token.encode(errors="replace")).hexdigest()
