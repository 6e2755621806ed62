import json

import pytest

from read.logs import Script
from support.cli import invoke


@pytest.mark.parametrize(
    ("outcome", "delivered"), [("complete", "whole"), ("refused", "whole"), ("abandoned", "part")]
)
def test_a_finished_answer_is_whole_though_its_client_then_left(tmp_path, outcome, delivered):
    for direction in ("served", "received"):
        (chat := (script := Script()).session("s")).prompt("Hi")
        chat.say(stream := chat.start(direction=direction), "No")
        chat.end(stream, outcome=outcome, ending="left", events=1)
        script.save(tmp_path / direction)
    done = invoke("receipts --json --log served --against received", code=delivered != "whole")
    assert json.loads(done.stdout)["delivered"] == delivered
