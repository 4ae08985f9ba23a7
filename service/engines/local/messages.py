"""What travels over a worker's private socket: pickles, each after its length."""

import pickle
import struct
from dataclasses import dataclass

from service.limits import Limits

LENGTH = struct.Struct("!Q")


@dataclass(frozen=True)
class Setup:
    """The pool's first message. The worker warms up and answers with empty bytes.

    Each later message is a task, answered with bytes or a ServiceError.
    """

    seat: int
    limits: Limits
    cores: int
    memory_budget: int
    memory_wait_seconds: float


@dataclass(frozen=True)
class MemoryRequest:
    """From a worker, during a task. It is granted on the board."""

    total_bytes: int


def frame(message: object) -> bytes:
    payload = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(payload)) + payload
