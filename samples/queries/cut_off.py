import sys

import sselog

turns = sselog.to_pandas(sys.argv[1], "turns")
result = turns[turns.outcome != "complete"][["sid", "turn_id", "outcome"]]
print(result.to_json(orient="records", lines=True), end="")
