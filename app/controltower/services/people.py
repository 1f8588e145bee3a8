"""Inviting people, their passwords, and their roles."""

import re
import secrets
import time
import unicodedata
from typing import Annotated, Any, Literal, cast

from pydantic import AfterValidator, ConfigDict, Field
from sqlmodel import col, delete, update

from controltower.protocol.base import Shape
from controltower.rules.rights import Forbidden, Person, Rank, RankName
from controltower.rules.task import Refused
from controltower.services import passwords
from controltower.services.access import Access, digest_of, folded
from controltower.services.audit import note
from controltower.services.errors import NotFound
from controltower.store.account_tables import MembershipRow, PersonRow, TokenRow
from controltower.store.database import Transaction

INVITATION_SECONDS = 7 * 86_400
_ADMIN_TOKEN = "the admin token"  # no name has a space
NO_INVITATION = {"invitation_digest": None, "invitation_expires_at": None}


def valid_name(typed: str) -> str:
    name = unicodedata.normalize("NFKC", typed).strip()
    if not re.fullmatch(r"\w[\w.@+-]{0,63}", name):
        raise ValueError("must be up to 64 letters, digits and . _ - + @, with no space")
    return name


class NewPerson(Shape):
    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, AfterValidator(valid_name)] = Field(description="To sign in with. It never changes.")
    is_server_admin: bool = False
    adds_projects: bool = False


class PersonEdit(Shape):
    model_config = ConfigDict(extra="forbid")

    is_server_admin: bool | None = None
    adds_projects: bool | None = None
    disabled: bool | None = None


class PersonView(Shape):
    name: str
    status: Literal["active", "invited", "expired", "disabled"]
    is_server_admin: bool
    is_first_admin: bool
    adds_projects: bool
    has_password: bool
    has_single_sign_on: bool
    roles: dict[str, RankName] = Field(description="By project")


class MemberView(Shape):
    name: str
    role: RankName
    disabled: bool = False


def name_of(rank: int) -> RankName:
    return cast(RankName, Rank(rank).name.lower())


def set_columns(transaction: Transaction, name: str, **columns: Any) -> None:
    transaction.run(update(PersonRow).where(col(PersonRow.name) == name).values(columns))


