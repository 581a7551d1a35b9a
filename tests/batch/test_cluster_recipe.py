"""The manual's SLURM job, run on the loopback address, fits its batch and admits nobody without its key."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from http.client import HTTPConnection, HTTPException

import dask
import psutil
import pytest
from distributed import Client, Security

import jaxbugs as jb
from oracles.examples import ROOT
from tests.helpers import assert_mean, command

LOOPBACK = "127.0.0.1"
STAND_INS = {
    "hostname": f"echo {LOOPBACK}",
    "srun": 'exec "$@"',
    "dask": f'exec "{sys.executable}" -m dask "$@"',
    # It then holds the job open until its input ends.
    "jaxbugs": f'"{sys.executable}" -m jaxbugs "$@" && touch fitted && cat',
}


def free_port():
    """Among those that the recipe can choose."""
    for port in range(20000, 30000):
        with contextlib.suppress(OSError), socket.create_server((LOOPBACK, port)):
            return port
    pytest.fail("no port is free")


@contextlib.contextmanager
def running_job(folder, port):
    [recipe] = re.findall(r"```sh\n(#!.*?)```", (ROOT / "docs" / "batches.md").read_text("utf-8"), re.DOTALL)
    (folder / "job.sh").write_text(recipe)
    (folder / "bin").mkdir()
    for name, line in STAND_INS.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{line}\n")
        (folder / "bin" / name).chmod(0o700)
    environment = {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT), "SLURM_JOB_ID": str(port)}
    with (folder / "log").open("w") as log:
        job = subprocess.Popen(
            ["bash", "job.sh"],
            cwd=folder,
            env=os.environ | environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while not (folder / "fitted").exists():
            assert job.poll() is None, (folder / "log").read_text()
            time.sleep(0.1)
        yield psutil.Process(job.pid)
        job.stdin.close()
        assert job.wait() == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)


def http_routes(port):
    """None if the port does not speak HTTP."""
    with contextlib.closing(HTTPConnection(LOOPBACK, port)) as connection, contextlib.suppress(OSError, HTTPException):
        connection.request("GET", "/sitemap.json")
        return json.load(connection.getresponse())["paths"]
    return None


def admits(port, context):
    """Dask greets a connection that it has accepted."""
    with contextlib.suppress(OSError), context.wrap_socket(socket.create_connection((LOOPBACK, port))) as connection:
        return bool(connection.recv(1))
    return False


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("openssl"), reason="the recipe is for a Linux cluster")
def test_the_slurm_recipe(tmp_path):
    (tmp_path / "model.bug").write_text("model { rate ~ dgamma(1, 1); for (i in 1:N) { y[i] ~ dpois(rate) } }")
    (tmp_path / "survey.csv").write_text("species,y\nkite,3\nkite,5\n")
    port = free_port()
    with running_job(tmp_path, port) as job:
        assert "in this process" not in (tmp_path / "log").read_text()
        [key] = tmp_path.glob(".dask-key.*/key.pem")
        assert not (key.stat().st_mode | key.parent.stat().st_mode) & 0o077

        sockets = [one for process in job.children(recursive=True) for one in process.net_connections()]
        listening = [one.laddr for one in sockets if one.status == psutil.CONN_LISTEN]
        assert {address.ip for address in listening} == {LOOPBACK}
        routes = {address.port: http_routes(address.port) for address in listening}
        assert [paths for paths in routes.values() if paths] == [["/sitemap.json"]] * 2

        certificate = str(key.with_name("cert.pem"))
        owner = Security(tls_ca_file=certificate, tls_client_cert=certificate, tls_client_key=str(key))
        stranger = Security.temporary()
        stranger.tls_ca_file = certificate  # it trusts the cluster, so any refusal is the cluster's
        keyless = ssl.create_default_context(cafile=certificate)
        keyless.check_hostname = False
        contexts = [security.get_connection_args("client")["ssl_context"] for security in (owner, stranger)]
        dask_ports = [own for own, paths in routes.items() if paths is None]
        assert port in dask_ports and len(dask_ports) == 3  # the scheduler, a worker and its nanny
        for own in dask_ports:
            assert [admits(own, context) for context in (*contexts, keyless)] == [True, False, False]
        with pytest.raises(OSError):
            Client(f"tcp://{LOOPBACK}:{port}", timeout=1)
    assert not key.parent.exists()
    assert_mean(jb.load_batch(tmp_path / "results")["kite"].draws["rate"], 9 / 3)


def test_the_command_refuses_an_open_scheduler_before_it_connects(tmp_path, monkeypatch):
    monkeypatch.setattr("distributed.Client", lambda *_, **__: pytest.fail("it connected"))

    def refusal(address):
        status, _, message = command("batch", "model.bug", "survey.csv", "--by", "species", "--scheduler", address)
        assert status == 2
        return message

    assert "asks for no key" in refusal("tcp://node.invalid:8786")
    assert "asks for no key" in refusal("node.invalid:8786")
    assert "needs a key" in refusal("tls://node.invalid:8786")
    assert "takes an address" in refusal("tls://node.invalid:port")
    if os.name == "posix":
        key = tmp_path / "key.pem"
        key.touch()
        key.chmod(0o644)
        with dask.config.set({f"distributed.comm.tls.{name}": str(key) for name in ("ca-file", "client.cert")}):
            assert "Other users" in refusal("tls://node.invalid:8786")
