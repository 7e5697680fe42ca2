"""Runs the command lines of `chainring new --deploy` as their supervisors would, without them.

    check_deploy.py CHAINRING FOLDER JOB [ARGUMENT...]

CHAINRING is the command, FOLDER what it made, and JOB an endless job with the feature `s3`.
It needs the MinIO of .ci/steps/65-deploy. Only paths, the bucket and the port are changed.
"""

import json
import os
import re
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import yaml

GIB = 1 << 30
TOKENS = {"control": secrets.token_hex(32), "read": secrets.token_hex(32)}


@dataclass
class Deployment:
    """What a file tells its supervisor."""

    supervisor: str
    command: list[str]
    variables: dict[str, str]
    tokens: str
    spill: str
    port: int
    probes: list[str]
    memory_limit: int | None
    code_after_sigterm: int = 0


def of_docker(folder: Path) -> Deployment:
    text = (folder / "Dockerfile").read_text().replace("\\\n", "")
    lines = re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE)
    last = dict(lines)
    variables = " ".join(value for key, value in lines if key == "ENV")
    return Deployment(
        "docker",
        command=json.loads(last["ENTRYPOINT"]) + json.loads(last["CMD"]),
        variables=dict(pair.split("=") for pair in variables.split()),
        tokens=re.findall(r"--volume \S+:(\S+):ro", text)[0],
        spill=last["VOLUME"],
        port=int(last["EXPOSE"]),
        probes=re.findall(rf":{last['EXPOSE']}(/\w+)", last["HEALTHCHECK"]),
        memory_limit=None,
    )


def of_systemd(folder: Path) -> Deployment:
    text = (folder / f"deploy/{folder.name}.service").read_text().replace("\\\n", "")
    lines = re.findall(r"^(\w+)=(.*)", text, re.MULTILINE)
    last = dict(lines)
    assert {value.split(":")[0] for key, value in lines if key == "LoadCredential"} == set(TOKENS)
    return Deployment(
        "systemd",
        command=shlex.split(last["ExecStart"]),
        variables=dict(value.split("=") for key, value in lines if key == "Environment"),
        tokens="%d",
        spill=f"%C/{last['CacheDirectory']}",
        port=8081,
        probes=[],
        memory_limit=int(last["MemoryMax"].removesuffix("G")) * GIB,
    )


def of_kubernetes(folder: Path) -> Deployment:
    job, _service = yaml.safe_load_all((folder / "deploy/kubernetes.yaml").read_text())
    [container] = job["spec"]["template"]["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    return Deployment(
        "kubernetes",
        command=container["command"] + container["args"],
        variables={variable["name"]: variable["value"] for variable in container["env"]},
        tokens=mounts["tokens"],
        spill=mounts["spill"],
        port=container["ports"][0]["containerPort"],
        probes=[it["httpGet"]["path"] for key, it in container.items() if key.endswith("Probe")],
        memory_limit=int(container["resources"]["limits"]["memory"].removesuffix("Gi")) * GIB,
        code_after_sigterm=143,
    )


class Host:
    """A folder and a free port, which stand for the machine or the container."""

    def __init__(self, deployment: Deployment, root: Path, name: str, job: list[str]) -> None:
        self.root = root
        for folder in ("tokens", "spill"):
            (root / folder).mkdir()
        for file, token in TOKENS.items():
            (root / "tokens" / file).write_text(f"{token}\n")
        (root / "job").write_text(f'#!/bin/sh\nexec {shlex.join(job)} "$@"\n')
        (root / "job").chmod(0o755)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"

        moved = {
            f"/usr/local/bin/{name}": f"{root}/job",
            deployment.tokens: f"{root}/tokens",
            deployment.spill: f"{root}/spill",
            f":{deployment.port}": f":{port}",
            "s3://BUCKET/": f"s3://tests/{root.name}/",
        }
        pattern = re.compile("|".join(map(re.escape, moved)))

        def move(text: str) -> str:
            return pattern.sub(lambda found: moved[found[0]], text)

        self.command = [move(word) for word in deployment.command]
        self.variables = {key: move(value) for key, value in deployment.variables.items()}

    @contextmanager
    def running(self, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
        s3 = {key: value for key, value in os.environ.items() if key.startswith("AWS_")}
        # Without keys, the job would ask the machine's metadata service for some.
        assert {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"} <= set(s3)
        with (self.root / "log").open("ab") as log:
            process = subprocess.Popen(
                [*self.command, *flags],
                env=s3 | self.variables,
                stdout=subprocess.DEVNULL,
                stderr=log,
                process_group=0,
            )
        try:
            yield process
        except BaseException:
            print((self.root / "log").read_text(), file=sys.stderr)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise

    def get(self, path: str, token: str | None = None) -> tuple[int, str]:
        headers = {"Authorization": f"Bearer {TOKENS[token]}"} if token else {}
        request = Request(self.url + path, headers=headers)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=10) as answer:
                return answer.status, answer.read().decode()
        except HTTPError as refusal:
            return refusal.code, ""

    def wait_for_metric(self, job: subprocess.Popen[bytes], name: str) -> float:
        """Gives the value of one of the job's metrics, once the job is ready and has it."""
        deadline = time.monotonic() + 60
        while job.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                found = re.search(rf"_job_{name}{{.*}} (\S+)", self.get("/metrics", "read")[1])
                if found and self.get("/readyz")[0] == 200:
                    return float(found[1])
            time.sleep(0.1)
        raise AssertionError(f"the job has ended, is not ready, or has no {name}")


def check(deployment: Deployment, host: Host, chainring: str) -> None:
    with host.running() as job:
        budget = host.wait_for_metric(job, "memoryBudget")
        assert deployment.memory_limit in (None, 2 * budget), budget
        assert all(host.get(path)[0] == 200 for path in deployment.probes)
        assert host.get("/metrics")[0] == 401
        assert host.variables["TMPDIR"] == f"{host.root}/spill"
        job.terminate()
        assert job.wait(60) == deployment.code_after_sigterm, job.returncode

    with host.running() as job:
        host.wait_for_metric(job, "lastCheckpointRestoreTimestamp")
        stop = [chainring, "stop", host.url, "--token", TOKENS["control"]]
        subprocess.run(stop, check=True, timeout=60, stdout=subprocess.DEVNULL)
        assert job.wait(60) == 0, job.returncode
        lines = (host.root / "log").read_text().splitlines()
        assert lines and all("level" in json.loads(line) for line in lines)

    with host.running("-Dchainring.no-such-setting=1") as job:
        assert job.wait(60) == 2, job.returncode


def main(chainring: str, folder: str, *job: str) -> None:
    for read in (of_docker, of_systemd, of_kubernetes):
        deployment = read(Path(folder))
        with tempfile.TemporaryDirectory() as root:
            check(deployment, Host(deployment, Path(root), Path(folder).name, [*job]), chainring)
        print(f"{deployment.supervisor}: the job starts, stops, resumes and exits as the file expects")


if __name__ == "__main__":
    main(*sys.argv[1:])
