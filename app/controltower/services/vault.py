"""Encrypts what the database must not hold in the clear."""

import base64
import hmac
from functools import cached_property
from typing import TYPE_CHECKING

from controltower.rules.task import Refused

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class Vault:
    def __init__(self, secret: bytes) -> None:
        self._key = base64.urlsafe_b64encode(hmac.digest(secret, b"vault", "sha256"))

    @cached_property
    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet  # large, and many servers store no credential

        return Fernet(self._key)

    def seal(self, text: str) -> str:
        return self._cipher.encrypt(text.encode()).decode()

    def open(self, sealed: str) -> str:
        from cryptography.fernet import InvalidToken

        try:
            return self._cipher.decrypt(sealed).decode()
        except InvalidToken:
            raise Refused(
                "A stored credential was encrypted with another `secret` file than the one in the data "
                "folder. Put that file back, or enter the credential again."
            ) from None
