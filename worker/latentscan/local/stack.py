"""Redis, Postgres, a worker and the HTTP server, kept in one folder."""

import os
import re
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import try_to_load_from_cache

from latentscan.errors import LatentscanError
from latentscan.local.api import Api
from latentscan.local.postgres import Postgres
from latentscan.local.process import LATENTSCAN, Process
from latentscan.local.redis import Redis
from latentscan.local.server import failure, private_folder, try_lock, write_private
from latentscan.settings import Settings
from latentscan.store import migrate
from latentscan_models.bundle.manifest import locate, verify

POLL_SECONDS = 0.1
# The level of a line in either log format. In text it follows the time; further on, it could be a document's id.
WORKER_PROBLEM = re.compile(r'^\S+ \[(warning|error|critical) *\]|^\{.*"level": "(warning|error|critical)"')


@dataclass
class Stack:
    folder: Path
    say: Callable[[str], None]
    variables: dict[str, str] = field(default_factory=dict)
    processes: dict[str, Process] = field(default_factory=dict)  # empty if another `up` owns them
    worker_log: Iterable[str] = ()

    @property
    def env_file(self) -> Path:
        """Exists while the stack is open to other commands."""
        return self.folder / "env"

    def serve(self) -> None:
        """Keep the stack open to other commands, until interrupted or until a part of it ends."""
        usage = f"To use it from another terminal: source {shlex.quote(str(self.env_file))}"
        if not self.processes:
            raise LatentscanError(f"this stack is already up. {usage}")
        write_private(self.env_file, "".join(f"export {name}={value}\n" for name, value in self.variables.items()))
        try:
            url, key = self.variables["LATENTSCAN_URL"], self.variables["LATENTSCAN_KEY"]
            self.say(f"The HTTP API is at {url}. To sign in to the review pages, open {url}/sign-in#key={key}")
            self.say(f"Up until Ctrl-C. {usage}")
            while True:
                self._check()
                time.sleep(POLL_SECONDS)
        finally:
            self.env_file.unlink(missing_ok=True)

    def run(self, command: Sequence[str]) -> int:
        """Run a command in the foreground against the stack, and return its exit status as a shell would."""
        process = Process(command, env=os.environ | self.variables, stdin=None, start_new_session=False)
        try:
            while (status := process.wait(POLL_SECONDS)) is None:
                self._check()
        finally:
            process.stop()
        return status if status >= 0 else 128 - status

    def _check(self) -> None:
        for line in filter(WORKER_PROBLEM.search, self.worker_log):  # or a worker that cannot work would seem to hang
            self.say(f"worker: {line.rstrip()}")
        for name, process in self.processes.items():
            if not process.running:
                raise failure(f"{name} stopped", process)


@contextmanager
def open_stack(folder: Path, say: Callable[[str], None], port: int | None = None) -> Iterator[Stack]:
    """Start the stack, and stop it afterwards. If a `latentscan up` already serves the folder, join that one."""
    stack = Stack(private_folder(folder), say)
    with ExitStack() as cleanup:
        lock = cleanup.enter_context((stack.folder / "lock").open("w")).fileno()
        if not try_lock(lock) and not stack.env_file.exists():
            say(f"Waiting for another run that is using {folder}.")
        while not try_lock(lock):
            if stack.env_file.exists():
                lines = stack.env_file.read_text().splitlines()
                stack.variables = dict(line.removeprefix("export ").split("=", 1) for line in lines)
                break
            time.sleep(POLL_SECONDS)
        else:
            _fetch_default_model()
            say(f"Starting Redis, Postgres, a worker and the HTTP API, with their data in {folder}.")
            _start(stack, cleanup, port)
        yield stack


def _fetch_default_model() -> None:
    """The worker would fetch it too, but with no progress to see, and for ever if the network is down."""
    if Settings().bundles_url:
        return
    for model in verify(locate("default")).backbones:
        if not try_to_load_from_cache(model.name, "model.safetensors", revision=model.revision):
            from latentscan_models.backbone.layers import prefetch

            prefetch(model)


def _start(stack: Stack, cleanup: ExitStack, port: int | None) -> None:
    stack.env_file.unlink(missing_ok=True)  # left by kill -9
    (stack.folder / ".gitignore").write_text("*\n")
    redis = cleanup.enter_context(Redis(stack.folder / "redis"))
    postgres = cleanup.enter_context(Postgres(stack.folder / "postgres"))
    stack.variables = {"LATENTSCAN_REDIS_URL": redis.url, "LATENTSCAN_DATABASE_URL": postgres.url}
    migrate.upgrade(postgres.url)
    log = stack.folder / "worker.log"
    worker = Process([*LATENTSCAN, "worker"], log=log, env=os.environ | stack.variables)
    cleanup.callback(worker.stop)
    stack.worker_log = cleanup.enter_context(log.open(errors="replace"))
    api = cleanup.enter_context(Api(stack.folder / "api", stack.variables, port))
    stack.variables = stack.variables | {"LATENTSCAN_URL": api.url, "LATENTSCAN_KEY": api.admin_key(postgres.url)}
    stack.processes = {server.name: server.process for server in (redis, postgres, api)} | {"The worker": worker}
