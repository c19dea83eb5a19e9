"""One real server process meets every kind of bad call, and its study goes on."""

import contextlib
import socket
import ssl
import threading

import httpx
import numpy as np
import pytest
from deploy.support import background, fedcwan, intercept, join
from flwr.app import Message
from flwr.proto.fab_pb2 import GetFabRequest

from fedcwan.client.deployment.connection import Connection
from fedcwan.common.deployment.fleet import Refusal, RefusedError, size_limit
from fedcwan.common.errors import StudyError
from fedcwan.common.messages import REPLIES_TO, ClassMeans, PrivateSummary
from fedcwan.common.wire import pack, unpack
from fedcwan.server.deployment.authority import enrol
from fedcwan.simulations.rehearsal.processes import PATIENCE_SECONDS

# By site: the message that it spoils, the field, how, and what the audit must say.
SPOILERS = {
    "nan": (ClassMeans, "means", lambda means: means * np.nan, "means is out of range"),
    "shape": (ClassMeans, "means", lambda means: means[:, 1:], "means has the wrong shape"),
    "huge": (
        PrivateSummary,
        "row_counts",
        lambda counts: np.full_like(counts, 2**31 - 1),
        "row_counts is out of range",
    ),
    "negative": (PrivateSummary, "row_counts", lambda counts: -counts, "row_counts is out of range"),
    "class": (PrivateSummary, "classes", lambda classes: classes + 7, "classes is not a rising list"),
}


def spoil(site, kind, field, change):
    def spoilt(header, reply):
        return (
            reply.model_copy(update={field: change(getattr(reply, field))})
            if isinstance(reply, kind)
            else reply
        )

    site.record = lambda *message: None
    return intercept(site, spoilt)


@contextlib.contextmanager
def refused(refusal):
    with pytest.raises(RefusedError) as caught:
        yield
    assert caught.value.refusal is refusal


def due(connection):
    while (request := connection.pull()) is None:
        pass
    return request


def try_strangers(study, other_study):
    trust = ssl.create_default_context(cadata=study.kit.authority)
    with httpx.Client(base_url=f"https://127.0.0.1:{study.port}", verify=trust) as stranger:
        assert stranger.post("/v1/fleet/pull-messages").status_code == 401
        for path in (
            "/",
            "/docs",
            "/health",
            "/openapi.json",
            "/v1/control/start-run",
            "/v1/runtime/get-run",
        ):
            assert stranger.post(path).status_code == stranger.get(path).status_code == 404
        assert stranger.post("/v1/fleet/push-messages", content=iter([b"no stated size"])).status_code == 413
    with pytest.raises(httpx.TransportError):
        httpx.post(f"http://127.0.0.1:{study.port}/v1/fleet/pull-messages")

    # The refusal comes although not one byte of the body was sent.
    with trust.wrap_socket(
        socket.create_connection(("127.0.0.1", study.port)), server_hostname="127.0.0.1"
    ) as raw:
        length = size_limit(study.kit.study) + 1
        raw.sendall(
            f"POST /v1/fleet/push-messages HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n".encode()
        )
        assert raw.recv(12) == b"HTTP/1.1 413"

    with Connection(enrol(study.kit, "good")[1]) as unknown, refused(Refusal.UNKNOWN_KEY):
        unknown.pull()
    foreign = other_study.site("good").kit.model_copy(update={"addresses": study.kit.addresses})
    with Connection(foreign) as careful, pytest.raises(StudyError, match="Wrong certificate"):
        careful.pull()
    foreign = foreign.model_copy(update={"authority": study.kit.authority})
    with Connection(foreign) as careless, refused(Refusal.UNKNOWN_KEY):
        careless.pull()


def test_bad_calls_are_refused_and_the_study_goes_on(make_study, monkeypatch):
    study = make_study("good", "late", "meddler", "revoked", *SPOILERS)
    server = study.server()
    server.await_line("Listening")
    try_strangers(study, make_study("good", folder="other"))

    with Connection(study.site("good").kit) as good:
        with refused(Refusal.NO_ROUTE):
            good._call(lambda line: line.GetFab(GetFabRequest()))
        # A public key is not enough.
        with monkeypatch.context() as patch, refused(Refusal.NO_KEY):
            patch.setattr("flwr.supernode.node_auth_http_interceptor.sign_message", lambda *_: b"forged")
            good.probe()

    revoked = join(study.site("revoked"))
    server.await_line("revoked has joined")
    fedcwan("site", "revoke", study.folder, "revoked")
    spoilers = [join(spoil(study.site(name), *how[:3])) for name, how in SPOILERS.items()]
    meddled = threading.Event()
    good = join(intercept(study.site("good"), lambda header, reply: meddled.wait() and reply))
    late = study.site("late")
    with Connection(late.kit) as own, Connection(study.site("meddler").kit) as meddler:
        request, own_request = background(due, own), background(due, meddler).result(PATIENCE_SECONDS)
        request = request.result(PATIENCE_SECONDS)
        header, payload = unpack(request.content, late.study, REPLIES_TO)
        summary = late.answer(header, payload)
        # Not even a site that has somehow seen another's request can answer it.
        with refused(Refusal.NOT_DUE):
            meddler.push(Message(pack(header, summary), reply_to=request))
        meddler.push(Message(pack(header, summary), reply_to=own_request))
        own.push(reply := Message(pack(header, summary), reply_to=request))
        with refused(Refusal.NOT_DUE):
            own.push(reply)
        meddled.set()
        request = due(own)
        header, payload = unpack(request.content, late.study, REPLIES_TO)
        stale = header.model_copy(update={"round": header.round + 1})
        own.push(Message(pack(stale, late.answer(header, payload)), reply_to=request))

    server.finish()
    good.result(PATIENCE_SECONDS)
    for client in spoilers:
        with refused(Refusal.DISMISSED):
            client.result(PATIENCE_SECONDS)
    assert revoked.exception(PATIENCE_SECONDS).refusal in (Refusal.REVOKED_KEY, Refusal.DISMISSED)
    reasons = {
        own.name: own.reason for own in study.audit.sources if own.status == "absent" or own.dropped_out
    }
    expected = {name: how[3] for name, how in SPOILERS.items()} | {
        "revoked": "Its key was revoked",
        "meddler": "round 0 was for another site or round",
        "late": "round 1 was for another site or round",
    }
    assert reasons.keys() == expected.keys()
    assert all(expected[name] in reasons[name] for name in expected), reasons
    assert "Traceback" not in server.output
