"""Run one notebook through papermill, on a kernel that can be stopped."""

import os
import re
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from pacrl_book.runner import notebook
from pacrl_core._internals import sources, store

PACKAGES = sources.PACKAGE.resolve(), Path(__file__).resolve().parents[1]

_SHORT_FOLDER = "/tmp"  # a socket's path has room for about 100 characters, and $TMPDIR may be long


def execute(
    book: nbformat.NotebookNode,
    path: Path,
    folder: Path,
    given: dict[str, Any],
    afterwards: Sequence[str] = (),
    stop: threading.Event | None = None,
) -> None:
    """Run `book`, the notebook read from `path`, into `folder` with the `given` parameters.

    The cells in `afterwards` run last, and are left out of what is written. Without them the
    notebook is saved after each cell, so that an interrupted run keeps what it had done.
    """
    output, prepared = folder / path.name, nbformat.v4.upgrade(book)
    prepared.cells += map(nbformat.v4.new_code_cell, afterwards)
    with tempfile.TemporaryDirectory(dir=_SHORT_FOLDER) as scratch, ThreadPoolExecutor(1) as pool:
        source, log = Path(scratch, "in.ipynb"), Path(scratch, "log")
        nbformat.write(prepared, source)
        kernel = _started(path.parent, log)
        try:
            running = pool.submit(
                papermill.execute_notebook,
                source,
                output,
                {"figure_dir": str(folder)} | given,
                km=kernel,
                progress_bar=False,
                request_save_on_cell_execute=not afterwards,
            )
            while not wait([running], 0.1).done:
                if stop and stop.is_set():
                    raise CancelledError
        finally:
            kernel.shutdown_kernel(now=True)
        if error := running.exception():
            is_a_cells = isinstance(error, papermill.PapermillExecutionError)
            cause = str(error) if is_a_cells else f"{log.read_text()}{error!r}"
            cause = re.sub(r"\x1b\[[\d;]*m", "", cause).strip("-\n ")
            raise RuntimeError(f"{path.name} failed.\n{cause}")
    if afterwards:
        executed = notebook.read(output)
        del executed.cells[-len(afterwards) :]
        nbformat.write(executed, output)


def _started(folder: Path, log: Path) -> KernelManager:
    """A kernel of this Python, on this code, that works in `folder` and listens beside `log`."""
    kernel = KernelManager(
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
        client_class="jupyter_client.asynchronous.AsyncKernelClient",
        transport="ipc",  # over TCP, two kernels that start together can pick the same port
        ip=str(log.with_name("socket")),
    )
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(package.parent) for package in PACKAGES),
        "PACRL_CACHE": str(store.folder().resolve()),
        "OPENBLAS_NUM_THREADS": "1",  # the cores are full, and idle threads would spin
    }
    with log.open("w") as out:
        kernel.start_kernel(cwd=str(folder), env=environment, stdout=out, stderr=out)
    return kernel
