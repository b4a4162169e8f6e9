import asyncio
import inspect
import math
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from banditd import AsyncClient, Client, Decision
from banditd.testing import FakeAsyncClient, FakeClient, Report

# Long enough for a busy machine. Only a failing test waits this long.
PATIENCE = 60


@pytest.fixture
def wait():
    """Gives the result of a call to either kind of client."""
    with asyncio.Runner() as runner:
        yield lambda result: runner.run(result) if inspect.iscoroutine(result) else result


@pytest.fixture(params=[Client, AsyncClient])
def connect(request, wait):
    clients = []

    def connect(address, timeout=PATIENCE, **options):
        clients.append(request.param(address, timeout=timeout, **options))
        return clients[-1]

    yield connect
    for client in clients:
        wait(client.close())


def test_a_login_keeps_the_decision_and_a_look_up_finds_it(sidecar, connect, wait):
    bandit = connect(sidecar.address)
    assert wait(bandit.lookup("button", "ann")) is None
    guest = wait(bandit.choose("button", fallback="blue", unit_id=7))
    assert wait(bandit.choose("button", fallback="", unit_id="ann", previous_unit_id=7)) == guest
    assert wait(bandit.lookup("button", "ann")) == guest
    assert wait(bandit.lookup("missing", "ann")) is None


def test_it_chooses_and_reports_over_either_kind_of_address(sidecar, connect, wait):
    for address in [sidecar.address, sidecar.tcp_address, f"http://{sidecar.tcp_address}"]:
        bandit = connect(address)
        decision = wait(bandit.choose("button", fallback="blue", eligible_arms={"green"}))
        assert (decision.arm, decision.payload, decision.is_fallback) == ("green", "#00875a", False)
        ranking = wait(bandit.choose_top_k("button", 2, fallback=[]))
        for rewarded in [decision, ranking[1], decision]:
            bandit.report(rewarded.id, 1)
        assert wait(bandit.flush(PATIENCE))
    assert sidecar.total("button", "decisions") == 9
    assert sidecar.total("button", "rewardSum") == 6


def test_attributes_are_sent_as_text(sidecar, connect, wait):
    bandit, context = connect(sidecar.address), {"member": True, "cart": 59.9, "device": None}
    for _ in range(30):
        wait(bandit.choose("personal", fallback="none", context=context))
        wait(bandit.choose_top_k("personal", 1, fallback=[], context=context))
    values = [sidecar.inspect("personal", by=name)["segments"][0]["value"] for name in context]
    assert values == ["true", "59.9", "(missing)"]


def test_orders_are_reported_by_unit(sidecar, connect, wait):
    bandit = connect(sidecar.address)
    wait(bandit.choose("banner", fallback="none", unit_id=0))
    for order, value in [(1, 20), (2, 5.5), (1, 20)]:
        bandit.report_unit("banner", 0, value, event_id=order)
        bandit.report_unit("banner", 0, 2, event_id=order, metric="margin")
    assert wait(bandit.flush(PATIENCE))
    assert sidecar.total("banner", "rewardSum") == 25.5
    assert sidecar.total("banner", "rewardSum", metric="margin") == 4


def test_only_what_was_seen_is_counted(sidecar, connect, wait):
    bandit = connect(sidecar.address)
    first, second, _ = wait(bandit.choose_top_k("feed", 3, fallback=[]))
    bandit.seen(first.id, second.id, first.id, "")
    assert wait(bandit.flush(PATIENCE))
    assert (sidecar.total("feed", "decisions"), bandit.dropped) == (2, 0)


def test_a_token_is_sent(sidecar, connect, wait):
    (sidecar.folder / "token").write_text("app-7c1f0e\n")
    sidecar.kill()
    sidecar.start("--token-file", "token")
    for token, falls_back in [("app-7c1f0e\n", False), ("wrong", True)]:
        decision = wait(connect(sidecar.address, token=token).choose("button", fallback="blue"))
        assert decision.is_fallback == falls_back


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_sidecar_that_does_not_answer_gets_the_fallback(sidecar, connect, wait, fault, caplog):
    bandit = connect(sidecar.address, timeout=0.05)
    wait(bandit.choose("button", fallback="blue"))
    getattr(sidecar, fault)()
    for _ in range(5):
        decision = wait(bandit.choose("button", fallback="blue"))
        assert decision == Decision(id="", arm="blue") and decision.is_fallback
        bandit.report(decision.id, 1)
    ranking = wait(bandit.choose_top_k("button", 2, fallback=["c", "b", "a"]))
    assert [decision.arm for decision in ranking] == ["c", "b"]
    assert wait(bandit.flush(0))
    assert len(caplog.records) <= 3


def test_a_busy_event_loop_does_not_turn_an_answer_into_a_fallback(sidecar):
    async def choose_while_busy():
        async with AsyncClient(sidecar.address, timeout=1) as bandit:
            await bandit.choose("button", fallback="blue")
            decision = asyncio.create_task(bandit.choose("button", fallback="blue"))
            asyncio.get_running_loop().call_soon(time.sleep, 1.1)
            return await decision

    assert not asyncio.run(choose_while_busy()).is_fallback


