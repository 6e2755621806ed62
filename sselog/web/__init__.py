"""The page that `sselog ui` serves and `sselog report` writes. Both use the scripts in `static/`.

rows, steps, requests, why   a turn's parts, in the forms that the scripts draw
page                         the HTML, with or without its data
contents, output             the report: what fits into it, and its file
server, answers, live        the live page: who may ask, the answers, and what is running now
"""
