"""The resident engine's workers, over real sockets but without Spark."""

import multiprocessing
import os
import socket
import threading
import time
from contextlib import ExitStack, nullcontext
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import zmq

from sparkgb.core.binned.blocks import joined
from sparkgb.core.boost.fit import Fit
from sparkgb.core.boost.local import LocalEngine
from sparkgb.core.boost.settings import Settings
from sparkgb.core.boost.training import train
from sparkgb.engines.resident.coordinator import Coordinator
from sparkgb.engines.resident.failures import LinkLost, TooFew, Unreachable
from sparkgb.engines.resident.messaging import COORDINATOR, Messenger, Network
from sparkgb.engines.resident.worker import Assignment, work
from tests.data import as_vectors, messy, partitions_of


def hold(plan, stored, partitions):
    own = [block for partition in partitions for block in stored[partition]]
    return nullcontext(list(joined(own, plan.rules.layout, plan.gradients.row_shape)))


def worker(assignment, network, address, name, offered, stored, threads):
    """They come in pairs on a loopback address, so both kinds of link are used."""
    with Messenger(name, network, f"127.0.0.{1 + name // 2}") as messenger:
        messenger.connect({COORDINATOR: address})
        work(assignment, messenger, offered, partial(hold, assignment.plan, stored), threads)


def fit_among(workers, table, settings, start, threads=1, offers=None, **bounds):
    """Play the driver, for as many launches as it takes. Returns each launch's team."""
    data = LocalEngine(partitions_of(table, 2 * workers), has_classes=settings.loss == "logistic")
    fit, teams = Fit(data.prepared(), settings), []
    plan, progress = fit.begin(None)
    blocks = [block for own in data.stored_blocks(fit.binner) for block in own]
    stored = [blocks[partition::workers] for partition in range(workers)]
    while not progress.is_done:
        network, running = Network.new(None, 60), []
        with Messenger(COORDINATOR, network, "127.0.0.1") as messenger:
            for name, offered in enumerate(offers or ([partition] for partition in range(workers))):
                assignment = Assignment(plan, deepcopy(progress), data.prepared().info.fingerprint, **bounds)
                arguments = assignment, network, messenger.address, name, offered, stored, threads
                running.append(start(target=worker, args=arguments, daemon=True))
                running[-1].start()
            coordinator = Coordinator(messenger, range(workers))
            coordinator.meet(workers, lambda _: 1 if offers else 120, lambda: None)
            for report in coordinator.reports(lambda: None):
                progress.record(report)
        teams.append(coordinator.team)
        for one in running:
            one.join()
    assert fit.booster(progress).to_json() == train(data, settings).booster.to_json()
    return teams


def test_the_workers_that_came_share_all_partitions():
    (team,) = fit_among(
        5, messy(), Settings(rounds=3), threading.Thread, offers=[[0, 1, 2, 3], [0, 1, 2, 3], [4]]
    )
    assert sorted(map(len, team.values())) == [1, 2, 2]
    with pytest.raises(TooFew, match="only 2 of 3"):
        fit_among(3, messy(), Settings(rounds=3), threading.Thread, offers=[[0], [2]])


def test_workers_without_a_partition_leave():
    (team,) = fit_among(2, messy(), Settings(rounds=3), threading.Thread, offers=[[0], [0], [0], [1]])
    assert len(team) == 2


def test_workers_pause_together_when_their_time_is_up():
    assert len(fit_among(3, messy(), Settings(rounds=4), threading.Thread, seconds=0.0)) == 4


@pytest.mark.parametrize("workers", [1, 2, 3, 6, 8])
def test_any_number_of_workers_gives_the_local_model(workers):
    fit_among(workers, messy(classes=3), Settings(loss="logistic", rounds=3, max_leaves=9), threading.Thread)


def test_sparse_rows_are_sliced_too():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 40)) * (random.random((500, 40)) < 0.1)
    fit_among(5, as_vectors(x, x.sum(axis=1), [True] * 500), Settings(rounds=3), threading.Thread)


def test_threads_share_a_workers_blocks():
    table = messy(classes=2).append_column("validation", [np.arange(600) % 4 == 0])
    fit_among(2, table, Settings(loss="logistic", rounds=3, metric="auc"), threading.Thread, threads=2)


