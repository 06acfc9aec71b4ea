"""Running the application."""

import socket

import structlog
import uvicorn
from starlette.types import ASGIApp

from latentscan.errors import LatentscanError

KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep theirs, or they would send into a closing connection
SHUTDOWN_SECONDS = 25  # then calls that still wait are cut off; their documents stay queued


def run(app: ASGIApp, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise LatentscanError(f"Cannot listen: {error.strerror}. Choose another --host or --port.") from None
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # addresses hold ids and filters, which are users' text
        lifespan="on",
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    shown_host = f"[{host}]" if is_ipv6 else host
    structlog.get_logger().info("serving", url=f"http://{shown_host}:{listener.getsockname()[1]}")
    uvicorn.Server(config).run([listener])
