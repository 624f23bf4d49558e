"""The Ray executor. Ray probes the network as it starts, so these run only inside scripts/with_ray.sh."""

import ipaddress
import os
import signal
import sys

import psutil
import pytest

from cs336_data import Ray, run
from tests import own_steps
from tests.mishaps import Command, Scene, kill_node_of, results, until

pytestmark = [
    pytest.mark.ray,
    pytest.mark.skipif("CS336_DATA_TEST_RAY" not in os.environ, reason="needs scripts/with_ray.sh pytest -m ray"),
]


@pytest.fixture(scope="module")
def shared_scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"), files=5)


@pytest.fixture
def scene(shared_scene):
    yield shared_scene
    shared_scene.disarm()


def test_an_input_that_crashes_is_named_and_spares_its_neighbours(scene, tmp_path):
    scene.arm("segfault")
    arguments = scene.arguments(tmp_path / "run", "--executor=ray", "--recipe=tokenize-only")
    code, output = Command(arguments, tmp_path / "log").finish()
    assert code == 3 and f"damaged input {scene.files[2]}" in output and scene.sprung(3)
    assert results(tmp_path / "run")["documents_in"] == 32


def test_without_a_cluster_one_is_started_on_loopback_and_ends_with_the_run(scene, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", os.environ["RAY_TMPDIR"] + "/own")
    scene.arm("wait")
    command = Command(scene.arguments(tmp_path / "run", "--executor=ray", "--workers=1"), tmp_path / "log")
    worker, started = scene.sprung()[0], psutil.Process(command.pid).children(recursive=True)
    assert worker in [process.pid for process in started]
    open_to = [each.laddr.ip for process in started for each in process.net_connections() if each.status == "LISTEN"]
    assert open_to and all(ipaddress.ip_address(each.removeprefix("::ffff:")).is_loopback for each in open_to)
    os.kill(command.pid, signal.SIGTERM)
    assert command.finish()[0] == 130
    until(lambda: not any(each.is_running() and each.status() != "zombie" for each in started), 30)


def test_two_nodes_give_the_local_bytes_although_one_is_lost(scene, tmp_path):
    scene.arm("wait")
    command = Command(scene.arguments(tmp_path / "run", "--executor=ray"), tmp_path / "log")
    worker, _ = scene.sprung()
    until(lambda: len(list(tmp_path.glob("run/work/filter/*/result.json"))) >= 3)  # So the other node is at work.
    kill_node_of(worker)
    scene.sprung(2)
    scene.disarm()
    assert command.finish()[0] == 0 and results(tmp_path / "run") == scene.expected


def test_a_users_own_page_and_corpus_steps_run_on_nodes(tmp_path):
    inputs = own_steps.write_inputs(tmp_path)
    own_steps.check(run(inputs, tmp_path / "run", overrides=own_steps.OVERRIDES, executor=Ray()))
    assert not sys.modules["ray"].is_initialized()
