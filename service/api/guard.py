"""Decides who is calling before any of the body is read."""

from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from service.errors import ServiceError
from service.keys import DEFAULT_TENANT, Keyring, is_loopback

DOCS_ASSETS = "/docs/assets"
PUBLIC_PATHS = {"/healthz", "/readyz", "/metrics", "/docs", "/openapi.json"}


def tenant_of(request: Request) -> str:
    tenant: str = request.scope["tenant"]
    return tenant


class Guard:
    def __init__(self, app: ASGIApp, keyring: Keyring) -> None:
        self._app = app
        self._keyring = keyring

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if not self._keyring.tenants:
            _refuse_web_pages(headers)
            scope["tenant"] = DEFAULT_TENANT
        elif scope["path"] not in PUBLIC_PATHS and not scope["path"].startswith(f"{DOCS_ASSETS}/"):
            scope["tenant"] = self._authenticate(headers)
        await self._app(scope, receive, send)

    def _authenticate(self, headers: Headers) -> str:
        scheme, _, key = headers.get("authorization", "").partition(" ")
        tenant = self._keyring.tenant(key.strip(" ").encode("latin-1")) if scheme.lower() == "bearer" else None
        if tenant is None:
            raise ServiceError("unauthorized", "Send a valid key as `Authorization: Bearer KEY`.")
        return tenant


def _refuse_web_pages(headers: Headers) -> None:
    """A page in the operator's browser can reach loopback: under a name of its own, or by a cross-site form."""
    if not _is_local("//" + headers.get("host", "")) or ("origin" in headers and not _is_local(headers["origin"])):
        raise ServiceError(
            "foreign_host", "Without keys, Host and Origin must be localhost. Set REGFIT_API_KEYS to use other names."
        )


@lru_cache(maxsize=16)
def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False
