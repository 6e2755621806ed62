"""Rules run on the writer's thread, except on a logged prompt, and only on what is new."""

import contextvars
import threading
import time

import httpx2
import structlog

import sselog
from support import payload, records
from support.logs import ends, written
from support.servers import chat_answer, sse

log = structlog.get_logger()


def ask(server, messages):
    server.reply(*chat_answer("an answer"))
    httpx2.post(f"{server.url}/chat/completions", json={"stream": True, "messages": messages})


class Stuck:
    """A rule that stops at one word until it is let go."""

    def __init__(self):
        self.reached, self.go = threading.Event(), threading.Event()

    def __call__(self, text):
        if text == "stuck":
            self.reached.set()
            assert self.go.wait(60)
        return text

    def hold(self, rec):
        list(rec.session("slow").stream([sse({"jsonrpc": "2.0", "result": "stuck"})]))
        assert self.reached.wait(30)


def test_only_a_logged_prompt_is_redacted_by_its_caller(log_path, server):
    here, seen = threading.get_ident(), {}

    def rule(text):
        seen.setdefault(text, threading.get_ident())
        return text

    with sselog.install(log_path, redact=[rule]) as rec, rec.tap():
        ask(server, [{"role": "user", "content": "a request"}])
        log.info("turn.note", text="a note")
        log.info("turn.user_message", message="a prompt")
    texts = ("a request", "an answer", "a note", "a prompt")
    assert [seen[text] == here for text in texts] == [False, False, False, True]


def test_a_history_is_redacted_once_and_its_fingerprint_is_that_of_a_first_sight(tmp_path, server):
    history, seen = [], []

    def starts(name, turns):
        rules = ["emails", lambda text: seen.append(text) or text]
        with sselog.Recorder(tmp_path / name, redact=rules) as rec, rec.tap():
            for turn in turns:
                history.append({"role": "user", "content": f"question {turn} from a@example.org"})
                history.append({"role": "assistant", "content": f"answer {turn}" * 99})
                ask(server, history)
            history[-2:] = []
        return [payload(record) for record in records(tmp_path / name, "sselog.stream_start")]

    *_, last = starts("long", range(10))
    assert seen.count("answer 0" * 99) == 3  # as a message, as a part, and for ten fingerprints
    [fresh] = starts("fresh", [9])
    assert fresh | {"request": None} == last | {"request": None}


def test_a_slow_rule_on_one_stream_holds_up_no_other_sessions_calls(log_path):
    with sselog.install(log_path, redact=[rule := Stuck()]) as rec:
        rule.hold(rec)
        log.info("turn.user_message", message="hi", sid="quick")
        for n in range(5000):
            log.info("turn.step", n=n, sid="quick")
        rule.go.set()
    assert (len(records(log_path, "turn.step")), rec.stats().dropped) == (5000, 0)


def test_behind_a_rule_that_hangs_the_queue_stays_bounded_and_losses_are_counted(log_path):
    with sselog.install(log_path, redact=[rule := Stuck()], max_queue_bytes="1M") as rec:
        rule.hold(rec)
        for n in range(5000):
            log.info("turn.step", n=n, sid="quick")
        digest = rec.session("quick").user_message("x" * 2**20)
        list(rec.session("quick").stream(chat_answer("lost")))
        assert rec.stats().queued_bytes < 1.01 * 2**20
        rule.go.set()
        assert ends(rec)[-1]["truncated"] is True
        losses = [payload(record) for record in written(rec, "sselog.dropped")]
    lost = sum(loss["count"] for loss in losses)
    assert lost == rec.stats().dropped == 5004 - len(records(log_path, "turn.step"))
    assert [digest] in [loss["user_msg_hashes"] for loss in losses]


def test_a_flush_keeps_its_timeout_but_the_close_waits_for_a_slow_rule(log_path):
    def slow(text):
        time.sleep(0.01)
        return text

    with sselog.install(log_path, redact=[slow], flush_timeout=0.3) as rec:
        for n in range(50):  # two texts each, so a second in all
            log.info("turn.step", n=str(n))
        assert not rec.flush()
    assert len(records(log_path, "turn.step")) == 50


def test_a_rule_sees_its_callers_context_and_what_it_has_learnt_since(log_path, server):
    name = contextvars.ContextVar("name")
    rules = [lambda text: text.replace(name.get(), "#")]
    with sselog.install(log_path, redact=rules, requests="full") as rec, rec.tap():
        for each in ("Anna", "Bert"):
            name.set(each)
            log.info("turn.note", text="Anna and Bert")
            ask(server, [{"role": "user", "content": "Anna and Bert"}])
    notes = [payload(record)["text"] for record in records(log_path, "turn.note")]
    starts = map(payload, records(log_path, "sselog.stream_start"))
    assert notes == [start["messages"][0]["content"] for start in starts]
    assert notes == ["# and Bert", "Anna and #"]


def test_identifiers_leave_the_folder_from_the_moment_that_they_are_added(log_path):
    with sselog.install(log_path) as rec:
        session = rec.session("s", cwd="/home/annabelle/app")
        session.user_message("hi")
        stream = session.stream(chat_answer("a", "b"))
        next(stream)
        rec.session("s", identifiers=["annabelle"])
        log.info("turn.after", sid="s")
        list(stream)
    folders = [record["metadata"]["cwd"] for record in records(log_path)]
    assert set(folders[:4]) == {"/home/annabelle/app"}
    assert set(folders[4:]) == {"/home/[redacted:identifier]/app"}


def test_a_parts_other_keys_do_not_keep_the_beginning_of_its_text(log_path):
    with sselog.install(log_path, redact=True):
        so_far = ""
        for part in ("Card 4111 1111 1111", " 1111"):
            so_far += part
            log.info("piece", sse={"text": part}, snapshot=so_far, said=so_far, user="bob")
    assert ("4111" in log_path.read_text(), "bob" in log_path.read_text()) == (False, True)
