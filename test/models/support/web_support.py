"""Runs JavaScript beside a compiled model.mjs, in Node or in Chromium."""

import base64
import itertools
import json
import os
import queue
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol
from urllib.parse import quote

import numpy as np
from support import execute, tenon

PAGE = Path(__file__).parent / "web"
CHROMIUM = [
    *("chromium", "--headless", "--no-sandbox", "--disable-background-networking"),
    *("--disable-component-update", "--disable-dev-shm-usage", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-gpu-watchdog"),
]
KINDS = {"i": "int", "u": "uint", "f": "float"}
JOB_NUMBERS = itertools.count()


def compile_module(model: Path, folder: Path, *flags: object, name: str = "model") -> None:
    tenon("compile", model, "--target", "wasm32-wasip1", "-o", folder / f"{name}.mjs", *flags)


def encode(array: np.ndarray) -> dict[str, object]:
    text = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": array.shape, "base64": text}


def decode(value: dict[str, Any]) -> Any:
    if "base64" not in value:
        return value
    name = value["type"]
    dtype = KINDS[name[0]] + name[1:] if name[0] in KINDS else name
    return np.frombuffer(base64.b64decode(value["base64"]), dtype).reshape(value["shape"])


class Host(Protocol):
    def run_job(self, script: Path) -> str: ...


class Node:
    def run_job(self, script: Path) -> str:
        code = f"""import {{ runJob }} from {json.dumps((PAGE / "job.mjs").as_uri())};
                   console.log(await runJob(process.argv[1]));"""
        command = ["node", "--input-type=module", "--eval", code, script.as_uri()]
        return execute(*command, cwd=script.parent).stdout


class Browser(ThreadingHTTPServer):
    """Serves the folder `root` on the loopback address, and jobs to the page that it has."""

    def __init__(self, root: Path) -> None:
        super().__init__(("127.0.0.1", 0), partial(Handler, self, directory=str(root)))
        self.root = root
        self.jobs: queue.Queue[str] = queue.Queue()
        self.answers: queue.Queue[str] = queue.Queue()

    def run_job(self, script: Path) -> str:
        self.jobs.put("/" + quote(str(script.relative_to(self.root))))
        return self.answers.get(timeout=600)


class Handler(SimpleHTTPRequestHandler):
    def __init__(self, browser: Browser, *arguments: Any, directory: str) -> None:
        self.browser = browser
        super().__init__(*arguments, directory=directory)

    def translate_path(self, path: str) -> str:
        own = {f"/{file.name}": str(file) for file in PAGE.iterdir()}
        return own.get(path) or super().translate_path(path)

    def do_POST(self) -> None:
        if answer := self.rfile.read(int(self.headers["Content-Length"])):
            self.browser.answers.put(answer.decode())
        job = self.browser.jobs.get()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(job.encode())

    def log_message(self, *arguments: Any) -> None:
        """Requests are of no interest."""


@contextmanager
def open_browser(root: Path) -> Iterator[Browser]:
    with Browser(root) as browser, TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        threading.Thread(target=browser.serve_forever, daemon=True).start()
        page = f"http://127.0.0.1:{browser.server_port}/index.html"
        command = [*CHROMIUM, f"--user-data-dir={profile}", page]
        with subprocess.Popen(command, stderr=subprocess.PIPE, process_group=0) as process:

            def report_exit() -> None:
                log = process.stderr.read().decode(errors="replace") if process.stderr else ""
                browser.answers.put(json.dumps({"error": f"chromium has ended:\n{log}"}))

            threading.Thread(target=report_exit, daemon=True).start()
            try:
                yield browser
            finally:
                os.killpg(process.pid, signal.SIGKILL)
                browser.shutdown()


@dataclass
class Engine:
    """A host, and the flags for the modules that it is to run."""

    host: Host
    folder: Path
    flags: tuple[str, ...] = ()

    def compile(self, model: Path, *flags: object, name: str = "model") -> None:
        compile_module(model, self.folder, *self.flags, *flags, name=name)

    def evaluate(self, body: str, **given: object) -> Any:
        """`body` is that of an async function, which sees `module`, `load`, `failure` of job.mjs,
        and `given` by name. Tensors there are NumPy's arrays here."""
        script = self.folder / f"job_{next(JOB_NUMBERS)}.mjs"
        script.write_text(f"""
            import * as module from "./model.mjs";
            const {{ load }} = module;
            export const given = {json.dumps(json.dumps(given, default=encode))};
            export default async ({{ {", ".join(given)} }}, failure) => {{ {body} }};""")
        answer = json.loads(self.host.run_job(script), object_hook=decode)
        assert "error" not in answer, answer["error"]
        return answer.get("value")

    def run(self, *calls: dict[str, np.ndarray]) -> list[list[np.ndarray]]:
        """The outputs of each call of one context."""
        body = """const model = await load(), results = [];
                  for (const inputs of calls) results.push(await model.run(inputs));
                  await model.dispose();
                  return results.map((all) => module.outputs.map(({ name }) => all[name]));"""
        return self.evaluate(body, calls=calls)
