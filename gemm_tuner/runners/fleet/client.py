"""Connecting to a Dask scheduler."""

import asyncio
import logging
from typing import Any

import distributed

from gemm_tuner.problem.errors import InputError, TunerError, expected

CONNECT_LIMIT_S = 10.0


def _is_a_fault(record: logging.LogRecord) -> bool:
    """A client that is closed while it looks for its scheduler logs an error or a traceback."""
    is_cancelled = record.exc_info and record.exc_info[0] is asyncio.CancelledError
    return not (is_cancelled or record.getMessage().startswith("Failed to reconnect"))


def connect(address: str) -> Any:
    """Checks first: a Dask client that fails for anything but the network hangs on its way out."""
    dask: Any = distributed  # it has few annotations
    logging.getLogger("distributed.client").addFilter(_is_a_fault)
    try:
        resolved = dask.comm.resolve_address(address)
        if resolved.startswith("tls:") and not dask.Security().tls_client_cert:
            raise InputError(f"{address} needs distributed.comm.tls in Dask's configuration")
        return dask.Client(address, timeout=CONNECT_LIMIT_S, set_as_default=False)
    except InputError:
        raise
    except ValueError:
        allowed = "an address such as tcp://HOST:8786"
        raise InputError(expected("--scheduler", allowed, repr(address))) from None
    except (OSError, RuntimeError) as error:
        raise TunerError(f"no Dask scheduler answers at {address}: {error}") from None
