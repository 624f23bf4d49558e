"""Try a report in Firefox over WebDriver BiDi, and print what it showed as JSON: python -m tests.firefox URL PROFILE

Playwright drives only its own build of Firefox. The caller runs this where there is no network but loopback.
"""

import asyncio
import json
import subprocess
import sys

import aiohttp

from tests.browsers import EVERY_TAB

LEFT = "\ue012"
READOUT = """new Promise(requestAnimationFrame).then(() => [document.querySelector(".readout code").textContent,
    [...document.querySelectorAll("[data-estimate]")].map(({dataset}) => +dataset.value)])"""


async def try_report(address, url):
    async with aiohttp.ClientSession() as session, session.ws_connect(f"{address}/session", max_msg_size=0) as socket:
        seen = {"messages": []}

        async def call(method, **parameters):
            await socket.send_json({"id": 1, "method": method, "params": parameters})
            while (answer := await socket.receive_json())["type"] == "event":
                seen["messages"].append(answer["params"]["text"])
            assert answer["type"] == "success", answer
            return answer["result"]

        async def evaluate(script):
            script = f"Promise.resolve({script}).then((value) => JSON.stringify(value ?? null))"
            answer = await call("script.evaluate", expression=script, target=tab, awaitPromise=True)
            return json.loads(answer["result"]["value"])

        await call("session.new", capabilities={})
        tab = {"context": (await call("browsingContext.create", type="tab"))["context"]}
        await call("session.subscribe", events=["log.entryAdded"], contexts=[tab["context"]])
        await call("browsingContext.setViewport", **tab, viewport={"width": 390, "height": 700})
        await call("browsingContext.navigate", **tab, url=url, wait="complete")
        await evaluate("""document.querySelector("[data-key='language.keep.en'] [type=range]").focus()""")
        keys = [{"type": kind, "value": LEFT} for kind in ("keyDown", "keyUp")] * 15
        await call("input.performActions", **tab, actions=[{"type": "key", "id": "keys", "actions": keys}])
        seen["moved"] = await evaluate(READOUT)
        await call("browsingContext.reload", **tab, wait="complete")
        seen["reloaded"] = await evaluate(READOUT)
        seen["text"] = await evaluate(f"({EVERY_TAB})((part) => part.innerText)")
        seen["overflow"] = await evaluate(f"({EVERY_TAB})(() => document.documentElement.scrollWidth > innerWidth)")
        return seen


if __name__ == "__main__":
    url, profile = sys.argv[1:]
    arguments = ["firefox-esr", "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as firefox:
        try:
            address = next(line.split()[-1] for line in firefox.stderr if "BiDi listening" in line)
            print(json.dumps(asyncio.run(try_report(address, url))))
        finally:
            firefox.terminate()
