"""Memory that forked processes share. It has no locks, which a process that is killed at random
could not give back."""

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


class Wish:
    """A place in a file. Anybody may set it, and a wish that another overtakes is simply lost."""

    def __init__(self) -> None:
        self._place = numbers(1)

    def make(self, file: int, offset: int) -> None:
        self._place[0] = (file + 1) << 32 | offset

    def take(self) -> tuple[int, int] | None:
        place = self._place[0]
        if not place:
            return None
        self._place[0] = 0
        return (place >> 32) - 1, place % (1 << 32)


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
