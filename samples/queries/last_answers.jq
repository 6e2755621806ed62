def data: .line[6:] | split("\ndata: ") | join("\n") | (fromjson? | objects) // {};
def text($event):
  if $event == "sselog.text" then .payload.text
  elif $event == "response.output_text.delta" then .delta
  else .choices[0]?.delta.content // .delta.text? end
  | strings | select(test("^\\[sselog hid \\d+ bytes\\]$") | not);

reduce (inputs | fromjson? | objects) as $record ({turns: [], served: {}};
  ($record | data) as $data | $record.metadata.user_msg_hash as $hash
  | if $record.event == "turn.user_message" and all(.turns[]; .hash != $hash) then
      .turns = .turns[-2:] + [{$hash, prompt: $data.payload.message, answer: ""}]
    elif $record.event == "sselog.stream_start" and $data.payload.direction == "served" then
      .served[$record.stream] = true
    elif .served[$record.stream // ""] then .
    else ([$data | text($record.event)] | add) as $text
      | .turns |= map(if .hash == $hash then .answer += $text else . end)
    end)
| .turns[] | {prompt, answer}
