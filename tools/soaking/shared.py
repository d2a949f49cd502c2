"""Memory that forked processes share. Each number has one writer, so none needs a lock, which a
process that is killed at random could not give back."""

import mmap

NUMBER_SIZE = 8


def numbers(count: int) -> memoryview:
    return memoryview(mmap.mmap(-1, count * NUMBER_SIZE)).cast("q")


def copy_of(shared: memoryview) -> memoryview:
    return memoryview(shared.tobytes()).cast("q")


class Flag:
    def __init__(self) -> None:
        self._value = numbers(1)

    def __bool__(self) -> bool:
        return bool(self._value[0])

    def set(self, value: bool) -> None:
        self._value[0] = value


class Trouble:
    """A fault that comes and goes, and excuses the errors of whatever it overlaps."""

    def __init__(self) -> None:
        self._changes = numbers(1)

    def begin(self) -> None:
        self._changes[0] |= 1

    def end(self) -> None:
        self._changes[0] += self._changes[0] % 2

    @property
    def is_on(self) -> bool:
        return self._changes[0] % 2 == 1

    def mark(self) -> int:
        return self._changes[0]

    def since(self, mark: int) -> bool:
        return mark % 2 == 1 or self._changes[0] != mark
