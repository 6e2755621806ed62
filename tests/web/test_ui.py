"""`sselog ui` in a real browser, while a real recorder writes."""

import asyncio
import gzip
import json
import os
import re
import socket
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from aiohttp.web import AppRunner, SockSite
from playwright.sync_api import expect

from read.agent import finished, recording
from read.logs import chunk, conversation, run, write_sample_log
from sselog.web.answers import rows, search
from sselog.web.readers import Readers
from sselog.web.server import Server
from support import wait_until
from support.cli import command_line
from web.browser import HOSTILE, PROMPTS, ROWS, texts

CARDS = "#live li"
BOXES = "(nodes) => nodes.map((node) => node.getBoundingClientRect().toJSON())"


@contextmanager
def serving(log, port=0, options=("--no-open",)):
    command = [sys.executable, "-m", "sselog", "ui", *options, "--port", str(port), "--log", log]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
    assert server.returncode == 0


@contextmanager
def serving_on_a_thread(log):
    """The command's server, without the time that a process takes to start."""
    listening, is_done = socket.create_server(("127.0.0.1", 0)), threading.Event()

    async def serve():
        runner = AppRunner(Server([log], "token").application(), shutdown_timeout=0.1)
        await runner.setup()
        await SockSite(runner, listening).start()
        await asyncio.to_thread(is_done.wait)
        await runner.cleanup()

    with listening, ThreadPoolExecutor() as thread:
        served = thread.submit(asyncio.run, serve())
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}/?token=token"
        finally:
            is_done.set()
        served.result()


@pytest.fixture
def page(tab):
    errors = []

    def note(error):
        errors.append(str(error))

    tab.set_viewport_size({"width": 1440, "height": 900})
    tab.mouse.move(0, 0)
    tab.on("pageerror", note)
    yield tab
    tab.goto("about:blank")
    tab.remove_listener("pageerror", note)
    assert errors == []


@pytest.fixture
def watching(page, log_path):
    """The page, opened before there is any log."""
    with serving_on_a_thread(log_path) as address:
        page.goto(address)
        expect(page.locator("#empty")).to_have_text("The log has no turns yet.")
        yield page


def take_a_turn(chat, prompt, **request):
    chat.prompt(prompt)
    chat.answer("Done", ask=prompt, **request)


def test_a_running_turn_shows_its_agents_its_tool_its_stall_and_its_cost(watching, agent):
    page, chat = watching, agent.session("s")
    chat.prompt(HOSTILE)
    expect(page.locator(f"{CARDS} > button")).to_have_text(HOSTILE)
    streams = {}
    for name in ("hotels", "flights"):
        with agent.recorder.agent(name):
            streams[name] = chat.start(f"Find {name}")
        streams[name].say(f"Looking for {name}")
    streams["hotels"].say(" in Lima")
    words = ["Looking for hotels in Lima", "Looking for flights"]
    expect(page.locator(".words")).to_have_text(words)
    # Both at one moment, since the page moves down when the totals arrive.
    left, right = page.locator(".agent").evaluate_all(BOXES)
    assert (left["y"], left["x"] < right["x"]) == (right["y"], True)
    expect(page.locator("#live .stalled")).to_contain_text("stalled for")
    expect(page.locator("td.by-outcome")).to_have_text("●running")
    for stream in streams.values():
        stream.say(finished("."))
        stream.end()
    chat.answer(chunk(call=("c1", "book_it", "{}")), ask=HOSTILE)
    expect(page.locator(".doing")).to_have_text("running book_it")
    expect(page.locator(".figures")).to_contain_text("$0.0105 so far")
    chat.answer("Booked", messages=[{"role": "tool", "tool_call_id": "c1", "content": "ok"}])
    expect(page.locator("td.by-outcome")).to_have_text("✓complete")
    assert page.locator("img").count() == 0


def test_logged_events_stream_in_too(watching, agent):
    chat = agent.session("s")
    chat.prompt("List them")
    chat.log("turn.agent_message.delta", delta="One, ")
    chat.log("turn.agent_message.delta", delta="two")
    expect(watching.locator(".words")).to_have_text("One, two")
    chat.log("turn.response.completed")
    expect(watching.locator("#live header span")).to_have_text("idle")


def test_new_turns_wait_while_the_list_is_being_read(watching, agent):
    page, chat = watching, agent.session("s")
    take_a_turn(chat, "First")
    page.locator(ROWS).hover()
    place = page.locator(PROMPTS).bounding_box()
    take_a_turn(chat, "Second")
    expect(page.locator("#newer")).to_have_text("Show 1 new turn")
    assert (texts(page, PROMPTS), page.locator(PROMPTS).bounding_box()["y"]) == (
        ["First"],
        place["y"],
    )
    page.locator("#newer").click()
    expect(page.locator(PROMPTS)).to_have_text(["Second", "First"])


