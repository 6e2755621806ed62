import logging

import structlog

import sselog
from support import payload, records, run_python
from support.logs import agents_own, hash_in, recomputed_hash, written


def test_from_dict_config_it_records_events_and_outlives_a_second_config(log_path):
    done = run_python(
        """
        import logging.config, sys, structlog
        logging.config.dictConfig({
            "version": 1,
            "handlers": {"sse": {"class": "sselog.Handler", "path": sys.argv[1], "ver": "v"}},
            "root": {"level": "INFO", "handlers": ["sse"]},
        })
        logging.info("turn.user_message", {"message": "hi", "sid": "s"})
        logging.config.dictConfig({"version": 1, "disable_existing_loggers": False})
        structlog.contextvars.bind_contextvars(sid="s")
        logging.info("not an event")
        logging.info("progress", extra={"sse": {"done": 3}})
        logging.error("turn.failed", exc_info=ValueError("boom"), extra={"code": 1})
        """,
        log_path,
    )
    assert done.stderr == ""
    message, progress, failed = found = agents_own(records(log_path))
    assert {(record["sid"], hash_in(record)) for record in found} == {
        ("s", recomputed_hash(message))
    }
    assert progress["line"] == 'data: {"done":3}'
    assert payload(failed) == {"code": 1, "level": "error", "exception": "ValueError: boom"}


def test_a_warning_that_came_through_structlog_is_recorded_once(log_path):
    logger = logging.Logger("both")
    structlog.configure([structlog.stdlib.render_to_log_kwargs], logger_factory=lambda: logger)
    with sselog.install(log_path) as rec:
        logger.addHandler(sselog.Handler())
        structlog.get_logger().warning("turn.slow")
        logger.warning("turn.direct")
        assert [r["event"] for r in agents_own(written(rec))] == ["turn.slow", "turn.direct"]
