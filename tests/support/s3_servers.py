"""MinIO and Garage on loopback: from PATH, or installed from conda-forge by micromamba."""

import os
import secrets
import shutil
import socket
import subprocess
from collections import namedtuple
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException

from support.commands import run, started, wait_until
from support.conda import conda_program

Server = namedtuple("Server", "endpoint region access_key secret_key")
Kind = namedtuple("Kind", "package start")

REGION = "us-east-1"


def find_server(name):
    """The path of "minio" or "garage", or None."""
    return shutil.which(name) or conda_program(SERVERS[name].package, name)


@contextmanager
def reserved_port():
    """A port on which nothing listens, and which the kernel gives to nobody else meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def status_of(port, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", path)
        return connection.getresponse().status
    except (OSError, HTTPException):
        return None
    finally:
        connection.close()


@contextmanager
def serving(command, folder, variables, is_ready):
    log = folder / "log"
    environment = {"HOME": str(folder), "PATH": os.environ["PATH"], **variables}
    with open(log, "w") as output:
        with started(*command, env=environment, stdout=output, stderr=subprocess.STDOUT) as process:
            wait_until(lambda: process.poll() is not None or is_ready(), f"{command[0]} answered")
            assert process.poll() is None, log.read_text()
            yield
    shutil.rmtree(folder / "data")


@contextmanager
def minio(program, folder):
    with reserved_port() as port:
        server = Server(f"http://127.0.0.1:{port}", REGION, "quietfs", secrets.token_hex(20))
        variables = {
            "MINIO_ROOT_USER": server.access_key,
            "MINIO_ROOT_PASSWORD": server.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
        with serving(
            command, folder, variables, lambda: status_of(port, "/minio/health/cluster") == 200
        ):
            yield server


GARAGE_CONFIG = """\
metadata_dir = "{folder}/meta"
data_dir = "{folder}/data"
db_engine = "sqlite"
replication_factor = 1
compression_level = "none"
rpc_bind_addr = "127.0.0.1:{rpc_port}"
rpc_public_addr = "127.0.0.1:{rpc_port}"
rpc_secret = "{rpc_secret}"

[s3_api]
s3_region = "{region}"
api_bind_addr = "127.0.0.1:{port}"
"""


@contextmanager
def garage(program, folder):
    with reserved_port() as port, reserved_port() as rpc_port:
        key = "GK" + secrets.token_hex(12)
        server = Server(f"http://127.0.0.1:{port}", REGION, key, secrets.token_hex(32))
        config = folder / "garage.toml"
        config.write_text(
            GARAGE_CONFIG.format(
                folder=folder, port=port, rpc_port=rpc_port, rpc_secret=secrets.token_hex(32),
                region=REGION,
            )
        )
        tool = [program, "--config", config]

        def is_ready():
            return status_of(port, "/") and run(*tool, "status", status=None).returncode == 0

        with serving([*tool, "server"], folder, {"RUST_LOG": "warn"}, is_ready):
            node = run(*tool, "node", "id", "--quiet").stdout.split("@")[0]
            run(*tool, "layout", "assign", "--zone", "test", "--capacity", "10G", node)
            run(*tool, "layout", "apply", "--version", "1")
            run(*tool, "key", "import", "--yes", key, server.secret_key)
            run(*tool, "key", "allow", "--create-bucket", key)
            yield server


SERVERS = {"minio": Kind("minio-server", minio), "garage": Kind("garage", garage)}
