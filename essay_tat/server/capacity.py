"""The bounds on the work that the server holds, in essays and in bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from fastapi import HTTPException

RETRY_AFTER_SECONDS = 1


@dataclass(eq=False)
class Reservation:
    """One request's share of a `Capacity`.

    Attributes:
        capacity: The bound.
        amount: The share, in the unit of `capacity`.
    """

    capacity: Capacity
    amount: int = 0

    def grow_to(self, amount: int) -> None:
        """Raise the share to `amount`. Only the event loop's thread may call this.

        Raises:
            HTTPException: 413 if no request may have `amount`, or 429 if other requests leave too little.
        """
        capacity = self.capacity
        capacity.check_request_size(amount)
        if capacity.reserved_amount - self.amount + amount > capacity.limit:
            message = "The queue is full. Send the request again after the seconds in Retry-After."
            raise HTTPException(429, message, {"Retry-After": str(RETRY_AFTER_SECONDS)})
        self.amount = amount

    def shrink_to(self, amount: int) -> None:
        """Lower the share to `amount`. Any thread may call this."""
        self.amount = amount


@dataclass
class Capacity:
    """A bound on the sum of the requests' shares. One request may take half, so that it cannot lock the others out.

    Attributes:
        limit: The bound.
        unit: What it counts, as a plural noun.
    """

    limit: int
    unit: str
    _reservations: set[Reservation] = field(default_factory=set, init=False)

    @property
    def request_limit(self) -> int:
        """The largest share of one request."""
        return max(1, self.limit // 2)

    @property
    def reserved_amount(self) -> int:
        """The sum of the current shares."""
        return sum(reservation.amount for reservation in self._reservations)

    def check_request_size(self, amount: int, weight: int = 1) -> None:
        """Raise an `HTTPException` with status 413 if `amount` times `weight` exceeds `request_limit`."""
        if amount * weight > self.request_limit:
            raise HTTPException(413, f"This request may have at most {self.request_limit // weight:,} {self.unit}.")

    @contextmanager
    def open_reservation(self) -> Iterator[Reservation]:
        """Yield an empty reservation, which is released at the end of the block."""
        self._reservations.add(reservation := Reservation(self))
        try:
            yield reservation
        finally:
            self._reservations.remove(reservation)
