"""Lets a job in a thread pool be recorded as the work of whoever submitted it.

A pool's thread has a context of its own. The job's context stays as it is, since the host's code
would notice a change: only sselog looks at what the submitter had.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import wraps
from typing import Any, NamedTuple, TypeVar

import structlog

Value = TypeVar("Value")


class _Submitter(NamedTuple):
    bound: dict[str, Any]  # in structlog's contextvars
    own: dict[ContextVar[Any], Any]  # sselog's variables


_NOBODY = _Submitter({}, {})
_submitter = ContextVar("submitter_for_sselog", default=_NOBODY)


def bound_by_submitter() -> dict[str, Any]:
    return _submitter.get().bound


def value_of(variable: ContextVar[Value | None]) -> Value | None:
    """Return the value of one of sselog's variables here, or else where the job was submitted."""
    submitted = _submitter.get().own.get(variable)
    return variable.get() or submitted


def passing_on(submit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `ThreadPoolExecutor.submit`."""

    @wraps(submit)
    def submit_job(pool: object, job: Callable[..., Any], /, *args: Any, **keys: Any) -> Any:
        submitter = _describe_caller()
        if (submitter.bound or submitter.own) and not _pickles_its_jobs(pool):
            job = _as_job_of(submitter, job)
        return submit(pool, job, *args, **keys)

    return submit_job


def _describe_caller() -> _Submitter:
    earlier = _submitter.get()
    own = {var: value for var, value in copy_context().items() if var.name.startswith("sselog_")}
    return _Submitter(earlier.bound | structlog.contextvars.get_contextvars(), earlier.own | own)


def _pickles_its_jobs(pool: object) -> bool:
    interpreters = sys.modules.get("concurrent.futures.interpreter")
    return isinstance(pool, getattr(interpreters, "InterpreterPoolExecutor", ()))


def _as_job_of(submitter: _Submitter, job: Callable[..., Any]) -> Callable[..., Any]:
    def run(*args: Any, **keys: Any) -> Any:
        token = _submitter.set(submitter)
        try:
            return job(*args, **keys)
        finally:
            _submitter.reset(token)

    return run