@pytest.mark.cluster
def test_nineteen_processes_give_the_local_model():
    fit_among(
        19,
        messy(5000, classes=3),
        Settings(loss="logistic", rounds=5),
        multiprocessing.get_context("spawn").Process,
    )


def test_strangers_are_refused_and_harm_nothing():
    network = Network.new(None, 1)
    with ExitStack() as stack:
        inbox, friend = (
            stack.enter_context(Messenger(rank, network, f"127.0.0.{rank + 1}")) for rank in (0, 1)
        )
        # This one knows the public key, which is all that CURVE itself asks for.
        context = stack.enter_context(zmq.Context())
        stranger = stack.enter_context(context.socket(zmq.PUSH))
        stranger.curve_publickey, stranger.curve_secretkey = zmq.curve_keypair()
        stranger.curve_serverkey, stranger.linger = network.public_key, 0
        stranger.connect(inbox.address)
        neighbour = stack.enter_context(context.socket(zmq.PUSH))
        neighbour.plain_username, neighbour.plain_password, neighbour.linger = b"sparkgb", b"a guess", 0
        neighbour.connect(inbox._local(inbox.address))
        for sender in (stranger, neighbour):
            sender.send_multipart([bytes(32), b"junk"], zmq.NOBLOCK)
        with socket.create_connection(("127.0.0.1", int(inbox.address.rpartition(":")[2]))) as raw:
            raw.sendall(np.random.default_rng(0).bytes(4096))
        assert [inbox.receive_any() for _ in range(50)] == [None] * 50
        friend.connect({0: inbox.address})
        friend.send(0, {"word": np.arange(3)})
        assert inbox.receive(1)["word"].tolist() == [0, 1, 2]


def test_a_missing_message_and_a_closed_peer_end_the_launch():
    network = Network.new(None, 5)
    with Messenger(0, network, "127.0.0.1") as first:
        with Messenger(1, network, "127.0.0.2") as second:
            first.connect({1: second.address})
            first._sent[1] += 1
            first.send(1, {})
            with pytest.raises(LinkLost, match="went missing"):
                second.receive(0)
        with pytest.raises(LinkLost, match="worker 1 died"):
            first.receive(1)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2"])
def test_a_link_that_has_only_had_heartbeats_blocks_no_other(host):
    network = Network.new(None, 2)
    with Messenger(0, network, "127.0.0.1") as inbox, Messenger(1, network, host) as silent:
        silent.connect({0: inbox.address})
        time.sleep(0.6)
        waiting = threading.Thread(target=inbox.receive_any)
        waiting.start()
        waiting.join(10)
        was_blocked = waiting.is_alive()
        silent.send(0, {})
        waiting.join()
        assert not was_blocked


def test_a_port_range_is_kept_to():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    network = Network.new(range(port, port + 1), 1)
    with Messenger(0, network, "127.0.0.1") as first:
        assert first.address.endswith(f":{port}")
        with pytest.raises(Unreachable, match="portRange"):
            Messenger(1, network, "127.0.0.1")


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="only Linux shares memory")
@pytest.mark.parametrize("can_attach", [True, False])
def test_large_messages_on_one_host_are_never_overwritten_before_they_are_read(monkeypatch, can_attach):
    if not can_attach:
        monkeypatch.setattr(os, "getpid", os.getppid)  # as the id of a process in another container misleads
    network, sizes = Network.new(None, 5), [10**4, 10**5, 3, 2 * 10**6]
    with Messenger(0, network, "127.0.0.1") as first, Messenger(1, network, "127.0.0.1") as second:
        first.connect({1: second.address})
        second.connect({0: first.address})
        for turn in range(3):
            for size in sizes:
                first.send(1, {"numbers": np.arange(2 * size)[::2] + turn})
            found = [second.receive(0)["numbers"] for _ in sizes]
            assert all(map(np.array_equal, found, (np.arange(2 * size)[::2] + turn for size in sizes)))
            second.send(0, {})
            first.receive(1)
        assert first._shared[1].bytes.any() == can_attach
