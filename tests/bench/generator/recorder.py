"""Reference-counted tensors, whose allocations and frees make up a trace."""

from __future__ import annotations

from dataclasses import dataclass

HALF_BYTES = 2
FLOAT_BYTES = 4
INDEX_BYTES = 8


@dataclass(eq=False)
class Tensor:
    number: int
    size_bytes: int
    references: int = 1

    def shared(self) -> Tensor:
        """Adds a reference, for a second user to release."""
        self.references += 1
        return self


class Recorder:
    def __init__(self) -> None:
        self._lines = ["op,id,bytes,stream"]
        self._count = 0

    def allocate(self, size_bytes: int) -> Tensor:
        tensor = Tensor(self._count, size_bytes)
        self._count += 1
        self._write("alloc", tensor)
        return tensor

    def release(self, *tensors: Tensor) -> None:
        """Drops a reference to each, and frees those that have none left."""
        for tensor in tensors:
            assert tensor.references > 0, f"tensor {tensor.number} is already free"
            tensor.references -= 1
            if tensor.references == 0:
                self._write("free", tensor)

    def use_workspace(self, size_bytes: int) -> None:
        """Memory that one kernel needs while it runs."""
        if size_bytes:
            self.release(self.allocate(size_bytes))

    def csv(self) -> bytes:
        return "".join(line + "\n" for line in self._lines).encode("ascii")

    def _write(self, operation: str, tensor: Tensor) -> None:
        self._lines.append(f"{operation},{tensor.number},{tensor.size_bytes},0")
