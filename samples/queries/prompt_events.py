import json
import sys

import sselog

events = sselog.to_pandas(sys.argv[1])
prompts = events[events.event == "turn.user_message"]
messages = prompts.data.map(lambda data: json.loads(data).get("payload", {}).get("message"))
hashes = prompts.user_msg_hash[messages == "Which tests fail?"]
result = events[events.user_msg_hash.isin(hashes)][["sid", "data_count", "event"]]
print(result.to_json(orient="records", lines=True), end="")
