"""One self-contained HTML page about a log.

`census` chooses the turns, `collect` reads them, `phases` times them, `contents` fits them into
the page's limits, `page` wraps that in the files of `assets`, and `output` stores it.
"""
