import asyncio
import os
import secrets
import subprocess
import sys

import psutil
import pytest

from controltower_worker.sandbox import host, kernel
from controltower_worker.sandbox.base import Policy, SandboxError
from tests.support.server import eventually

pytestmark = pytest.mark.anyio
every_kind = pytest.mark.parametrize("kind", ["bubblewrap", "landlock", "off"])

WORKER = """
import asyncio, pathlib, sys
from controltower_worker.sandbox.base import Policy
from controltower_worker.sandbox.provider import Sandboxes
async def main(kind, folder, command):
    sandboxes = await Sandboxes.detect(kind, hidden=[], scratch=pathlib.Path(folder, "scratch"))
    sandbox = sandboxes.open(Policy(pathlib.Path(folder), pathlib.Path(folder, "home")))
    await sandbox.run(command, 60)
    await asyncio.sleep(60)
asyncio.run(main(*sys.argv[1:]))
"""


class Sleeper:
    """A process that can be told from all others."""

    def __init__(self):
        self.argv = ["sleep", f"60.{secrets.randbelow(10**12)}"]
        self.command = " ".join(self.argv)
        self.daemon = f"(env -i setsid {self.command} &)"

    def running(self):
        return any(each.info["cmdline"] == self.argv for each in psutil.process_iter(["cmdline"]))

    async def until(self, running):
        async with asyncio.timeout(20):
            while self.running() != running:
                await asyncio.sleep(0.02)


@every_kind
async def test_a_daemon_lives_until_the_sandbox_closes(machine):
    sandbox, sleeper = await machine.open(), Sleeper()
    done = await sandbox.run(f"{sleeper.daemon}; echo $TMPDIR", 20)
    assert done.exit_code == 0
    await sleeper.until(running=True)
    await sandbox.close()
    assert not sleeper.running() and not os.path.lexists(done.output.strip())
    with pytest.raises(SandboxError):
        await sandbox.run("true", 20)


@every_kind
async def test_no_process_survives_a_killed_worker(machine):
    await machine.detect()
    sleeper = Sleeper()
    with subprocess.Popen(
        [sys.executable, "-c", WORKER, machine.kind, machine.data, sleeper.daemon]
    ) as worker:
        try:
            await sleeper.until(running=True)
        finally:
            worker.kill()
    await sleeper.until(running=False)


async def test_outside_processes_cannot_be_signalled(machine):
    if machine.kind == "landlock" and kernel.landlock_version() < kernel.SCOPES:
        pytest.skip("this kernel cannot scope signals")
    sandbox = await machine.open()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as outside:
        assert (await sandbox.run(f"kill {outside.pid}", 20)).exit_code == 1
        assert outside.poll() is None
    await sandbox.run("sleep 60 & echo $! >pid", 20)
    assert (await sandbox.run("kill $(cat pid)", 20)).exit_code == 0


@pytest.mark.parametrize("shell", ["dash", "bash"])
async def test_a_time_limit_ends_the_group_and_interrupts_work(machine, monkeypatch, shell):
    if shell == "bash":
        find = host.system_program
        monkeypatch.setattr(host, "system_program", lambda name: None if name == "dash" else find(name))
    sandbox, sleeper = await machine.open(), Sleeper()
    done = await sandbox.run(f"echo begun; {sleeper.command} & wait", 1)
    assert (done.exit_code, done.output) == (None, "begun\n")
    await sleeper.until(running=False)
    for name, code in (("INT", 130), ("TERM", 143)):
        process = await sandbox.spawn(["sh", "-c", f"kill -{name} $$; echo ignored"])
        assert await process.wait() == code


async def test_cancelling_a_command_ends_it(machine):
    sandbox, sleeper = await machine.open(), Sleeper()
    running = asyncio.create_task(sandbox.run(sleeper.command, 60))
    await sleeper.until(running=True)
    running.cancel()
    await sleeper.until(running=False)


async def test_huge_commands_long_lines_and_stray_bytes(machine):
    sandbox, seen = await machine.open(), []
    assert (await sandbox.run(f"printf %s {'x' * 200_000} | wc -c", 20)).output == "200000\n"
    done = await sandbox.run(
        r"printf 'a\377'; head -c 5000000 /dev/zero | tr '\0' x; echo é", 20, seen.append
    )
    assert done.output.startswith("a\ufffdx") and done.output.endswith("xé\n")
    assert "characters left out" in done.output and len(done.output) < 1_001_000
    assert len("".join(seen)) == 5_000_004


async def test_a_program_gets_its_input_arguments_and_variables_intact(machine):
    sandbox, odd = await machine.open(), "a 'b' \"$(c)\"\n\\ é"
    script = 'cat /dev/stdin; printf %s "$1$ODD" >/dev/stderr; exit 7'
    process = await sandbox.spawn(["sh", "-c", script, "sh", odd], {"ODD": odd})
    line = b"\xff" * 5_000_000 + b"\n"
    process.stdin.write(line)
    process.stdin.close()
    assert await process.stdout.readline() == line
    assert (await process.stderr.read()).decode() == odd * 2
    assert await process.wait() == 7


async def test_a_program_that_cannot_start_raises(machine):
    sandbox = await machine.open()
    (machine.worktree / "plain").touch()
    (machine.home / "outside").touch(0o755)
    with pytest.raises(FileNotFoundError):
        await sandbox.spawn(["no-such-program"])
    with pytest.raises(PermissionError):
        await sandbox.spawn(["./plain"])
    with pytest.raises(PermissionError, match="readable_paths"):
        await sandbox.spawn([str(machine.home / "outside")])


async def test_a_sandbox_that_is_closed_as_it_starts_leaves_no_process(machine):
    sandboxes = await machine.detect()
    for step in range(150):
        sandbox = sandboxes.open(Policy(machine.worktree, machine.data / "job-home"))
        with pytest.raises(FileNotFoundError):
            await sandbox.spawn(["no-such-program"])
        await asyncio.sleep(step % 15 * 0.0003)
        await sandbox.close()

    def left():
        commands = (each.info["cmdline"] or [] for each in psutil.process_iter(["cmdline"]))
        return [words for words in commands if str(machine.worktree) in words]

    eventually(lambda: not left())


async def test_commands_run_at_once_and_leak_no_descriptor(machine):
    sandbox = await machine.open()
    before = psutil.Process().num_fds()
    results = await asyncio.gather(*(sandbox.run(f"echo {n}; exit {n}", 30) for n in range(30)))
    assert [(done.exit_code, done.output) for done in results] == [(n, f"{n}\n") for n in range(30)]
    await sandbox.spawn(["cat"])
    await sandbox.close()
    assert psutil.Process().num_fds() <= before


async def test_the_sandbox_comes_back_after_a_command_kills_its_shell(machine):
    sandbox = await machine.open()

    async def greet(reader, writer):
        writer.write(b"hello")

    port = await sandbox.expose(greet)
    await sandbox.run("read -r _ _ _ shell _ </proc/$PPID/stat; kill -9 $shell; sleep 0.5", 20)
    assert (await sandbox.run(f"cat </dev/tcp/127.0.0.1/{port}", 20)).output == "hello"
