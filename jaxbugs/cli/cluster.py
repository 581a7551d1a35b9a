"""Connects to a Dask scheduler. Whoever can reach one can run code as its owner, so each side must show a key."""

import contextlib
import os
from pathlib import Path
from typing import Any

from jaxbugs.cli.output import tell
from jaxbugs.errors import InputError

_THIS_COMPUTER = ("localhost", "127.0.0.1", "::1")
_RECIPE = "The manual's page on batches has a recipe, under Clusters."


def dask_client(address: str | None) -> contextlib.AbstractContextManager[Any]:
    """Its keys are those of Dask's own configuration, which the scheduler and the workers read too."""
    if address is None:
        return contextlib.nullcontext()
    try:
        from distributed import Client, Security
        from distributed.comm import get_address_host, parse_address
    except ImportError:
        raise InputError("--scheduler needs Dask. Install jaxbugs with its dask extra.") from None
    try:
        scheme, _ = parse_address(address)
        host = get_address_host(address)
    except ValueError as error:
        raise InputError(f"--scheduler takes an address such as tls://HOST:PORT, not {address!r}: {error}") from None

    security = Security()
    if scheme == "tls":
        _require_private_key(security)
    elif host in _THIS_COMPUTER and not security.require_encryption:
        tell(f"Warning: {address} asks for no key, so any user of this computer can run code through it.")
    else:
        raise InputError(
            f"{address} asks for no key, so anyone on the network can run code as you through it. Stop that scheduler, "
            f"and start one with a tls:// address. {_RECIPE}"
        )
    return Client(address, security=security)


def _require_private_key(security: Any) -> None:
    if not (security.tls_ca_file and security.tls_client_cert):
        raise InputError(
            "A tls:// scheduler needs a key. Name its file in DASK_DISTRIBUTED__COMM__TLS__CA_FILE and "
            f"DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT. {_RECIPE}"
        )
    key = Path(security.tls_client_key or security.tls_client_cert)  # a certificate's file may hold its key too
    if os.name == "posix" and key.stat().st_mode & 0o077:
        raise InputError(f"Other users have access to the key {key}. Make a new one that only you can read. {_RECIPE}")