def test_an_open_turn_goes_on_where_the_reader_is(watching, agent):
    page, chat = watching, agent.session("s")
    chat.prompt("Go on")
    stream = chat.start("Go on")
    stream.say("line\n" * 200)
    page.locator(ROWS).click()
    expect(page.locator(".is-text")).to_contain_text("line")
    page.evaluate("document.querySelector('#transcript-body').scrollTop = 700")
    stream.say(finished("The end"))
    stream.end()
    expect(page.locator(".is-text")).to_contain_text("The end")
    assert page.evaluate("document.querySelector('#transcript-body').scrollTop") == 700


def test_the_page_keeps_up_across_rotation_a_restart_and_pruning(page, log_path):
    with recording(log_path, rotate_bytes=3000) as agent:
        ann, bob = agent.session("ann"), agent.session("bob")
        with serving(log_path) as address:
            page.goto(address)
            for number in range(4):
                take_a_turn(ann, f"Question {number}")
                agent.recorder.flush()
            expect(page.locator(ROWS)).to_have_count(4)
        expect(page.locator("#live header span")).to_have_text("not following")
        take_a_turn(bob, "Meanwhile")
        with serving(log_path, urlsplit(address).port):
            expect(page.locator(PROMPTS).first).to_have_text("Meanwhile")
            assert command_line("prune", "--sid", "ann", "--log", log_path).code == 0
            bob.prompt("Afterwards")
            expect(page.locator(PROMPTS)).to_have_text(["Afterwards", "Meanwhile"])
            expect(page.locator(f"{CARDS} > button").last).to_have_text("Afterwards")
    assert len(list(log_path.parent.glob("*.2*"))) > 0


def test_one_agents_stall_shows_while_another_goes_on(watching, agent):
    chat = agent.session("s")
    chat.prompt("Ask both")
    streams = []
    for name in ("stuck", "busy"):
        with agent.recorder.agent(name):
            streams.append(chat.start(name))
        streams[-1].say("Well")

    def is_stalled_amid_events():
        streams[-1].say(".")
        return watching.locator("#live .stalled").count()

    wait_until(is_stalled_amid_events)


def test_finished_turns_make_room_for_a_running_one(watching, agent):
    for name in ("a", "b", "c"):
        take_a_turn(agent.session(name), "Finished")
    agent.session("d").prompt("At work")
    card = watching.locator(CARDS, has_text="At work")
    card.wait_for()
    cards, running = watching.locator(".cards").or_(card).evaluate_all(BOXES)
    assert running["y"] < cards["y"] + 5


def test_a_logged_tool_is_running_and_no_stall(watching, agent):
    chat = agent.session("s")
    chat.prompt("Build it")
    chat.log("turn.agent_message.delta", delta="I will")
    chat.log("turn.exec.begin", call_id="c1", command=["make"])
    expect(watching.locator(".doing")).to_contain_text("running")
    expect(watching.locator(".figures")).to_contain_text(re.compile(r"last event [2-9]"))


def test_erased_text_leaves_the_page_even_where_it_is_being_read(watching, agent, log_path):
    page, ann = watching, agent.session("ann")
    take_a_turn(agent.session("bob"), "Stays")
    ann.prompt("Private")
    ann.answer(chunk(call=("c1", "private_tool", "{}")), ask="Private")
    expect(page.locator(".doing")).to_have_text("running private_tool")
    page.locator(ROWS, has_text="Private").click()
    expect(page.locator(".is-tool_call")).to_be_visible()
    assert command_line("prune", "--sid", "ann", "--log", log_path).code == 0
    expect(page.locator(PROMPTS)).to_have_text(["Stays"])
    for part in ("main", "dialog"):
        expect(page.locator(part)).not_to_contain_text("private", ignore_case=True)


def test_masked_text_leaves_the_open_turn(page, log_path):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    with recording(log_path, redact="off") as agent:
        chat = agent.session("s")
        chat.prompt("Show it")
        chat.answer(f"It is {secret} now", ask="Show it")
    with serving_on_a_thread(log_path) as address:
        page.goto(address)
        page.locator(ROWS).click()
        expect(page.locator(".is-text")).to_contain_text(secret)
        assert command_line("prune", "--secrets", "--log", log_path).code == 0
        expect(page.locator("body")).not_to_contain_text(secret)
        expect(page.locator(".is-text")).to_contain_text("It is")


