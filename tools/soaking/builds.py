"""The programs under test, with sanitizers or without."""

import os
import subprocess
from pathlib import Path

from benchmark.model import Failed

PROJECT = Path(__file__).resolve().parents[2]
PROGRAMS = ("quietfs", "quietfs-s3")
SANITIZERS = {"address": "address,undefined", "thread": "thread"}
# Apart from every exit code of the programs, for a report that could not be written.
SANITIZER_EXIT = 66


def build(sanitizer: str | None) -> Path:
    """Returns the directory of the programs."""
    directory = PROJECT / (f"build-soak/{sanitizer}" if sanitizer else "build")
    options = (["-DCMAKE_C_COMPILER=clang", f"-DQUIETFS_SANITIZE={SANITIZERS[sanitizer]}"]
               if sanitizer else [])
    print(f"Building in {directory}", flush=True)
    for arguments in (["-S", str(PROJECT), "-B", str(directory), *options],
                      ["--build", str(directory), "--parallel", str(os.cpu_count())]):
        result = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        if result.returncode:
            raise Failed(f"the build failed:\n{result.stdout}{result.stderr}")
    return directory / "bin"


def is_sanitized(programs: Path) -> bool:
    code = (programs / PROGRAMS[0]).read_bytes()
    return b"__asan_init" in code or b"__tsan_init" in code


def sanitizer_environment(scratch: Path) -> dict[str, str]:
    """Sends every report to a file in `scratch`/reports."""
    (scratch / "reports").mkdir()
    # libfuse keeps an interrupt that comes after its request's reply, and never frees the last.
    (scratch / "leaks").write_text("leak:libfuse3.so\n")
    common = f"log_path='{scratch}/reports/report':exitcode={SANITIZER_EXIT}"
    return {
        "ASAN_OPTIONS": f"{common}:detect_stack_use_after_return=1",
        "LSAN_OPTIONS": f"suppressions='{scratch}/leaks':print_suppressions=0",
        "UBSAN_OPTIONS": f"{common}:print_stacktrace=1",
        "TSAN_OPTIONS": f"{common}:second_deadlock_stack=1:report_thread_leaks=0",
    }
