"""An exception that a signal handler raises inside sselog is the host's."""

import signal
from collections import Counter

import pytest
import structlog

import sselog
from support import payload, records, run_python
from support.logs import hash_in, written

WORK = {
    "calls": "log.info('turn.step', n=n)",
    "objects": "log.info('turn.step', n=n, odd=[Odd(), 2**70, {1: b''}], exc_info=ValueError())",
    "prompts": "rec.session('s', identifiers=['Anna']).user_message('Hi Anna', n=n)",
    "the stdlib": "logging.error('turn.step', {'n': n})",
    "streams": "list(rec.stream([{'n': n, 'odd': Odd()}, b'data: 1\\n\\n']))",
    "a tap": "client.post('http://127.0.0.1:9/chat/completions', json={'stream': True})",
}


@pytest.mark.parametrize(
    ("work", "durability"), [*((work, "queue") for work in WORK), ("calls", "write")]
)
def test_every_time_limit_reaches_the_host_and_no_event_is_written_twice(
    log_path, work, durability
):
    source = f"""
        import gc, logging, signal, sys, traceback, weakref, httpx2, structlog, sselog
        class TimeLimit(Exception): pass
        class Odd: pass
        def on_alarm(number, frame):
            files = [each.f_code.co_filename for each, _ in traceback.walk_stack(frame)]
            in_a_finalizer = weakref.__file__ in files  # where Python itself discards it
            if files[0].startswith(sselog.__path__[0]) and not in_a_finalizer:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raised.append(1)
                raise TimeLimit
        def model(request):
            return httpx2.Response(200, headers={{"content-type": "text/event-stream"}})
        signal.signal(signal.SIGALRM, on_alarm)
        rec, log = sselog.install(sys.argv[1], durability={durability!r}), structlog.get_logger()
        rec.tap(client := httpx2.Client(transport=httpx2.MockTransport(model)))
        logging.root.addHandler(sselog.Handler())
        n, raised, caught = 0, [], 0
        gc.disable()
        for job in range(60):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0003)
                while len(raised) == job:
                    n += 1
                    {WORK[work]}
            except TimeLimit:
                caught += 1
        print(caught, rec.close(), rec.stats().errors)
    """
    done = run_python(source, log_path)
    assert (done.stdout, done.stderr) == ("60 True 0\n", "")
    numbers = Counter(payload(r)["n"] for r in records(log_path) if r["event"].startswith("turn."))
    assert set(numbers.values()) <= {1}


def leaves(number, frame):
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)
    raise TimeoutError


def forgets_its_arguments(*given):
    del given
    raise TimeoutError


class Interrupted:
    def __repr__(self):
        signal.raise_signal(signal.SIGUSR1)


@pytest.mark.parametrize("handler", [leaves, forgets_its_arguments])
def test_an_interrupted_call_is_counted_and_a_lost_prompt_lends_no_hash(rec, handler):
    log = structlog.get_logger(sid="s")
    log.info("turn.user_message", message="first")
    for name in ("turn.step", "turn.user_message"):
        signal.signal(signal.SIGUSR1, handler)
        with pytest.raises(TimeoutError):
            log.info(name, message=Interrupted())
    signal.signal(signal.SIGUSR1, signal.SIG_DFL)
    log.info("turn.after")
    lost = [(r["flow_id"], payload(r)["count"]) for r in written(rec, "sselog.dropped")]
    assert lost == [("s__turn_1", 1), ("s__turn_2", 1)]
    assert [(r["flow_id"], hash_in(r)) for r in written(rec, "turn.after")] == [("s__turn_2", None)]


def test_an_interrupt_in_a_rule_is_no_failure_of_the_rule(log_path):
    def rule(text):
        return repr(Interrupted()) if text == "hi" else text

    with sselog.Recorder(log_path, redact=[rule]) as rec:
        signal.signal(signal.SIGUSR1, leaves)
        with pytest.raises(TimeoutError):
            rec.session("s").user_message("hi")
    assert (rec.stats().dropped, records(log_path, "turn.user_message")) == (1, [])


def test_a_call_that_blocks_on_a_full_queue_can_be_interrupted(log_path):
    source = """
        import fcntl, signal, sys, sselog
        rec = sselog.Recorder(sys.argv[1], overflow="block", max_queue_bytes="10K")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with open(sys.argv[1]) as holder:
            fcntl.flock(holder, fcntl.LOCK_EX)
            for work in ("session.emit('turn.x')", "list(session.stream([b'data: 1'] * 9))"):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.3)
                    with rec.session() as session:
                        while True: eval(work)
                except KeyboardInterrupt:
                    print("interrupted")
    """
    assert run_python(source, log_path).stdout.split() == ["interrupted"] * 2
