"""The page in real Chromium. Every test also fails on a request, an error or a policy violation."""

import runpy

import pytest
from playwright.sync_api import expect, sync_playwright

from read.agent import amend, finished
from read.logs import chunk, conversation, write
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.read.report.contents import Limits, gather
from sselog.read.report.output import write_page
from sselog.read.report.page import render
from support import ROOT, program, shared

PICTURE = runpy.run_path(str(ROOT / "docs" / "images" / "make_report_picture.py"))
ROWS = "#turns tbody tr"
PROMPTS = f"{ROWS} button"
HOSTILE = (
    "</script><script>document.title='run'</script><!--<script><img src=x onerror=alert(1)>"
    "{{script}} $& `x` \\u003c ]]> &amp;"
)


@pytest.fixture(scope="module")
def tab():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=PICTURE["QUIET_FLAGS"])
        yield browser.new_page(timezone_id="UTC")
        browser.close()


@pytest.fixture
def complaints():
    return []


@pytest.fixture
def show(tab, tmp_path, complaints):
    """Opens the report of some records or a log."""
    page, requests = tmp_path / "report.html", []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(str(error)),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_report(log, width=1280, **limits):
        with Logs(write(tmp_path / "log.jsonl", log) if isinstance(log, list) else log) as logs:
            write_page(page, render(gather(logs, Filters(), Limits(**limits))))
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(page.as_uri())
        return tab

    yield open_report
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    opened = {page.as_uri()} if page.exists() else set()  # a test may skip before it opens one
    assert (set(requests), complaints) == (opened, [])


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_totals_charts_timeline_and_list_tell_the_log(show):
    page = show(conversation().records)
    assert texts(page, "#totals strong") == ["3", "1", "100 ms", "3.5K", "143", "$0.0102"]
    assert texts(page, ".session h3") == ["chat-57", "chat-42"]
    assert texts(page, "td.by-outcome") == ["◆truncated", "✓complete ↻1", "✓complete"]
    assert texts(page, "#first-token b") == ["100 ms", "700 ms", "835 ms", "850 ms"]
    assert texts(page, "#left-out li") == ["The cost leaves out 1 call with no usage reported."]
    assert texts(page, "#totals .quiet")[-1] == "without 1 call (no usage)"
    page.locator("#tokens .plot").press("ArrowRight")
    assert texts(page, "#tokens .readout") == ["09:00:00: 2,200 in, 140 out"]
    page.locator("th.by-first button").click()
    assert texts(page, PROMPTS)[0] == "Fix it"


def test_bars_are_as_long_as_what_they_show(show, agent):
    session = agent.session("s")
    session.prompt("go")
    stream = session.start()
    stream.say("a")
    agent.pause(1900)
    stream.say(finished("b"))
    agent.pause(700)
    stream.end()
    page = show(agent.timed())
    track, stall = (page.locator(f".turn {part}").bounding_box() for part in (".track", ".stall"))
    assert stall["width"] / track["width"] == pytest.approx(2000 / 3000, abs=0.01)
    assert (stall["x"] - track["x"]) / track["width"] == pytest.approx(200 / 3000, abs=0.01)


def test_only_the_main_agent_gives_the_answer(show, agent):
    session = agent.session("s")
    session.prompt("Hi")
    session.answer("Hello")
    with agent.recorder.agent("checker"):
        session.answer("Polite", ask="Is it polite?")
    session.answer("A greeting", ask="Write a title", tokens=None)
    page = show(agent.timed())
    page.locator(".turn").click()
    assert texts(page, "dialog .step:not(.aside) .said") == ["Hi", "Hello"]
    assert texts(page, "dialog .aside h3")[1:] == ["Replyin the sub-agent checker", "Side call"]
    assert texts(page, "dialog .facts dd")[-1] == "$0.0070 without 1 call (no usage)"


def test_a_click_opens_the_transcript(show):
    page = show(conversation().records)
    page.locator(".turn", has_text="Why does").click()
    assert texts(page, "dialog :is(.said, pre)") == [
        "Why does the build fail?",
        "I should run it.",
        '{"command":"make"}',
        "foo.h: not found",
        "A header is missing: café.h",
    ]
    page.keyboard.press("ArrowRight")
    assert texts(page, ".is-failure .said") == ["error: HTTP 529: overloaded"]
    page.locator("#close").click()
    page.locator(ROWS).first.click()
    assert texts(page, "dialog .is-text .said") == ["Autumn moon"]


