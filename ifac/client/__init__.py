"""A client for a running service. Importing it loads no model library."""

from ifac.client.client import Client
from ifac.client.transport import ServiceError

__all__ = ["Client", "ServiceError"]
