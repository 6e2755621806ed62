"""The report in a real browser. A request, an error or a policy violation fails any test."""

import json
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from playwright.sync_api import TimeoutError as Timeout
from playwright.sync_api import expect

from read.agent import amend, finished, recorded
from read.logs import chunk, conversation, write
from sselog.read.files.scan import Logs
from sselog.read.filters import Filters
from sselog.web.contents import Limits, gather
from sselog.web.output import write_page
from sselog.web.page import render
from support import shared
from web.browser import HOSTILE, IN_FIREFOX, PROMPTS, ROWS, texts


@pytest.fixture
def complaints():
    return []


@pytest.fixture
def load(tab, complaints):
    """Loads a page, and checks afterwards that nothing else was asked for."""
    loaded, requests = set(), set()
    listeners = {
        "request": lambda request: requests.add(request.url.partition("#")[0]),
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(str(error)),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def load_page(page, at=""):
        loaded.add(page.as_uri())
        tab.goto(page.as_uri() + at)

    yield load_page
    tab.evaluate("0")  # events come in order, so this waits for the test's last ones
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    # Firefox reports no request for a file.
    assert (requests, complaints) == (set() if IN_FIREFOX else loaded, [])


@pytest.fixture
def show(tab, load, tmp_path):
    """Opens the report of some records or a log."""

    def open_report(log, width=1280, at="", **options):
        resize(tab, width)
        load(report_of(log, tmp_path, **options), at)
        return tab

    return open_report


@pytest.fixture
def visit(tab, load, shop_page):
    """Goes to an address of the shop's report, which stays loaded from one test to the next."""

    def go_to(at="#", width=1280):
        resize(tab, width)
        if not tab.url.startswith(shop_page.as_uri()):
            load(shop_page)
        tab.evaluate(
            """(at) => {
                document.activeElement.blur();
                history.replaceState(null, "", at);
                dispatchEvent(new PopStateEvent("popstate"));
                scrollTo(0, 0);
            }""",
            at,
        )
        return tab

    return go_to


def report_of(log, folder, filters=None, **limits):
    with Logs(write(folder / "log.jsonl", log) if isinstance(log, list) else log) as logs:
        contents = gather(logs, Filters.of(filters or {}), Limits(**limits))
    write_page(page := folder / "report.html", render(contents))
    return page


def resize(page, width):
    if page.viewport_size != (size := {"width": width, "height": 800}):
        page.set_viewport_size(size)


def open_all(page, selector):
    page.locator(selector).evaluate("""async (root) => {
        for (let closed = root.firstChild; closed; ) {
            closed.click();
            await new Promise((done) => setTimeout(done));
            closed = root.querySelector(":not([open]) > summary");
        }
    }""")


def search(page, words):
    page.fill("#search", words)
    page.keyboard.press("Enter")
    return texts(page, PROMPTS)


def runs_rightwards(page, selector, *words):
    """Whether the words are drawn in this order from the left."""
    lefts = page.locator(selector).evaluate(
        """(root, words) => words.map((word) => {
            const [walker, range] = [document.createTreeWalker(root, 4), new Range()];
            while (!walker.nextNode().data.includes(word));
            const at = walker.currentNode.data.indexOf(word);
            range.setStart(walker.currentNode, at);
            range.setEnd(walker.currentNode, at + word.length);
            return range.getBoundingClientRect().left;
        })""",
        words,
    )
    return lefts == sorted(lefts)


def test_totals_charts_timeline_and_list_tell_the_log(show):
    page = show(conversation().records)
    page.mouse.move(0, 0)  # off the charts, wherever another test left it
    assert texts(page, "#totals strong") == ["3", "1", "100ms", "3,500", "143", "$0.0102"]
    assert texts(page, ".session h3") == ["chat-57", "chat-42"]
    assert texts(page, "td.by-outcome") == ["◆truncated", "✓complete", "✓complete"]
    assert texts(page, "#first-token b") == ["100ms", "850ms", "850ms"]
    assert texts(page, "#left-out li") == ["The cost leaves out 1 call with no usage reported."]
    assert texts(page, "#totals .quiet")[-1] == "without 1 call (no usage)"
    page.locator("#tokens .plot").press("ArrowRight")
    assert texts(page, "#tokens .readout") == ["10:00:00: 2,200 in, 140 out"]
    page.locator("#turns th.by-first button").click()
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
    assert texts(page, ".steps > .step .said") == ["Hi", "Hello"]
    assert texts(page, ".branch summary b") == ["Sub-agent checker", "Side call"]
    assert texts(page, ".branch .said") == ["Is it polite?", "Polite", "A greeting"]
    assert texts(page, "dialog .facts dd")[-1] == "~$0.0071 with estimated tokens"


def test_a_click_opens_the_transcript(show):
    page = show(conversation().records)
    page.locator(".turn", has_text="Why does").click()
    assert texts(page, "dialog :is(.said, pre, .fields > *)") == [
        "Why does the build fail?",
        "I should run it.",
        "command",
        "make",
        "foo.h: not found",
        "A header is missing: café.h",
    ]
    page.keyboard.press("ArrowRight")
    assert texts(page, ".is-failure :is(.said, pre)") == [
        "The call failed.",
        "HTTP 529: overloaded",
    ]
    page.locator("#close").click()
    page.locator(ROWS).first.click()
    assert texts(page, "dialog .is-text .said") == ["Autumn moon"]


def test_search_finds_answers_and_results_and_narrows_everything(show):
    page = show(conversation().records)
    page.fill("#search", "FOO.h: not")
    expect(page.locator("#matches")).to_have_text("1 of 3 turns")
    assert texts(page, PROMPTS) == texts(page, ".turn .clip") == ["Why does the build fail?"]
    assert texts(page, f"{ROWS} mark") == ["foo.h: not"]
    assert texts(page, "#totals strong")[3] == "2,200"
    page.fill("#search", "(.*")
    expect(page.locator("#empty")).to_have_text("No turn matches the search and the filters.")
    page.fill("#search", "")
    page.select_option("#outcome", label="Not complete (1)")
    expect(page.locator(PROMPTS)).to_have_text(["Write a haiku"])


def test_the_keyboard_reaches_a_transcript_and_comes_back(show):
    page = show(conversation().records)
    for key in ("/", *"chat-42", "Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert texts(page, ".is-prompt .said") == ["Why does the build fail?"]
    page.keyboard.press("Escape")
    expect(page.locator(PROMPTS).nth(1)).to_be_focused()


def test_logged_text_stays_text_and_fits_a_phone(show, agent):
    session = agent.session(HOSTILE, tags={HOSTILE: HOSTILE})
    session.prompt(HOSTILE)
    with agent.recorder.agent(HOSTILE):
        session.answer("ok", messages=[{"role": "system", "content": HOSTILE, HOSTILE: HOSTILE}])
    call = chunk(call=("c1", HOSTILE, HOSTILE))
    session.answer("\x1b[2J\u202e" + "w" * 500, call)
    found = agent.timed()
    amend(found[-1], model=HOSTILE, outcome=HOSTILE, error=HOSTILE)  # as a forged log may have it
    page = show(found, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator(ROWS).click()
    assert texts(page, ".branch summary bdi") == [HOSTILE]
    assert texts(page, ".steps > .step :is(.said, pre)") == [
        HOSTILE,
        "\\u001b[2J\\u202e" + "w" * 500,
        HOSTILE,
        f"{HOSTILE}: {HOSTILE}",
    ]
    open_all(page, ".requests")
    assert texts(page, ".call dd").count(HOSTILE) == 2
    assert page.locator("#transcript-body").evaluate("node => node.scrollWidth") <= 360
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    page.locator("dialog .tag").last.click()
    page.select_option("#group", index=4)
    page.fill("#search", "</script>")
    page.keyboard.press("Enter")
    page.reload()
    assert texts(page, "#chosen bdi") == [HOSTILE, HOSTILE]
    assert texts(page, "#groups td.by-name") == [HOSTILE]
    assert "<" not in page.evaluate("location.href")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    assert page.title() == "log.jsonl · sselog report"


def test_the_policy_refuses_markup_and_styles_that_are_not_the_pages_own(show, complaints):
    page = show(conversation().records)
    with page.expect_console_message(lambda message: message.text == "the last"):
        refused = page.evaluate("""() => {
            setTimeout(() => console.log("the last"));
            document.body.setAttribute("style", "display: none");
            try { document.body.innerHTML = "<b>markup</b>"; } catch (error) { return error.name; }
        }""")
    assert (refused, page.locator("#totals").is_visible()) == ("TypeError", True)
    assert IN_FIREFOX or any("Content Security Policy" in each for each in complaints)
    complaints.clear()


@pytest.mark.skipif(IN_FIREFOX, reason="Playwright cannot set its colour scheme")
def test_the_theme_follows_the_system_until_it_is_switched(show):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128

    page = show(conversation().records)
    page.emulate_media(color_scheme="light")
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
    assert earlier.startswith("The earliest 1 turn of the page")
    assert without.startswith("Left out the transcripts of the earliest 1 turn ")
    assert shortened.startswith("Shortened 1 long transcript,")
    page.locator(ROWS).first.click()
    assert texts(page, ".is-prompt .said") == ["Write 5 characters left outku"]
    page.keyboard.press("Escape")
    page.locator(ROWS).nth(1).click()
    assert texts(page, ".story .gap")[0].startswith("The transcript is left out")
    assert texts(page, "#totals strong")[3] == "3,500"


@pytest.mark.slow
def test_thousands_of_turns_are_all_there_and_few_are_drawn(show, agent):
    sessions = [agent.session(f"chat-{number}") for number in range(20)]
    for number in range(3000):
        sessions[number % 20].prompt(f"question {number}.")
        if number < 100:
            sessions[number % 20].log("turn.agent_message", message=f"reply {number}.")
    page = show(agent.timed())
    assert texts(page, "#totals strong")[0] == "3,000"
    assert page.locator("body *").count() < 5000
    page.locator("#turns").get_by_label("Next page").click()
    assert texts(page, PROMPTS)[0] == "question 2949."
    assert page.evaluate("location.hash") == "#page=2"
    page.locator(".more").first.click()
    assert page.locator(".lane").first.locator(".turn").count() == 108
    page.fill("#search", "reply 17.")
    expect(page.locator(PROMPTS)).to_have_text(["question 17."])


def work_in_a_shop(agent):
    """Five turns of three users. Ann's first has sub-agents, and her second misses the cache."""

    def said(role, content):
        return {"role": role, "content": content}

    ann = agent.session("ann-1", tags={"user": "ann", "plan": "pro"})
    bob = agent.session("bob-1", tags={"user": "bob", "plan": "pro"})
    history = [said("system", "It is 09:14."), said("user", "Plan a trip")]
    ann.prompt("Plan a trip")
    ann.answer("Lima", messages=history)
    with agent.recorder.agent("hotels"):
        ann.answer("Asking around", ask="Find a hotel")
        with agent.recorder.agent("reviews"):
            ann.answer("Four stars", ask="Read the reviews")
    bob.prompt("Write the file")
    cut = chunk(call=("c1", "write", '{"path":"a.py","text":"one\\ntw'), finish="length")
    whole = chunk(call=("c1", "write", json.dumps({"text": 'say("é")\nend', "n": "5", "k": [1]})))
    bob.answer(cut, ask="Write the file", tokens=None)
    agent.pause(600_000)
    ann.prompt("Book it")
    cached = finished("Booked")
    cached["usage"]["prompt_tokens_details"] = {"cached_tokens": 800}
    later = [said("system", "It is 09:24."), history[1], said("assistant", "Lima")]
    ann.answer(cached, messages=[*later, said("user", "Book it")], tokens=None)
    agent.pause(20_000)
    ann.log("turn.note")
    bob.prompt("Try again, it's commit 7a429fe")
    bob.answer(whole, ask="Try again", tokens=(4_000_000_000, 100))
    agent.pause(600_000)
    bob.prompt("Once more")
    bob.answer(ask="Once more", status=429)
    guest = agent.session("guest")
    guest.prompt("שלום עולם!")
    code = chunk(call=("c2", "find", "{}"))
    guest.answer("הנה `f(x);` הקוד:\n```\nשם = [12];\n```\nprint(y);", code, ask="שלום עולם!")
    guest.log("turn.exec.end", call_id="c2", stdout='{"q":"מילה","7":89}')
    guest.answer("Half an ans", ask="שלום עולם!", tokens=None)


@pytest.fixture(scope="module")
def shop():
    return recorded(work_in_a_shop)


@pytest.fixture(scope="module")
def shop_page(shop, tmp_path_factory):
    return report_of(shop, tmp_path_factory.mktemp("shop"))


@pytest.mark.parametrize(
    ("start", "hours", "day"),
    [
        (datetime(2026, 3, 5, 11, tzinfo=UTC), 26 * 24 + 11.5, "2026-04-01"),  # at 00:30
        (datetime(2026, 10, 5, 10, tzinfo=UTC), 26 * 24 + 12.5, "2026-10-31"),  # at 23:30
    ],
)
def test_daily_bars_keep_their_day_after_a_clock_change(show, agent, start, hours, day):
    session = agent.session("s")
    for tokens in (1, 2):
        session.prompt("go")
        session.answer("ok", tokens=(tokens, 0))
        agent.pause(hours * 3_600_000)
    page = show(agent.timed(start))
    page.locator("#tokens .column").last.hover()
    assert texts(page, "#tokens .readout") == [f"{day}: 2 in, 0 out"]
    assert page.locator("#tokens .column").count() == (28 if start.month == 3 else 27)


def test_a_turn_a_search_and_a_sort_outlast_a_reload_and_back_undoes_each(show, shop):
    def state():
        menu = page.locator("#outcome option:checked").text_content()
        opened = texts(page, "dialog[open] .is-prompt .said")
        return page.input_value("#search"), menu, texts(page, PROMPTS), opened

    def type_slowly():
        for words in ("b", "bob-1"):
            page.fill("#search", words)
            page.wait_for_function("(end) => location.hash.endsWith(end)", arg=f"q={words}")

    page = show(shop)
    states = []
    for act in (
        lambda: page.select_option("#outcome", "incomplete"),
        type_slowly,
        lambda: page.locator("#turns th.by-prompt button").dblclick(),
        lambda: page.locator(ROWS).first.click(),
    ):
        states.append(state())
        act()
    expected = ("bob-1", "Not complete (2)", ["Write the file", "Once more"], ["Write the file"])
    assert state() == expected
    page.reload()
    assert state() == expected
    for before in (states[3], None, *states[2::-1]):  # the double click sorted twice
        page.evaluate("new Promise((done) => { onpopstate = () => done(); history.back(); })")
        assert before in (None, state())


def test_the_outcome_menu_agrees_with_the_figures_after_leaving_and_coming_back(show, shop):
    page = show(shop)
    page.select_option("#outcome", "incomplete")
    page.goto("about:blank")
    with suppress(Timeout):  # Firefox restores the page, and Playwright waits for it to load
        page.go_back(timeout=5000 if IN_FIREFOX else None)
    shown = "[outcome.value, document.querySelector('#totals strong').textContent]"
    assert page.evaluate(shown) == ["incomplete", "3"]


def test_an_address_that_fits_nothing_shows_the_page_and_says_so(show, shop):
    page = show(shop, at="#turn=gone&sort=__proto__&page=9&by=constructor&%zz")
    assert page.locator(ROWS).count() == 6
    assert texts(page, "#left-out li")[-1].startswith("The address names a turn that")


def test_turns_that_the_command_left_out_are_not_drawn_as_idle_time(show, shop):
    page = show(shop, filters={"outcome": ["length", "error"]})
    assert (texts(page, PROMPTS), texts(page, ".pause")) == (["Once more", "Write the file"], ["…"])


def test_a_right_to_left_sentence_may_hold_code_or_begin_with_a_latin_name(show, agent):
    session = agent.session("s")
    session.prompt(ask := "מה עושה `f(x);` כאן")
    command = chunk(call=("c1", "shell", '{"command":"echo שלום עולם"}'))
    session.answer("Python היא שפה טובה!", command, ask=ask)
    page = show(agent.timed())
    for prompt in (PROMPTS, ".turn .clip"):
        assert runs_rightwards(page, prompt, "כאן", "f(x", ";", "מה")
    page.locator(ROWS).click()
    assert runs_rightwards(page, ".is-text .said", "!", "טובה", "היא", "Python")
    assert runs_rightwards(page, ".fields dd", "echo", "עולם", "שלום")


def test_tags_filter_and_group(visit):
    page = visit()
    page.select_option("#group", "tag:user")
    assert texts(page, "#groups td:is(.by-name, .by-turns, .by-incomplete, .by-cached)") == [
        *("bob", "3", "2", "–"),
        *("ann", "2", "0", "20%"),
        *("(none)", "1", "1", "–"),
    ]
    page.select_option("#filter", label="pro (5)")
    page.locator("#groups tbody tr", has_text="ann").click()
    assert texts(page, PROMPTS) == ["Book it", "Plan a trip"]
    assert page.evaluate("location.hash") == "#by=tag%3Auser&tag%3Aplan=pro&tag%3Auser=ann"
    page.locator("#chosen .tag", has_text="ann").click()
    assert texts(page, "#matches") == ["5 of 6 turns"]
    assert search(page, "user=ann") == ["Book it", "Plan a trip"]


def test_the_keyboard_chooses_among_tags_and_keeps_its_place(visit):
    page = visit("#by=tag:user")
    page.locator("#groups tbody button").first.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#search")).to_be_focused()
    page.locator("#filter").press("ArrowDown")
    expect(page.locator("#filter:open")).to_be_attached()
    assert texts(page, "#chosen .tag") == ["user=bob"]
    page.locator("#filter").blur()


def test_sub_agents_are_a_tree_with_their_own_figures(visit):
    page = visit()
    page.locator(ROWS, has_text="Plan a trip").click()
    assert texts(page, ".steps > .branch > .step .said") == ["Find a hotel", "Asking around"]
    assert texts(page, ".branch .branch summary > *") == [
        "Sub-agent reviews",
        "gpt-4o · 200ms · 1,000 in · 100 out · $0.0035",
    ]
    page.locator(".branch summary").first.click()
    expect(page.locator("dialog").get_by_text("Four stars")).to_be_hidden()


def test_a_call_shows_its_request_its_difference_and_its_cache_share(visit, shop):
    page = visit("#tag:user=ann")
    assert texts(page, "#totals .quiet")[3] == "2,000 a turn, 20% cached"
    assert texts(page, "#turns td.by-cached") == ["80%", "–"]
    page.locator(ROWS).first.click()
    open_all(page, ".requests")
    assert texts(page, ".call > summary span") == [
        "gpt-4o",
        "1,000 in, 80% cached",
        "prefix changed",
    ]
    first = next(record["stream"] for record in shop if record["stream"])
    [verdict] = texts(page, ".verdict")
    assert verdict.startswith(f"Compared with {first}, sent 10m")
    assert verdict.endswith("It ends at .messages[0].content, character 9, which was changed.")
    assert texts(page, ".changes li:first-child :is(del, ins)") == ["It is 09:14.", "It is 09:24."]
    assert texts(page, ".call dd") == [
        *("gpt-4o", "true", "system", "It is 09:24.", "user", "Plan a trip"),
        *("assistant", "Lima", "user", "Book it"),
    ]


def test_a_sub_agents_first_call_is_no_warning_of_a_cache_miss(visit):
    page = visit()
    page.locator(ROWS, has_text="Plan a trip").click()
    open_all(page, ".requests")
    assert [verdict[:8] for verdict in texts(page, ".verdict")] == ["There is", *["Compared"] * 2]
    assert texts(page, ".call .warning") == []


@pytest.mark.parametrize("width", [340, 900])
def test_a_narrow_page_keeps_every_column_and_sorts_by_it(visit, width):
    page = visit(width=width)
    page.select_option("#turns .sort select", label="Time from the prompt to the end")
    assert texts(page, PROMPTS)[0] == "Book it"
    assert (
        page.locator(ROWS).first.locator("td:visible").count()
        == page.locator("#turns th").count() - 1
    )
    page.select_option("#turns .sort select", label="Cost")
    assert texts(page, PROMPTS)[0].startswith("Try again")
    expect(page.locator("#turns td.by-cost").first).to_be_visible()
    page.locator("#turns .sort button").click()
    assert texts(page, PROMPTS)[0] == "Write the file"
    lines = """(node) => {
        const range = new Range();
        range.selectNodeContents(node);
        return range.getClientRects().length;
    }"""
    cost = page.locator("#totals strong span")
    assert (cost.text_content(), cost.evaluate(lines)) == ("~$10,000.02", 1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_an_open_turn_marks_its_estimates(visit):
    page = visit()
    page.locator(ROWS, has_text="Write the file").click()
    marked = page.locator(".facts div", has_text="~")
    expect(marked.locator("dt")).to_have_text(["Tokens in", "Tokens out", "Cost"])


def test_failures_are_in_words_and_arguments_have_no_escapes(visit):
    page = visit()
    page.locator(ROWS, has_text="Write the file").click()
    assert texts(page, ".is-failure .said")[0].startswith("The answer was cut off at a limit")
    assert texts(page, ".is-tool_call .warning") == ["cut off: its arguments are not whole"]
    assert texts(page, ".fields > *") == ["path", "a.py", "text", "one\ntw"]
    page.keyboard.press("ArrowRight")
    assert texts(page, ".is-tool_call .warning") == []
    assert texts(page, ".fields > *") == ["text", 'say("é")\nend', "n", '"5"', "k", "[1]"]
    page.keyboard.press("Escape")
    page.locator(ROWS, has_text="guest").click()
    assert texts(page, ".is-failure .said") == ["The stream broke off before the answer's end."]


def test_the_banner_and_the_total_never_count_unpriced_calls_differently(visit):
    page = visit()
    assert texts(page, "#left-out li") == ["The tokens of 2 calls are estimated."]
    assert texts(page, "#totals .quiet")[-1] == "with estimated tokens"
    search(page, "bob-1")
    assert texts(page, "#left-out li") == []
    assert texts(page, "#totals .quiet")[-1] == "with estimated tokens"


def test_hidden_turns_are_not_drawn_as_idle_time(visit):
    page = visit("#session=bob-1")
    assert texts(page, ".pause") == ["+10m", "+10m"]
    page.select_option("#outcome", "incomplete")
    assert texts(page, ".pause") == ["1 turn hidden"]


def test_search_means_what_grep_does_and_takes_ids(visit, shop):
    page = visit()
    booking = next(each for each in shop if "Book it" in each["line"])
    digest = booking["metadata"]["user_msg_hash"]
    assert search(page, digest[20:28]) == search(page, "it book") == []
    for words in ("ook IT", digest[:6], booking["flow_id"]):
        assert search(page, words) == ["Book it"], words


def test_a_link_can_name_a_turn_by_any_of_its_ids(visit, shop):
    booking = next(each for each in shop if "Book it" in each["line"])
    digest, flow = booking["metadata"]["user_msg_hash"], booking["flow_id"]
    for name in (digest[:8], digest, flow, f"{flow}__{booking['run']}"):
        visit()
        assert texts(visit(f"#turn={name}"), "dialog[open] .is-prompt .said") == ["Book it"]


def test_a_link_keeps_an_outcome_that_the_log_lacks(visit):
    page = visit("#outcome=refused")
    assert texts(page, "#outcome option:checked") == ["refused (0)"]
    assert texts(page, "#matches") == ["0 of 6 turns"]


def test_menus_count_what_the_other_filters_leave(visit):
    page = visit("#tag:user=ann&outcome=complete")
    assert texts(page, "#outcome option")[1] == "Not complete (0)"
    assert texts(page, "#filter [label=user] option") == ["ann (2)", "bob (1)"]


def test_a_total_and_a_bar_lead_to_their_turns(visit):
    page = visit()
    page.locator("#totals button").nth(1).click()
    assert texts(page, "#matches") == ["3 of 6 turns"]
    visit().locator("#cost .column").first.click()
    assert texts(page, PROMPTS) == ["Write the file", "Plan a trip"]
    visit().locator("#first-token .column:has(i)").last.click()
    assert texts(page, "#chosen bdi")[0] == "first token"
    assert 0 < page.locator(ROWS).count() < 6


def test_a_tag_in_the_search_is_matched_whole(show, agent):
    for user in (3, 30, 39):
        agent.session(f"s{user}", tags={"user_id": user}).prompt(f"I am {user}")
    assert search(show(agent.timed()), "user_id=3") == ["I am 3"]


def test_the_middle_of_a_long_answer_is_searched(show, agent):
    session = agent.session("s")
    session.prompt("go")
    session.answer("words " * 10_000 + "quokka" + " words" * 10_000)
    page = show(agent.timed())
    assert (search(page, "quokka"), texts(page, f"{ROWS} mark")) == (["go"], ["quokka"])


@pytest.mark.parametrize(
    "answer",
    [
        "| Command | Count |\n| --- | --- |\n| `ls | wc` | 42 |",
        "It is **so** [1].\n\n[2]: https://example.org/source",
        "".join(f"{'  ' * depth}- item{depth}\n" for depth in range(13)).strip(),
        "*" * 1500 + "a" + "*" * 1500,
    ],
    ids=["extra cell", "unused footnote", "deep list", "deep emphasis"],
)
def test_an_answer_that_markdown_would_lose_words_of_is_shown_as_written(show, agent, answer):
    session = agent.session("s")
    session.prompt("go")
    session.answer(answer)
    page = show(agent.timed())
    page.locator(ROWS).click()
    expect(page.locator(".is-text .said")).to_have_text(answer)


def test_markdown_is_drawn_but_cannot_link_load_or_run(show, agent):
    session = agent.session("s")
    session.prompt("go")
    links = "[here](http://127.0.0.1:9/a) ![logo](http://127.0.0.1:9/b.png) <img src=x>"
    session.answer(f"# Plan\n\n3. **Now** run `make`\n\n{links}\n\n```html\n<b>x</b>\n```")
    page = show(agent.timed())
    page.locator(ROWS).click()
    found = texts(page, ".markdown :is(h4, ol[start='3'] strong, code, pre)")
    assert found == ["Plan", "Now", "make", "<b>x</b>"]
    shown = "here (http://127.0.0.1:9/a) logo (http://127.0.0.1:9/b.png) <img src=x>"
    assert texts(page, ".markdown > p") == [shown]
    assert page.locator("a, img").count() == 0


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "a.py", "old_string": "keep\nold", "new_string": "keep\nnew"},
        {"input": "*** Begin Patch\n*** Update File: a.py\n keep\n-old\n+new\n*** End Patch"},
    ],
)
def test_an_edit_is_a_diff_and_a_long_result_is_folded_but_whole(show, agent, arguments):
    session = agent.session("s")
    session.prompt("go")
    session.answer(chunk(call=("c1", "edit", json.dumps(arguments))))
    session.log("turn.exec.end", call_id="c1", stdout=(output := "line\n" * 199 + "last"))
    page = show(agent.timed())
    page.locator(ROWS).click()
    assert (texts(page, ".edit del"), texts(page, ".edit ins")) == (["old"], ["new"])
    result = page.locator(".fold pre")
    folded_height = result.bounding_box()["height"]
    page.get_by_text("All 200 lines").click()
    assert (result.text_content(), result.bounding_box()["height"] > 10 * folded_height) == (
        output,
        True,
    )


def test_right_to_left_text_runs_its_way_and_leaves_code_alone(visit):
    page = visit("#session=guest")
    assert runs_rightwards(page, PROMPTS, "!", "עולם", "שלום")
    assert runs_rightwards(page, ".turn .clip", "!", "עולם", "שלום")
    page.locator(ROWS).click()
    answer = ".is-text .said >> nth=0"
    assert runs_rightwards(page, answer, "הקוד", "f(x", ";", "הנה")
    assert runs_rightwards(page, answer, "שם", "=", "12")
    assert runs_rightwards(page, answer, "print", "y);", "הקוד")
    assert runs_rightwards(page, ".is-tool_call pre >> nth=-1", "q", "מילה", "7", "89")


def test_next_turn_follows_the_conversation_whatever_the_table_shows(visit):
    page = visit("#outcome=incomplete&sort=-prompt")
    page.locator(ROWS, has_text="Write the file").click()
    expect(page.locator("#previous")).to_have_attribute("aria-disabled", "true")
    page.locator("#next").click()
    assert texts(page, ".is-prompt .said")[0].startswith("Try again")


def test_a_double_click_leaves_the_panel_open_and_a_click_beside_it_closes_it(visit):
    page = visit()
    page.locator("td.by-time").first.dblclick()
    expect(page.locator("dialog")).to_be_visible()
    page.mouse.click(5, 5)
    expect(page.locator("dialog")).to_be_hidden()


@pytest.mark.parametrize(("width", "sorter"), [(1280, "th.by-took"), (360, ".sort")])
def test_the_pager_and_the_headings_stay_in_view(show, agent, width, sorter):
    session = agent.session("s")
    for number in range(110):
        session.prompt(f"question {number}")
    page = show(agent.timed(), width=width)
    page.locator(ROWS).last.scroll_into_view_if_needed()
    is_on_top = """(node) => {
        const { x, y, width, height } = node.getBoundingClientRect();
        return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    forward = page.locator("#turns").get_by_label("Next page")
    assert forward.evaluate(is_on_top)
    assert page.locator(f"#turns {sorter}").evaluate(is_on_top)
    forward.click()
    assert page.locator(PROMPTS).first.evaluate(is_on_top)
    page.locator(ROWS).last.scroll_into_view_if_needed()
    page.locator("#turns .sort button").dispatch_event("click")
    assert page.locator(PROMPTS).first.evaluate(is_on_top)
