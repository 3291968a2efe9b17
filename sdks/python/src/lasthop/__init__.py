"""Safe, accountable push notifications for an agent built on the A2A SDK."""

from ._adapter import Delivery, Lasthop
from ._outbox import Loss
from ._service import ServiceError

__all__ = ["Delivery", "Lasthop", "Loss", "ServiceError"]