class People:
    def __init__(self, access: Access) -> None:
        self._access, self.guesses = access, passwords.Guesses()

    @property
    def any_password(self) -> bool:
        return any(row.password_hash for row in self._access.directory.people.values())

    def everyone(self) -> list[PersonView]:
        return [self.view(row.name) for _, row in sorted(self._access.directory.people.items())]

    def view(self, name: str) -> PersonView:
        row = self._access.row(name)
        is_first, ranks = row.name == self._access.first_admin, self._access.directory.ranks.get(row.name, {})
        status: Any = "invited" if (row.invitation_expires_at or 0) > time.time() else "expired"
        if is_first or row.password_hash or row.identity:
            status = "active"
        return PersonView(
            name=row.name,
            status="disabled" if row.disabled and not is_first else status,
            is_server_admin=row.is_server_admin or is_first,
            is_first_admin=is_first,
            adds_projects=row.adds_projects,
            has_password=bool(row.password_hash),
            has_single_sign_on=bool(row.identity),
            roles={project_id: name_of(rank) for project_id, rank in ranks.items()},
        )

    async def invite(self, new: NewPerson) -> str:
        """Gives the invitation's code, which is not stored."""
        code, row = secrets.token_urlsafe(24), PersonRow(**dict(new), created_at=time.time())

        def write(transaction: Transaction) -> None:
            transaction.add(row)
            set_columns(transaction, row.name, **_invitation(code))
            note(transaction, "invite", ", ".join([new.name, *(right for right, on in new if on is True)]))

        async with self._access.editing:
            if taken := self._access.directory.people.get(folded(new.name)):
                raise Refused(f"There is already somebody called {taken.name}. Reset them for a new link.")
            await self._access.store(write)
        return code

    async def reset(self, name: str, by: Person) -> str:
        """Ends every way in that the person had, and invites them again. Their roles stay."""
        code, row = secrets.token_urlsafe(24), self._another(name, by)

        def write(transaction: Transaction) -> None:
            self._shut_out(transaction, row.name)
            set_columns(transaction, row.name, password_hash=None, identity=None, **_invitation(code))
            note(transaction, "reset-person", row.name)

        async with self._access.editing:
            if self._access.person(row.name) is None:
                raise Refused(f"{row.name} is disabled. Enable them first.")
            await self._access.store(write)
        return code

    async def change(self, name: str, edit: PersonEdit, by: Person) -> PersonView:
        row, columns = self._another(name, by), edit.model_dump(exclude_none=True)

        def write(transaction: Transaction) -> None:
            set_columns(transaction, row.name, **columns)
            if edit.disabled:
                self._shut_out(transaction, row.name)
            note(transaction, "change-person", f"{row.name}: {edit.model_dump_json(exclude_none=True)}")

        if columns:
            async with self._access.editing:
                await self._access.store(write)
        return self.view(row.name)

    def _another(self, name: str, by: Person) -> PersonRow:
        row = self._access.row(name)
        if row.name == self._access.first_admin:
            raise Refused(f"{row.name} holds the admin token, and is always a server admin.")
        if row.name == by.name:
            raise Refused("You would lock yourself out. Ask another server admin.")
        return row

    def _shut_out(self, transaction: Transaction, name: str) -> None:
        self._access.end_sessions(transaction, name)
        transaction.run(delete(TokenRow).where(col(TokenRow.name) == name))
        set_columns(transaction, name, **NO_INVITATION)

    def invited(self, code: str) -> PersonRow:
        digest = digest_of(code.strip())
        for row in self._access.directory.people.values():
            if row.invitation_digest == digest and (row.invitation_expires_at or 0) > time.time():
                return row
        raise NotFound("This invitation was used, replaced or has expired. Ask a server admin for a new one.")

    async def accept(self, code: str, password: str) -> str:
        """Gives a session."""
        self.invited(code)
        hashed = await passwords.hashed(password)
        async with self._access.editing:
            name = self.invited(code).name
            session = await self._access.open_session(
                name,
                "with an invitation",
                lambda transaction: set_columns(transaction, name, password_hash=hashed, **NO_INVITATION),
            )
        self.guesses.succeeded(name)
        return session

    async def _proves(self, name: str, password: str) -> bool:
        self.guesses.begin(name)
        stored = self._access.row(name).password_hash if self._access.person(name) else None
        if await passwords.matches(password, stored):
            self.guesses.succeeded(name)
            return True
        self.guesses.failed(name)
        # What was typed as a name may be a password, so only a known name is recorded.
        known = self._access.directory.people.get(folded(name))
        await self._access.record("failed-sign-in", known.name if known else "an unknown name")
        return False

    async def sign_in(self, name: str, password: str) -> str | None:
        before = self._access.directory.people.get(folded(name))
        if not (await self._proves(name, password) and before):
            return None
        async with self._access.editing:
            if not self._still_has_password(before):
                return None
            return await self._access.open_session(before.name, "with a password")

    async def sign_in_as_first_admin(self, token: str) -> str | None:
        self.guesses.begin(_ADMIN_TOKEN)
        if session := await self._access.sign_in(token):
            self.guesses.succeeded(_ADMIN_TOKEN)
        else:
            await self._access.record("failed-sign-in", _ADMIN_TOKEN)
        return session

    def _still_has_password(self, before: PersonRow) -> bool:
        """Hashing takes a while, in which the person may have been disabled or reset."""
        now = self._access.row(before.name)
        return bool(self._access.person(now.name)) and (now.password_hash, now.invitation_digest) == (
            before.password_hash,
            before.invitation_digest,
        )

    async def change_password(self, name: str, current: str, new: str, session: str) -> None:
        """Ends every session but this one."""
        before = self._access.row(name)
        if before.password_hash and not await self._proves(name, current):
            raise Forbidden("That is not your current password.")
        hashed = await passwords.hashed(new)

        def write(transaction: Transaction) -> None:
            set_columns(transaction, name, password_hash=hashed)
            self._access.end_sessions(transaction, name, but=session)
            note(transaction, "change-password")

        async with self._access.editing:
            if not self._still_has_password(before):
                raise Refused("Your account has just changed. Sign in again.")
            await self._access.store(write)

    def members(self, project_id: str) -> list[MemberView]:
        return [
            MemberView(name=person.name, role=person.roles[project_id], disabled=person.status == "disabled")
            for person in self.everyone()
            if project_id in person.roles
        ]

    async def set_role(self, project_id: str, name: str, role: RankName | None) -> None:
        """None takes the person out of the project."""
        name = self._access.row(name).name

        def write(transaction: Transaction) -> None:
            held = col(MembershipRow.project_id) == project_id, col(MembershipRow.name) == name
            transaction.run(delete(MembershipRow).where(*held))
            if role:
                transaction.add(
                    MembershipRow(project_id=project_id, name=name, rank=Rank[role.upper()].value)
                )
            note(transaction, "set-role", f"{name}: {role or 'none'}", project_id=project_id)

        await self._access.store(write)


def _invitation(code: str) -> dict[str, Any]:
    return {"invitation_digest": digest_of(code), "invitation_expires_at": time.time() + INVITATION_SECONDS}