def test_search_finds_answers_and_results_and_narrows_everything(show):
    page = show(conversation().records)
    page.fill("#search", 'HEADER "foo.h: not"')
    expect(page.locator("#matches")).to_have_text("1 of 3 turns")
    assert texts(page, PROMPTS) == texts(page, ".turn .clip") == ["Why does the build fail?"]
    assert texts(page, f"{ROWS} mark") == ["foo.h: not"]
    assert texts(page, "#totals strong")[3] == "2.2K"
    page.fill("#search", "(.*")
    expect(page.locator("#empty")).to_have_text("No turn matches the search.")
    page.fill("#search", "")
    page.select_option("#outcome", label="Not complete (1)")
    expect(page.locator(PROMPTS)).to_have_text(["Write a haiku"])


def test_the_keyboard_reaches_a_transcript_and_comes_back(show):
    page = show(conversation().records)
    for key in ("/", "4", "2", "Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert texts(page, ".is-prompt .said") == ["Why does the build fail?"]
    page.keyboard.press("Escape")
    expect(page.locator(PROMPTS).nth(1)).to_be_focused()


def test_logged_text_stays_text_and_fits_a_phone(show, agent):
    session = agent.session(HOSTILE)
    session.prompt(HOSTILE)
    call = chunk(call=("c1", HOSTILE, HOSTILE))
    session.answer("\x1b[2J\u202e" + "w" * 500, call)
    found = agent.timed()
    amend(found[-1], model=HOSTILE, outcome=HOSTILE, error=HOSTILE)  # as a forged log may have it
    page = show(found, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator(ROWS).click()
    assert texts(page, "dialog :is(.said, pre)") == [
        HOSTILE,
        "\\u001b[2J\\u202e" + "w" * 500,
        HOSTILE,
        f"{HOSTILE}: {HOSTILE}",
    ]
    assert page.locator("#transcript-body").evaluate("node => node.scrollWidth") <= 360
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    assert page.title() == "log.jsonl · sselog report"


def test_the_policy_refuses_markup_and_styles_that_are_not_the_pages_own(show, complaints):
    page = show(conversation().records)
    refused = page.evaluate("""() => {
        document.body.setAttribute("style", "display: none");
        try { document.body.innerHTML = "<b>markup</b>"; } catch (error) { return error.name; }
    }""")
    assert (refused, page.locator("#totals").is_visible()) == ("TypeError", True)
    assert any("Content Security Policy" in each for each in complaints)
    complaints.clear()


def test_the_theme_follows_the_system_until_it_is_switched(show):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128

    page = show(conversation().records)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.locator("#theme").click()
    assert not is_dark()


def test_an_empty_log_says_so(show):
    page = show([])
    assert page.locator("main").inner_text().strip() == "The log has no turns yet."


def test_a_codex_style_log(show):
    page = show(shared("logs/codex-style.jsonl"))
    assert texts(page, "td.by-outcome") == ["✓complete", "…unfinished", "■aborted", "✓complete"]
    assert texts(page, "td.by-input") == ["–", "–", "1,500", "1,200"]
    assert page.locator(".turn .tool").count() == 1


def test_what_is_left_out_is_said_at_the_top_and_in_its_place(show):
    page = show(conversation().records, turns=2, all_transcripts_bytes=200, text_characters=8)
    earlier, without, shortened, _unpriced = texts(page, "#left-out li")
    assert earlier.startswith("Left out the earliest 1 turn,")
    assert without.startswith("Left out the transcripts of the earliest 1 turn ")
    assert shortened.startswith("Shortened 1 long transcript,")
    page.locator(ROWS).first.click()
    assert texts(page, ".is-prompt .said") == ["Write 5 characters left outku"]
    page.keyboard.press("ArrowRight")
    assert texts(page, "dialog .gap")[0].startswith("The transcript is left out")


def test_ten_thousand_turns_are_all_there_and_few_are_drawn(show, agent):
    sessions = [agent.session(f"chat-{number}") for number in range(20)]
    for number in range(10_000):
        sessions[number % 20].prompt(f"question {number}.")
        if number < 100:
            sessions[number % 20].log("turn.agent_message", message=f"reply {number}.")
    page = show(agent.timed())
    assert texts(page, "#totals strong")[0] == "10,000"
    assert page.locator("body *").count() < 5000
    page.locator("#turns").get_by_label("Next page").click()
    assert texts(page, PROMPTS)[0] == "question 9949."
    page.locator(".more").first.click()
    assert page.locator(".lane").first.locator(".turn").count() == 108
    page.fill("#search", '"reply 17."')
    expect(page.locator(PROMPTS)).to_have_text(["question 17."])