@pytest.mark.parametrize("folder_mode", [0o700, 0o500], ids=["kept", "temporary"])
def test_all_readers_share_one_index_and_let_go_of_a_deleted_one(tmp_path, folder_mode):
    (folder := tmp_path / "logs").mkdir()
    log = conversation().save(folder / "log.jsonl")
    readers = Readers([log])

    def editions():
        # Playwright has an event loop running in this thread.
        with ThreadPoolExecutor() as thread:
            return thread.submit(asyncio.run, ask_many_at_once()).result()

    async def ask_many_at_once():
        asked = [readers.answer(each, {"text": "build"}) for each in [rows, search] * 6]
        return {json.loads(each)["mark"][0] for each in (await asyncio.gather(*asked))[::2]}

    def holds_a_deleted_index():
        readers.let_go_of_deleted_indexes()
        files = map(os.path.realpath, Path("/proc/self/fd").iterdir())
        return any(str(folder) in name and "(deleted)" in name for name in files)

    folder.chmod(folder_mode)
    assert len(editions() | editions()) == 1
    folder.chmod(0o700)
    assert command_line("prune", "--sid", "chat-57", "--log", log).code == 0
    wait_until(lambda: not holds_a_deleted_index())
    assert len(editions() | editions()) == 1


def test_a_click_is_not_lost_to_an_update(watching, agent):
    page, chat = watching, agent.session("s")
    take_a_turn(chat, "First")
    page.locator(PROMPTS).hover()
    page.mouse.down()
    chat.prompt("Second")
    expect(page.locator(f"{CARDS} > button").last).to_have_text("Second")
    page.mouse.up()
    expect(page.locator(".is-prompt .said")).to_have_text("First")


def test_what_waited_for_the_reader_catches_up(watching, agent):
    page, chat = watching, agent.session("s")
    take_a_turn(chat, "First")
    page.locator(ROWS).click()
    take_a_turn(chat, "Second")
    expect(page.locator("#newer")).to_have_text("Show 1 new turn")
    page.locator("#close").click()
    expect(page.locator("#timeline .turn")).to_have_count(2)


def test_an_open_turn_keeps_the_keyboards_place(watching, agent):
    page, chat = watching, agent.session("s")
    chat.prompt("line\n" * 30)
    stream = chat.start()
    page.locator(ROWS).click()
    page.locator(".fold summary").press("Enter")
    stream.say("More")
    expect(page.locator(".is-text")).to_contain_text("More")
    expect(page.locator(".fold [open] summary")).to_be_focused()


