"""The image's health check. Unlike urllib, http.client asks no proxy the way to this machine."""

import os
import sys
from http.client import HTTPConnection, HTTPException

host = os.environ.get("LODSERVE_HOST") or "127.0.0.1"
host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
port = os.environ.get("LODSERVE_PORT") or "8000"
try:
    connection = HTTPConnection(host, int(port), timeout=4)
    connection.request("GET", "/health")
    status = connection.getresponse().status
except (HTTPException, OSError, ValueError) as error:
    sys.exit(f"no answer from {host}, port {port}: {error}")
sys.exit(0 if status == 200 else f"/health answered {status}")
