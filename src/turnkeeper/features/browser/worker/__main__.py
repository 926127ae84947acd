"""The worker's main loop. Its argument is the descriptor of a socket to Turnkeeper, and it works in its own folder."""

import asyncio
import os
import socket
import sys

from playwright.async_api import Error, async_playwright

from turnkeeper.features.browser.messages import Close, Reply, Request, Start, receive, send
from turnkeeper.features.browser.worker.chromium import launch
from turnkeeper.features.browser.worker.driver import Driver
from turnkeeper.features.browser.worker.errors import first_line
from turnkeeper.features.browser.worker.storage import Storage


async def main(channel: socket.socket) -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        proxy = f"http://127.0.0.1:{listener.getsockname()[1]}"
        socket.send_fds(channel, [b"."], [listener.fileno()])
    reader, writer = await asyncio.open_connection(sock=channel)
    start = await receive(reader, Start)
    try:
        browser, warnings = await launch(await async_playwright().start(), start.executable)
        storage = await Storage.restored(browser, proxy, start.profile)
        driver = await Driver.opened(storage, start, on_crash=lambda: os._exit(1))
    except Error as error:
        await send(writer, Reply(broken=error.message[-2000:]))
        return
    browser.on("disconnected", lambda _: os._exit(1))
    await send(writer, Reply(notes=warnings))
    while True:
        request = await receive(reader, Request)
        try:
            if isinstance(request.action, Close):
                reply = await driver.finish()
            else:
                reply = await driver.do(request.action, request.next_ref, request.cookies)
        except Error as error:
            reply = Reply(broken=f"it failed ({first_line(error)})")
        await send(writer, reply)


if __name__ == "__main__":
    os.set_inheritable(descriptor := int(sys.argv[1]), False)
    asyncio.run(main(socket.socket(fileno=descriptor)))
