"""deny.py io_uring|open_tree|cachestat|thp COMMAND...: runs it without that kernel feature."""

import ctypes
import errno
import os
import struct
import sys

PR_SET_SECCOMP, SECCOMP_MODE_FILTER, PR_SET_THP_DISABLE = 22, 2, 41
LOAD_WORD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
SECCOMP_RET_ERRNO, SECCOMP_RET_ALLOW = 0x50000, 0x7FFF0000
SYSTEM_CALLS = {"io_uring": 425, "open_tree": 428, "cachestat": 451}  # on every architecture


def prctl(*arguments):
    words = [ctypes.c_ulong(word) for word in (*arguments, 0, 0, 0)]
    if ctypes.CDLL(None, use_errno=True).prctl(*words) != 0:
        raise OSError(ctypes.get_errno(), "prctl failed")


def deny_system_call(number):
    """Answers EPERM, as the filters of container runtimes do."""
    steps = ((LOAD_WORD, 0, 0, 0),
             (JUMP_IF_EQUAL, 0, 1, number),
             (RETURN, 0, 0, SECCOMP_RET_ERRNO | errno.EPERM),
             (RETURN, 0, 0, SECCOMP_RET_ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = ctypes.create_string_buffer(struct.pack("HP", len(steps), ctypes.addressof(code)))
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(program))


if __name__ == "__main__":
    if sys.argv[1] == "thp":
        prctl(PR_SET_THP_DISABLE, 1)
    else:
        deny_system_call(SYSTEM_CALLS[sys.argv[1]])
    os.execvp(sys.argv[2], sys.argv[2:])
