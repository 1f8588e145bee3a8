"""The websockets that a worker opens for an errand."""

from contextlib import suppress

from fastapi import APIRouter, Depends, WebSocket, WebSocketDisconnect

from controltower.protocol.errands import ERRAND_PATH, TUNNEL_PATH, Progress, splice
from controltower.protocol.racing import first_to_end
from controltower.web.dependencies import Services, from_worker

_CLOSED = (WebSocketDisconnect, RuntimeError, OSError)

router = APIRouter(dependencies=[Depends(from_worker)])


@router.websocket(ERRAND_PATH + "/{errand_id}")
async def follow_errand(socket: WebSocket, errand_id: str, tower: Services) -> None:
    await socket.accept()
    if (run := tower.errands.answer(errand_id)) is None:
        await socket.close()
        return

    async def listen() -> None:
        async for frame in socket.iter_text():
            run.hear(Progress.model_validate_json(frame))

    async def speak() -> None:
        await socket.send_text(run.errand.model_dump_json())
        while True:
            await socket.send_text((await run.dials.get()).model_dump_json())

    try:
        with suppress(*_CLOSED):
            await first_to_end(listen(), speak(), run.ended.wait())
            await socket.close()
    finally:
        run.end("The worker was stopped, or lost its connection. Try again.")


@router.websocket(TUNNEL_PATH + "/{tunnel}")
async def carry_tunnel(socket: WebSocket, tunnel: str, tower: Services) -> None:
    await socket.accept()
    with suppress(*_CLOSED):
        if streams := tower.errands.pick_up(tunnel):
            await splice(*streams, socket.iter_bytes(), socket.send_bytes)
        await socket.close()
