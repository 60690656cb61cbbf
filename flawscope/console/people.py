"""Who may do what: roles, passwords, one-time links and sessions."""

import hashlib
import secrets
import sqlite3
import threading
import time
import unicodedata
from dataclasses import dataclass
from typing import Any

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from flawscope.console.database import Database, audit
from flawscope.errors import ConsoleError

ROLES = VIEWER, OPERATOR, ENGINEER = "viewer", "operator", "engineer"  # Each may do what those before it may.
LEAST_PASSWORD, _MOST_PASSWORD, _MOST_NAME = 10, 200, 60
_DAY = 86400
SESSION_SECONDS = {VIEWER: 90 * _DAY, OPERATOR: _DAY // 2, ENGINEER: _DAY // 2}  # A wall panel stays signed in.
_GUESS_SECONDS = 900
# Wrong passwords in that time. The first limit is the lowest, so that one stranger cannot shut a person out.
_MOST_GUESSES = {"name = :name AND peer = :peer": 5, "peer = :peer": 20, "name = :name": 50}

_hasher, _hashing = PasswordHasher(), threading.Lock()  # Each hash takes 64 MB.


@dataclass(frozen=True)
class Person:
    name: str
    role: str

    def may(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _issue(database: sqlite3.Connection, kind: str, name: str | None, seconds: float) -> str:
    database.execute("DELETE FROM tokens WHERE expires < ?", (time.time(),))
    token = secrets.token_urlsafe(32)
    database.execute("INSERT INTO tokens VALUES (?, ?, ?, ?)", (_digest(token), kind, name, time.time() + seconds))
    return token


def _plain(text: str) -> str:
    """The same on every keyboard."""
    return unicodedata.normalize("NFKC", text)


def _checked_name(name: str) -> str:
    name = " ".join(_plain(name).split())
    if not 0 < len(name) <= _MOST_NAME or not name.isprintable():
        raise ConsoleError(f"Give a name of 1 to {_MOST_NAME} characters.")
    return name


def _hashed(password: str) -> str:
    if not LEAST_PASSWORD <= len(password) <= _MOST_PASSWORD:
        raise ConsoleError(f"Choose a password of {LEAST_PASSWORD} to {_MOST_PASSWORD} characters.")
    with _hashing:
        return _hasher.hash(_plain(password))


class People:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[dict[str, Any]]:
        return self._database.rows("SELECT name, role, password IS NOT NULL AS joined FROM people ORDER BY name")

    def first_invitation(self) -> str | None:
        """Only while there is no engineer. It ends any earlier one."""
        with self._database.changing() as database:
            database.execute("DELETE FROM tokens WHERE name IS NULL")
            return None if _engineers(database) else _issue(database, "invitation", None, _DAY)

    def invite(self, name: str, role: str | None, by: str) -> str:
        """A person who exists keeps the old password until the link is used."""
        with self._database.changing() as database:
            known = database.execute("SELECT * FROM people WHERE name = ?", (name := _checked_name(name),)).fetchone()
            name, role = (known["name"], role or known["role"]) if known else (name, role)
            database.execute("INSERT OR IGNORE INTO people VALUES (?, ?, NULL)", (name, VIEWER))
            _give_role(database, name, role)
            database.execute("DELETE FROM tokens WHERE kind = 'invitation' AND name = ?", (name,))
            audit(database, by, None, f"invited {name} as {role}")
            return _issue(database, "invitation", name, _DAY)

    def invitation(self, token: str) -> dict[str, Any]:
        query = "SELECT name FROM tokens WHERE digest = ? AND kind = 'invitation' AND expires > ?"
        if (found := self._database.row(query, _digest(token), time.time())) is None:
            raise ConsoleError("This link was used, or has expired. Ask an engineer for a new one.")
        return found

    def accept(self, token: str, name: str, password: str) -> str:
        """Gives a session. `name` counts only for the first engineer."""
        invited = self.invitation(token)["name"]
        name, hashed = invited or _checked_name(name), _hashed(password)
        with self._database.changing() as database:
            if not database.execute("DELETE FROM tokens WHERE digest = ?", (_digest(token),)).rowcount:
                raise ConsoleError("This link was just used. Ask an engineer for a new one.")
            if not invited:
                database.execute("INSERT OR REPLACE INTO people VALUES (?, ?, NULL)", (name, ENGINEER))
            return _with_password(database, name, hashed)

    def sign_in(self, name: str, password: str, peer: str) -> str:
        name = " ".join(_plain(name).split())[: _MOST_NAME + 1]
        guess = {"time": time.time(), "name": name, "peer": peer}
        with self._database.changing() as database:  # It is counted first, so that guesses at one moment count too.
            database.execute("DELETE FROM guesses WHERE time < ?", (time.time() - _GUESS_SECONDS,))
            for test, most in _MOST_GUESSES.items():
                if database.execute(f"SELECT count(*) FROM guesses WHERE {test}", guess).fetchone()[0] >= most:
                    raise ConsoleError("There were too many wrong passwords. Try again in 15 minutes.")
            database.execute("INSERT INTO guesses VALUES (:time, :name, :peer)", guess)
        person = self._database.row("SELECT * FROM people WHERE name = ? AND password IS NOT NULL", name)
        try:
            with _hashing:
                if person is None:
                    _hasher.hash(password)  # An unknown name takes as long.
                    raise VerificationError
                _hasher.verify(person["password"], _plain(password))
        except VerificationError:
            raise ConsoleError("The name or the password is wrong.") from None
        with self._database.changing() as database:
            database.execute("DELETE FROM guesses WHERE name = :name AND peer = :peer", guess)
            return _issue(database, "session", person["name"], SESSION_SECONDS[person["role"]])

    def change_password(self, person: Person, old: str, new: str, peer: str) -> str:
        self.sign_in(person.name, old, peer)
        hashed = _hashed(new)
        with self._database.changing() as database:
            return _with_password(database, person.name, hashed)

    def of_session(self, token: str) -> Person | None:
        joined = "FROM tokens JOIN people USING (name) WHERE digest = ? AND kind = 'session' AND expires > ?"
        found = self._database.row(f"SELECT name, role {joined}", _digest(token), time.time())
        return Person(**found) if found else None

    def sign_out(self, token: str) -> None:
        self._database.rows("DELETE FROM tokens WHERE digest = ?", _digest(token))

    def set_role(self, name: str, role: str | None, by: str) -> None:
        """None removes the person. What they did keeps their name."""
        with self._database.changing() as database:
            if not database.execute("SELECT 1 FROM people WHERE name = ? COLLATE BINARY", (name,)).fetchone():
                raise ConsoleError(f"There is nobody called {name}.")
            _give_role(database, name, role or VIEWER)
            if role is None:
                database.execute("DELETE FROM people WHERE name = ?", (name,))
                database.execute("DELETE FROM tokens WHERE name = ?", (name,))
            audit(database, by, None, f"made {name} {role}" if role else f"removed {name}")


def _engineers(database: sqlite3.Connection) -> list[str]:
    query = "SELECT name FROM people WHERE role = ? AND password IS NOT NULL"
    return [row["name"] for row in database.execute(query, (ENGINEER,))]


def _give_role(database: sqlite3.Connection, name: str, role: str | None) -> None:
    if role not in ROLES:
        raise ConsoleError(f"Choose a role: {', '.join(ROLES)}.")
    if role != ENGINEER and _engineers(database) == [name]:
        raise ConsoleError(f"{name} is the only engineer. Make another one first.")
    if database.execute("UPDATE people SET role = ? WHERE name = ? AND role != ?", (role, name, role)).rowcount:
        database.execute("DELETE FROM tokens WHERE name = ? AND kind = 'session'", (name,))  # Its length goes by role.


def _with_password(database: sqlite3.Connection, name: str, hashed: str) -> str:
    """Ends the person's sessions, and gives a new one."""
    role = database.execute("UPDATE people SET password = ? WHERE name = ? RETURNING role", (hashed, name)).fetchall()
    database.execute("DELETE FROM tokens WHERE name = ?", (name,))
    database.execute("DELETE FROM guesses WHERE name = ?", (name,))
    audit(database, name, None, "chose a password")
    return _issue(database, "session", name, SESSION_SECONDS[role[0]["role"]])
