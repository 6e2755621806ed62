"""One self-contained HTML page about a log.

`contents` fits the latest turns into the page's limits, with their `steps` and `requests`. `page`
wraps that in the files of `assets`, and `output` stores it.
"""
