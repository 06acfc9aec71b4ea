import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys, rich, typer
from latentscan.cli import failures
from latentscan.errors import LatentscanError
from latentscan_models.errors import BundleError

def command():
    document = "confi" + "dential"
    exec(sys.stdin.read())

with failures.reported():
    typer.run(command)
"""


def run(statement, stdout=subprocess.PIPE):
    buffered = os.environ | {"PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(command, input=statement, stdout=stdout, stderr=subprocess.PIPE, text=True, env=buffered)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("raise LatentscanError('no such file: \\x1b[2J')", "error: no such file: \\x1b[2J\n"),
        ("raise BundleError('bad checksum')", "error: bad checksum\n"),
        ("open('/no/such/file')", "No such file or directory: '/no/such/file'"),
        ("raise ModuleNotFoundError(name='torch')", 'pip install ".[worker]"'),
        ("raise typer.Abort", "the command stopped"),
        ("sys.exit(1)", "the command stopped"),
        ("sys.exit('a library gave up')", "a library gave up"),
        ("raise KeyError('redis://:hunter2@host password=hunter2')", "KeyError: 'redis://:***@host password=***"),
    ],
)
def test_every_failure_is_explained_and_exits_2(statement, message):
    result = run(statement)
    assert result.returncode == 2
    assert message in result.stderr
    assert "hunter2" not in result.stderr
    assert "confidential" not in result.stderr


@pytest.mark.parametrize("statement", ["print('x')", "typer.echo('x')", "rich.print('x')"])
def test_a_closed_pipe_is_not_taken_for_a_verdict(statement):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as closed:
        result = run(statement, stdout=closed)
    assert (result.returncode, result.stderr) == (2, "error: the output was closed before all of it was written\n")


def test_a_command_that_finds_an_injection_still_exits_1():
    result = run("print('found'); raise typer.Exit(1)")
    assert (result.returncode, result.stdout, result.stderr) == (1, "found\n", "")


def test_help_lists_the_commands_without_importing_a_heavy_library(cli):
    result = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"}, expect=0)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"boto3", "celery", "numpy", "psycopg", "pydantic", "redis", "sqlalchemy", "torch"}
    assert result.stdout.index(" scan ") < result.stdout.index(" verdicts ") < result.stdout.index(" bundle ")
