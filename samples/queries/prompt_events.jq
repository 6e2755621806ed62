def message: .line[6:] | (fromjson? | .payload.message?) // null;

foreach (inputs | fromjson? | objects) as $record ({};
  if $record.event == "turn.user_message" and ($record | message) == "Which tests fail?"
  then .[$record.metadata.user_msg_hash] = true else . end;
  select(.[$record.metadata.user_msg_hash // ""]) | $record | {sid, data_count, event})
