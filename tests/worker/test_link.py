"""The whole worker, with real DBOS, against a websocket that plays the server."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest
from dbos import DBOSClient, DBOSPortableJSONSerializer, run_dbos_database_migrations
from pydantic import TypeAdapter
from websockets.asyncio.server import serve

from controltower.protocol import link
from controltower_worker import worker as worker_module
from controltower_worker.link import WorkerRefused
from controltower_worker.startup import WorkerConfig, run_worker

FROM_WORKER = TypeAdapter(link.FromWorker)


class StandIn:
    def __init__(self, bench):
        self.database = bench.data / "tower.db"
        self.url = f"sqlite:///{self.database}"
        run_dbos_database_migrations(self.url)
        self.query("PRAGMA journal_mode=WAL")
        self.bench, self.sockets, self.stop = bench, asyncio.Queue(), asyncio.Event()

    def query(self, sql):
        with closing(sqlite3.connect(self.database)) as connection:
            return connection.execute(sql).fetchall()

    @asynccontextmanager
    async def running(self):
        async def handle(socket):
            self.sockets.put_nowait(socket)
            await socket.wait_closed()

        self.stop.clear()
        async with asyncio.timeout(60), serve(handle, "127.0.0.1", 0) as server:
            address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            config = WorkerConfig(address, "token", self.bench.data / "whole", self.url, 2, "test", True)
            self.worker = asyncio.create_task(run_worker(config, self.stop))
            try:
                yield
            finally:
                self.stop.set()
                await self.worker

    async def welcome(self, refusal=None):
        self.socket = await self.sockets.get()
        assert self.socket.request.headers["Authorization"] == "Bearer token"
        self.hello = await self.receive()
        await self.send(link.Welcome(refusal=refusal))

    async def send(self, message):
        await self.socket.send(message.model_dump_json())

    async def receive(self):
        while isinstance(message := FROM_WORKER.validate_json(await self.socket.recv()), link.Heartbeat):
            pass
        return message

    async def give(self, attempt, script):
        client = DBOSClient(
            system_database_url=self.url,
            serializer=DBOSPortableJSONSerializer(),
            application_name=link.DBOS_APPLICATION,
        )
        options = {
            "workflow_name": link.DBOS_WORKFLOW,
            "app_version": link.DBOS_VERSION,
            "workflow_id": attempt,
        }
        await asyncio.to_thread(
            client.enqueue, options | {"queue_name": link.queue_name(self.hello.worker_id)}, attempt
        )
        client.destroy()
        await self.send(link.Wake())
        assert await self.receive() == link.Claim(attempt=attempt)
        await self.send(link.Granted(attempt=attempt, token="t", brief=self.bench.brief(script)))

    async def acknowledge_until(self, wanted):
        while True:
            report = await self.receive()
            await self.send(link.Ack(attempt=report.attempt, sequence=report.sequence))
            if wanted(report):
                return report


def test_a_report_is_resent_after_a_reconnection(bench):
    async def story(server):
        async with server.running():
            await server.welcome()
            await server.give("a", "echo a >new")
            unanswered = await server.receive()
            await server.socket.close()
            await server.welcome()
            assert server.hello.running == ["a"]
            assert await server.receive() == unanswered
            await server.send(link.Ack(attempt="a", sequence=unanswered.sequence))
            last = unanswered if unanswered.outcome else await server.acknowledge_until(lambda r: r.outcome)
            assert bench.changed(last.outcome) == ["new"]

    bench.loop.run(story(StandIn(bench)))


@pytest.mark.parametrize("kind", ["cancelled", "interrupted"])
def test_a_job_that_is_stopped_reports_its_work(bench, kind):
    async def story(server):
        async with server.running():
            await server.welcome()
            await server.give("a", "echo a >new; echo ready; sleep 60")
            await server.acknowledge_until(lambda report: any("ready" in e.text for e in report.events))
            await server.send(link.Cancel(attempt="a")) if kind == "cancelled" else server.stop.set()
            outcome = (await server.acknowledge_until(lambda report: report.outcome)).outcome
            assert (outcome.failure.kind, bench.changed(outcome)) == (kind, ["new"])

    bench.loop.run(story(StandIn(bench)))


def test_a_refusal_ends_the_worker_with_the_servers_reason(bench):
    async def story(server):
        async with server.running():
            await server.welcome(refusal="Upgrade it.")
            await asyncio.wait([server.worker])

    with pytest.raises(WorkerRefused, match="Upgrade it"):
        bench.loop.run(story(StandIn(bench)))


def test_finished_workflows_are_deleted(bench, monkeypatch):
    monkeypatch.setattr(worker_module, "TIDY_SECONDS", 0.1)

    async def story(server):
        async with server.running():
            await server.welcome()
            await server.give("a", "true")
            await server.acknowledge_until(lambda report: report.outcome)
            while server.query("SELECT 1 FROM workflow_status"):
                await asyncio.sleep(0.05)
            assert server.query("SELECT name FROM queues") == [(link.queue_name(server.hello.worker_id),)]

    bench.loop.run(story(StandIn(bench)))
