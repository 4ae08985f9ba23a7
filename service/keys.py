"""Which tenant a key belongs to."""

import hashlib
import hmac
import ipaddress
import secrets
from logging import WARNING
from pathlib import Path

from service.errors import StartupError
from service.logs import log
from service.settings import Settings
from service.store.files import write_durably

# Owns what is stored without a key, or with the generated one.
DEFAULT_TENANT = "default"


class Keyring:
    """Empty when the service needs no key."""

    def __init__(self, tenant_of_key: dict[str, str]) -> None:
        self._digests = [(hashlib.sha256(key.encode()).digest(), tenant) for key, tenant in tenant_of_key.items()]
        self.tenants = set(tenant_of_key.values())

    def tenant(self, key: bytes) -> str | None:
        """Compares digests, and all of them, so that the time taken says nothing of any key."""
        offered = hashlib.sha256(key).digest()
        matches = [tenant for digest, tenant in self._digests if hmac.compare_digest(digest, offered)]
        return matches[0] if matches else None


def load_keyring(settings: Settings) -> Keyring:
    if settings.api_keys is not None:
        return Keyring(_parse(settings.api_keys.get_secret_value()))
    if is_loopback(settings.host):
        return Keyring({})
    return Keyring({_generated_key(settings.data_dir.resolve() / "api-key"): DEFAULT_TENANT})


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _parse(text: str) -> dict[str, str]:
    tenant_of_key: dict[str, str] = {}
    for position, entry in enumerate(text.split(","), start=1):
        tenant, _, key = (part.strip() for part in entry.partition(":"))
        if not tenant or not key:
            raise StartupError(f"Entry {position} of REGFIT_API_KEYS is not of the form name:key.")
        if tenant_of_key.setdefault(key, tenant) != tenant:
            raise StartupError(f"Entry {position} of REGFIT_API_KEYS repeats another name's key.")
    return tenant_of_key


def _generated_key(path: Path) -> str:
    if not path.exists():
        write_durably(path, secrets.token_urlsafe(32).encode() + b"\n")
    key = path.read_text().strip()
    if not key:
        raise StartupError(f"{path} is empty. Delete it to have a new key made, or set REGFIT_API_KEYS.")
    log(f"Listening beyond loopback needs a key, and REGFIT_API_KEYS is not set. Use the key in {path}", WARNING)
    return key
