reduce (inputs | fromjson? | objects) as $record ({};
  "\($record.run) \($record.flow_id)" as $turn
  | if $record.event == "turn.user_message" or $record.event == "sselog.stream_start" then
      .[$turn] = {sid: $record.sid, turn_id: $record.metadata.turn_id, outcome: "unfinished"}
    elif $record.event == "sselog.stream_end" and has($turn) then
      .[$turn].outcome = ($record.line[6:] | fromjson.payload.outcome)
    elif $record.event == "turn.response.completed" then del(.[$turn])
    elif $record.event == "turn.response.aborted" and has($turn) then .[$turn].outcome = "aborted"
    else . end)
| .[] | select(.outcome != "complete")
