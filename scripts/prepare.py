"""Install the locked packages into .venv, with the standard library only. Safe to interrupt, repeat or run twice."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
LOCK = ROOT / "requirements.lock"
INSTALL: list[str | Path] = [PYTHON, "-m", "pip", "--disable-pip-version-check", "--no-input", "install", "--quiet"]
TORCH_CPU_INDEX = os.environ.get("TORCH_CPU_INDEX", "https://download.pytorch.org/whl/cpu")


def succeeds(*command: str | Path) -> bool:
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def install_packages(extras: list[str]) -> None:
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + LOCK.read_bytes() + bytes(ROOT)).hexdigest()
    stamps = [VENV / f"{extra}.stamp" for extra in extras]
    if PYTHON.exists() and all(stamp.exists() and stamp.read_text() == wanted for stamp in stamps):
        return
    mend_environment()
    print(f"Installing latentscan[{','.join(extras)}] into {VENV}. The first time takes a few minutes.")
    if sys.platform == "linux" and not succeeds("nvidia-smi", "--list-gpus"):
        install_cpu_torch()
    # Python compiles the few modules that it imports far sooner than pip compiles them all.
    flags = [] if sys.dont_write_bytecode else ["--no-compile"]
    project = f".[{','.join(extras)},setup]"
    subprocess.run([*INSTALL, *flags, "--constraint", LOCK.name, "--editable", project], cwd=ROOT, check=True)
    for stamp in stamps:
        stamp.write_text(wanted)


def mend_environment() -> None:
    launcher = VENV / "bin" / "pip"  # it names its interpreter in full, which shows up a checkout that was moved
    if not (succeeds(launcher, "--version") and os.fsencode(VENV) in launcher.read_bytes()):
        venv.create(VENV, clear=True, symlinks=True, with_pip=True)
    for metadata in VENV.glob("lib/*/site-packages/*.dist-info"):
        if not (metadata / "INSTALLER").exists():  # pip was interrupted here, yet would count it as installed
            shutil.rmtree(metadata)


def install_cpu_torch() -> None:
    """Take a CPU build from pip's own sources or PyTorch's: on Linux the plain one brings gigabytes of CUDA."""
    [locked] = [line for line in LOCK.read_text().splitlines() if line.startswith("torch==")]
    for source in ([], ["--index-url", TORCH_CPU_INDEX, "--retries", "1", "--timeout", "15"]):
        if succeeds(*INSTALL, "--no-deps", f"{locked}+cpu", *source):
            return
    print("No CPU build of torch is within reach, so pip takes the standard one, which can be several GB.")


def main(extras: list[str]) -> None:
    lock = os.open(__file__, os.O_RDONLY)  # held until this process ends
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print("Waiting for another set-up of this checkout to finish.")
        fcntl.flock(lock, fcntl.LOCK_EX)
    install_packages(extras)
    subprocess.run([PYTHON, "-P", ROOT / "scripts" / "prepare_programs.py", *extras], check=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1:] or ["worker"])
    except (subprocess.CalledProcessError, OSError) as error:
        cause = error if isinstance(error, OSError) else "a step of the set-up failed"
        print(f"error: {cause}. Fix the cause and run again.")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
