import logging
import os
import stat
import threading

import pytest
import structlog
from structlog.processors import EventRenamer, JSONRenderer, add_log_level

import sselog
from support import records, run_python
from support.logs import agents_own, written


def chain():
    return list(structlog.get_config()["processors"])


@pytest.mark.parametrize("kind", [list, tuple])
def test_it_joins_before_anything_renames_and_leaves_again(log_path, kind):
    own = [add_log_level, EventRenamer("msg"), add_log_level, JSONRenderer()]
    structlog.configure(processors=kind(own))
    with sselog.install(log_path) as rec:
        assert chain() == [own[0], rec, *own[1:]]
        with pytest.raises(RuntimeError, match="already installed"):
            sselog.install(log_path)
    assert chain() == own
    sselog.install(log_path).close()


def test_a_logger_cached_before_install_is_recorded(log_path):
    structlog.configure(cache_logger_on_first_use=True)
    log = structlog.get_logger().bind(sid="s")
    with sselog.install(log_path):
        log.info("turn.x")
    assert len(records(log_path, "turn.x")) == 1


def test_with_other_threads_about_a_cached_logger_follows_a_second_install(log_path):
    structlog.configure([JSONRenderer()], cache_logger_on_first_use=True)
    log, bystander = structlog.get_logger().bind(), threading.Timer(60, print)
    bystander.start()
    for _ in range(3):
        with sselog.install(log_path):
            log.info("turn.inside")
        log.info("turn.outside")
        assert len(chain()) == 1
    bystander.cancel()
    assert [record["event"] for record in agents_own(records(log_path))] == ["turn.inside"] * 3


def test_it_warns_once_when_the_level_mutes_it(log_path, capsys):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    with sselog.install(log_path):
        assert "make_filtering_bound_logger(logging.INFO)" in capsys.readouterr().err
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("level", "warnings"), [("WARNING", 1), ("INFO", 0)])
def test_it_warns_when_the_stdlib_level_mutes_it(log_path, level, warnings):
    done = run_python(
        """
        import logging, sys, structlog, sselog
        structlog.configure([structlog.stdlib.filter_by_level, structlog.dev.ConsoleRenderer()],
                            logger_factory=structlog.stdlib.LoggerFactory())
        sselog.install(sys.argv[1])
        logging.basicConfig(level=sys.argv[2])
        structlog.get_logger().info("turn.x")
        """,
        log_path,
        level,
    )
    assert done.stderr.count("log level") == warnings


def test_it_warns_once_when_pushed_out_of_the_chain(rec, capsys):
    structlog.configure(processors=[JSONRenderer()])
    rec.flush()
    rec.close()
    assert capsys.readouterr().err.count("later structlog.configure()") == 1


def test_it_warns_once_when_a_message_misses_the_named_sessions(rec, capsys):
    log = structlog.get_logger()
    log.info("turn.user_message", message="fine: there are none")
    assert capsys.readouterr().err == ""
    rec.session("named")
    log.info("turn.user_message", message="a")
    log.info("turn.user_message", message="b")
    assert capsys.readouterr().err.count("named no session") == 1


def test_files_and_new_folders_are_private(tmp_path):
    sselog.Recorder(tmp_path / "a/b/log.jsonl").close()
    modes = [
        stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("a", "a/b", "a/b/log.jsonl")
    ]
    assert modes == [0o700, 0o700, 0o600]


@pytest.mark.parametrize(
    ("path", "cause"), [(".", "Is a directory"), ("file/log", "Not a directory")]
)
def test_an_unwritable_path_fails_at_set_up_and_names_the_cause(tmp_path, path, cause):
    (tmp_path / "file").touch()
    before = chain()
    with pytest.raises(OSError, match=f"cannot write the log {tmp_path}.*{cause}"):
        sselog.install(path)
    assert chain() == before


def test_a_relative_path_survives_a_change_of_folder_and_a_deleted_cwd_is_left_out(tmp_path):
    with sselog.Recorder("log.jsonl") as rec:
        os.mkdir("gone")
        os.chdir("gone")
        os.rmdir("../gone")
        rec.session("s").emit("turn.x")
        assert "cwd" not in written(rec)[0]["metadata"]
    assert (tmp_path / "log.jsonl").exists()


def test_recording_loads_nothing_that_only_other_features_need(log_path):
    done = run_python(
        """
        import sys, sselog
        print(sorted(name for name in sys.modules if name.startswith(("sselog.", "structlog"))))
        sselog.install(sys.argv[1]).session("s").user_message("hi")
        unwanted = ("typer", "httpx", "pandas", "duckdb", "aiofiles", "sselog.taps", "sselog.cli",
                    "sselog.read.", "sselog.privacy", "sselog.replaying")
        print(sorted(name for name in sys.modules if name.startswith(unwanted)))
        """,
        log_path,
    )
    assert done.stdout.splitlines() == ["['sselog.read']", "[]"]


def rename(logger, method, event_dict):
    event_dict["message"] = event_dict.pop("event")
    return event_dict


@pytest.mark.parametrize(
    "own", [[rename, JSONRenderer()], [lambda _, __, call: repr(call), lambda _, __, line: line]]
)
def test_it_warns_once_when_a_processor_before_it_takes_the_name_away(log_path, capsys, own):
    structlog.configure(processors=own)
    with sselog.install(log_path):
        structlog.get_logger().info("turn.x")
        structlog.get_logger().info("turn.y")
    shown = capsys.readouterr()
    assert (shown.err.count("renames or renders"), shown.out.count("turn.")) == (1, 2)


@pytest.mark.parametrize(
    ("early", "warned"),
    [
        (lambda: structlog.get_logger().bind(a=1), True),
        (lambda: structlog.get_logger(a=1), False),
        (lambda: structlog.wrap_logger(None, [JSONRenderer()]).bind(), False),
    ],
)
def test_it_names_a_logger_that_was_bound_before_configure(
    log_path, monkeypatch, capsys, early, warned
):
    monkeypatch.setitem(globals(), "module_log", early())
    structlog.configure([JSONRenderer()])
    sselog.install(log_path).close()
    assert (f"{__name__}.module_log was bound before" in capsys.readouterr().err) == warned
