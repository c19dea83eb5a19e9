"""Small tables, and ways to run a party inside the test's own process."""

import socket
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd

from fedcwan.cli import app
from fedcwan.client.deployment.policy import Policy
from fedcwan.client.deployment.session import show_receipt, take_part
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.messages import Header, TrainRequest
from fedcwan.server.deployment.fleet_grid import FleetGrid
from fedcwan.server.deployment.listener import listening, open_sockets
from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS, wait_until

CLASSES = ("cat", "dog", "fox")


def table(seed, rows=60, labelled=None):
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % len(CLASSES)
    frame = pd.DataFrame(
        {
            "weight": (labels * 2 + rng.normal(size=rows)).round(3),
            "height": (rng.normal(size=rows) - labels).round(3),
            "coat": np.where(np.arange(rows) % 2, "short", "long"),
            f"own{seed}": ((labels == 1) * 3 + rng.normal(size=rows)).round(3),
            "label": np.array(CLASSES, dtype=object)[labels],
        }
    )
    frame.loc[rows if labelled is None else labelled :, "label"] = None
    return frame


def edit(path, change):
    change(pd.read_csv(path)).to_csv(path, index=False)


def fedcwan(*arguments):
    app([str(argument) for argument in arguments], prog_name="fedcwan", standalone_mode=False)


def background(function, *arguments):
    """On a thread that cannot keep a failed test run alive."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def await_port(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_open)


def join(site, wait=PATIENCE_SECONDS):
    def say(line):
        pass

    return background(lambda: show_receipt(site, take_part(site, wait, say), say, []))


def serve(study, *options):
    return fedcwan(
        "server", study.folder / "server.kit", "--data", study.target, "--out", study.run, *options
    )


def intercept(site, change):
    """`change(header, reply)` gives what the site sends instead."""
    answer = site.answer
    site.answer = lambda header, request: change(header, answer(header, request))
    return site


@contextmanager
def listener(kit, addresses=None):
    """A server that asks nothing by itself. Yields its Grid."""
    grid = FleetGrid(lambda: kit.sites, print)
    with listening(open_sockets(addresses or kit.addresses), lambda: kit, grid, print):
        yield grid


def train_request(study, seed):
    rng = np.random.default_rng(seed)
    lengths = {
        "hidden": DEFAULTS.hidden_width,
        "embedding": DEFAULTS.embedding_width,
        "discriminator": DEFAULTS.discriminator_width,
        "domain": 2,
        "study class": len(study.classes),
        "bridge unit": 12,
        "factor": 3,
    }
    arrays = {
        name: rng.normal(0, 0.1, [lengths[axis] for axis in spec.axes]).astype(spec.dtype)
        for name, spec in TrainRequest.specs().items()
    }
    arrays["bridge_inputs"] = rng.integers(len(study.measure_columns), size=(12, 3), dtype=np.int32)
    return TrainRequest(steps=2, **arrays)


def ask(site, round_number, request):
    return site.answer(Header(study=site.study.id, round=round_number, nonce="1" * 32), request)


def exact(study, name):
    """The site, once it has lifted its bound."""
    (folder := study.folder / f"{name}.state").mkdir(exist_ok=True)
    Policy(epsilon=None).save(folder)
    return study.site(name)


def with_policy(site, **changes):
    site = replace(site, policy=site.policy.model_copy(update=changes))
    site.admit()
    return site
