import sys

import sselog

result = sselog.to_pandas(sys.argv[1], "answers").tail(3)[["prompt", "text"]]
print(result.to_json(orient="records", lines=True), end="")