def test_eligible_arms_may_be_ids_of_any_type(sidecar, connect, wait):
    class Sku:
        def __str__(self):
            return "red"

    bandit = connect(sidecar.address)
    assert wait(bandit.choose("button", fallback="blue", eligible_arms=[Sku()])).arm == "red"


def test_a_refusal_gets_the_fallback_and_is_logged(sidecar, connect, wait, caplog):
    bandit = connect(sidecar.address)
    absent = f"absent from {type(bandit).__name__}"
    assert wait(bandit.choose(absent, fallback="blue")).is_fallback
    assert f'there is no experiment "{absent}"' in caplog.text
    assert wait(bandit.choose("button", fallback="blue", eligible_arms=[])).is_fallback


def test_no_reward_is_lost_through_a_freeze_and_a_restart(sidecar, connect, wait):
    bandit = connect(sidecar.address)
    ids = [wait(bandit.choose("button", fallback="blue")).id for _ in range(3000)]
    for id in ids[:1000]:
        bandit.report(id, 1)
    sidecar.freeze()
    for id in ids[1000:]:
        bandit.report(id, 1)
    assert not wait(bandit.flush(0.1))
    sidecar.kill()
    assert not wait(bandit.flush(0.1))
    sidecar.start()
    assert not wait(bandit.choose("button", fallback="blue")).is_fallback
    assert wait(bandit.flush(PATIENCE))
    assert (sidecar.total("button", "rewardSum"), bandit.dropped) == (3000, 0)


def test_a_bad_report_spoils_no_other(sidecar):
    with Client(sidecar.address, timeout=PATIENCE) as bandit:
        ids = [bandit.choose("button", fallback="blue").id for _ in range(10)]
        for id, reward in zip(ids, [1, math.nan, 1, 7, 1, 1, 1, 1, 1, 1], strict=True):
            bandit.report(id, reward)
        bandit.report("forged", 1)
        bandit.report("x" * 5_000_000, 1)
        assert bandit.flush(PATIENCE)
        assert (sidecar.total("button", "rewardSum"), bandit.dropped) == (8, 4)


def test_the_queue_is_bounded(sidecar):
    sidecar.kill()
    bandit = Client(sidecar.address)
    for _ in range(100_005):
        bandit.report_unit("button", "ann", 1)
    assert bandit.dropped == 5
    sidecar.start()
    bandit.close()


def convert(bandit, times):
    for _ in range(times):
        bandit.report(bandit.choose("button", fallback="blue").id, 1)


def test_threads_and_forked_workers_share_a_client_and_flush_at_exit(sidecar):
    with Client(sidecar.address, timeout=PATIENCE) as bandit, ThreadPoolExecutor() as threads:
        busy = [threads.submit(convert, bandit, 500) for _ in range(4)]
        convert(bandit, 100)
        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=convert, args=(bandit, 200)) for _ in range(4)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        assert [thread.result() for thread in busy] == [None] * 4
    assert sidecar.total("button", "rewardSum") == 2900


def test_a_program_that_just_ends_has_sent_its_reports(sidecar):
    program = f"""
import banditd, os
bandit = banditd.Client({sidecar.address!r}, timeout={PATIENCE})
bandit.report(bandit.choose("button", fallback="blue").id, 1)
child = os.fork()
bandit.report(bandit.choose("button", fallback="blue").id, 1)
if child:
    os.wait()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert sidecar.total("button", "rewardSum") == 3


def test_a_burst_of_tasks_is_served_in_one_loop_after_another(sidecar):
    bandit = AsyncClient(sidecar.address, timeout=PATIENCE)

    async def burst():
        calls = [bandit.choose("button", fallback="blue") for _ in range(3000)]
        return {decision.id for decision in await asyncio.gather(*calls)}

    assert len(asyncio.run(burst()) | asyncio.run(burst())) == 6000


@pytest.mark.parametrize("address", ["50051", "localhost", "grpc://a:1", "/run/a.sock"])
def test_a_malformed_address_is_told_the_right_form(address):
    with pytest.raises(ValueError, match="HOST:PORT or unix:PATH"):
        Client(address)


@pytest.mark.parametrize("fake", [FakeClient, FakeAsyncClient])
def test_a_fake_serves_what_it_is_told_and_records_reports(fake, wait):
    bandit = fake({"button": "green", "feed": ["a", "b", "c"]}, payloads={"green": "#0f0"})
    decision = wait(bandit.choose("button", fallback="blue", unit_id="ann"))
    assert (decision.arm, decision.payload) == ("green", "#0f0")
    ranking = wait(bandit.choose_top_k("feed", 2, fallback=[], eligible_arms=["c", "b"]))
    assert wait(bandit.choose("other", fallback="blue")).is_fallback

    bandit.seen(ranking[0].id)
    assert bandit.seen_ids == [ranking[0].id]
    bandit.report(ranking[0].id, 1)
    bandit.report_unit("button", "ann", 20, event_id=7)
    login = wait(bandit.choose("button", fallback="blue", unit_id="bob", previous_unit_id=7))
    assert [wait(bandit.lookup("button", unit)) for unit in ["bob", 7, 8]] == [login, login, None]
    assert bandit.reports == [Report("feed", "b", 1), Report("button", "green", 20, "7")]
    wait(bandit.close())