def test_hidden_tabs_leave_the_browsers_connections_to_the_one_in_use(tab, agent, log_path):
    set_hidden = """(hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    take_a_turn(chat := agent.session("s"), "First")
    with serving_on_a_thread(agent.log) as address, tab.context.browser.new_context() as window:
        for _ in range(7):
            (page := window.new_page()).goto(address)
            expect(page.locator(ROWS)).to_have_count(1)
            page.evaluate(set_hidden, True)
        take_a_turn(chat, "Second")
        page.evaluate(set_hidden, False)
        expect(page.locator(ROWS)).to_have_count(2)


def test_a_folder_is_read_whole_and_a_skipped_file_stays_noted(page, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    text = conversation().save(tmp_path / "plain").read_bytes()
    (folder / "old.jsonl.gz").write_bytes(gzip.compress(text))
    (folder / "other.jsonl").write_text('{"not":"a record"}\n')
    with serving(folder) as address, recording(folder / "new.jsonl") as agent:
        page.goto(address)
        expect(page.locator(ROWS)).to_have_count(3)
        agent.session("s").prompt("Just now")
        expect(page.locator(f"{CARDS} > button")).to_have_text("Just now")
        expect(page.locator(ROWS)).to_have_count(4)
        expect(page.locator("#left-out")).to_contain_text("other.jsonl")


def test_after_a_restart_on_another_log_the_page_names_that_one(page, log_path, tmp_path):
    with serving(conversation().save(log_path)) as address:
        page.goto(address)
        expect(page.locator(ROWS)).to_have_count(3)
    with serving(tmp_path / "other.jsonl", urlsplit(address).port):
        expect(page.locator("#source")).to_have_text("other.jsonl")
        expect(page.locator(ROWS)).to_have_count(0)


def terminal_table(*arguments):
    lines = run("turns", *arguments, env={"COLUMNS": "400"}).stdout.splitlines()
    titles, *rows = (re.split(r" {2,}", line.strip()) for line in lines)
    return [dict(zip(titles, row, strict=True)) for row in rows]


def test_totals_groups_and_search_equal_the_terminals(page, log_path):
    write_sample_log(log_path, 12_000)
    *models, overall = terminal_table("--by", "model", "--log", log_path)
    columns = ("turns", "incomplete", "median first", "in", "out", "cost")
    with serving(log_path) as address:
        page.goto(f"{address}#by=model")
        expect(page.locator("#totals strong")).to_have_text([overall[name] for name in columns])
        for model in models:
            row = page.locator("#groups tr", has=page.get_by_text(model["model"], exact=True))
            shown = texts(row, "td:not(.by-name, .by-cached)")
            assert [text.rstrip("+") for text in shown] == [model[name] for name in columns]
        page.fill("#search", "BUILD FILE")
        found = run(
            "turns", "--json", "--grep", "BUILD FILE", "--log", log_path
        ).stdout.splitlines()
        expect(page.locator("#matches")).to_have_text(f"{len(found)} of {overall['turns']} turns")
        prompts = [json.loads(line)["prompt"].strip() for line in reversed(found)]
        assert texts(page, PROMPTS) == prompts
        assert set(texts(page, f"{ROWS} mark")) == {"build file"}


def test_a_finding_leads_to_its_turn_and_to_what_was_sent(watching, agent):
    page, chat = watching, agent.session("s")
    for minute in (14, 15):
        chat.prompt(prompt := f"Ask at {minute}")
        system = {"role": "system", "content": f"It is 09:{minute}. " + "Be brief. " * 2000}
        last = finished("ok", (5000, 5))
        last["usage"]["prompt_tokens_details"] = {"cached_tokens": 0}
        chat.answer(last, messages=[system, {"role": "user", "content": prompt}], tokens=None)
    expect(page.locator("#why h3")).to_contain_text("system prompt changed")
    expect(page.locator(".flag")).to_have_text(["cache miss"])
    page.locator("#why .link").click()
    expect(page.locator(".is-prompt .said")).to_have_text("Ask at 15")
    page.get_by_text("What each call sent").click()
    expect(page.locator(".changes ins").first).to_contain_text("It is 09:15.")
    expect(page.locator(".context li").first).to_contain_text("System prompt")
    page.reload()
    expect(page.locator(".is-prompt .said")).to_have_text("Ask at 15")


def test_a_failed_tool_is_marked_and_the_page_fits_a_phone(watching, agent):
    page, chat = watching, agent.session("a-long-name-" * 8)
    page.set_viewport_size({"width": 390, "height": 800})
    chat.prompt("Build it")
    chat.answer(chunk(call=("c1", "shell", "{}")), ask="Build it")
    chat.log("turn.exec.end", call_id="c1", stdout="no", exit_code=2)
    expect(page.locator(".flag")).to_have_text(["1 failed tool"])
    assert page.locator(ROWS).bounding_box()["y"] < 800
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_only_its_own_page_with_the_token_gets_an_answer(log_path):
    before = conversation().save(log_path).read_bytes()
    with serving(log_path) as address:
        base, _, token = address.partition("/?token=")
        assert urlsplit(address).hostname == "127.0.0.1"

        def status(path, token=token, body=b"{}", **headers):
            method = "POST" if path == "/rows" else "GET"
            asked = {"params": {"token": token}, "headers": headers, "content": body}
            with httpx2.stream(method, base + path, **asked) as response:
                return response.status_code

        for path in ("/", "/news", "/rows"):
            assert status(path) == status(path, origin=base) == 200
            assert status(path, "") == status(path, "é") == status(path, token[:-1]) == 403
            assert status(path, host="shop.example") == status(path, origin="null") == 403
            assert status(path, origin="http://127.0.0.1:9") == 403
        assert status("/rows", body=b"[1") == status("/rows", body=b'{"mark":"x"}') == 400
        served = httpx2.get(address)
        assert "default-src 'none'" in served.text
        assert served.headers["content-security-policy"] == "frame-ancestors 'none'"
        taken = command_line("ui", "--no-open", "--port", urlsplit(base).port, "--log", log_path)
        assert (taken.code, "cannot listen on port" in taken.stderr) == (2, True)
    assert log_path.read_bytes() == before


def test_the_browser_is_opened_without_the_token_in_its_arguments(log_path, tmp_path, monkeypatch):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(browser))
    with serving(log_path, options=()) as address:
        wait_until(lambda: Path("opened").exists() and Path("opened").read_text())
    door = Path(urlsplit(Path("opened").read_text().strip()).path)
    assert address in door.read_text()
    assert stat.S_IMODE(door.parent.stat().st_mode) == 0o700
