import json
import re
import sys

import sselog


def text_of(event, data):
    try:
        parsed = json.loads(data)
    except ValueError:  # such as [DONE]
        return ""
    match event, parsed:
        case (
            ("sselog.text", {"payload": {"text": str(text)}})
            | ("response.output_text.delta", {"delta": str(text)})
            | (_, {"choices": [{"delta": {"content": str(text)}}, *_]})
            | (_, {"delta": {"text": str(text)}})
        ) if not re.fullmatch(r"\[sselog hid \d+ bytes\]", text):
            return text
    return ""


log = sys.argv[1]
turns = sselog.to_pandas(log, "turns").dropna(subset="prompt").tail(3)
served = sselog.to_pandas(log, "streams").query("direction == 'served'").stream
events = sselog.to_pandas(log)
events = events[events.user_msg_hash.isin(turns.user_msg_hash) & ~events.stream.isin(served)]
events = events.assign(text=list(map(text_of, events.event, events.data)))
answers = events.groupby("user_msg_hash").text.agg("".join)
result = turns[["prompt"]].assign(answer=turns.user_msg_hash.map(answers))
print(result.to_json(orient="records", lines=True), end="")
