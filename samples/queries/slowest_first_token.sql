select sid, turn_id, model, first_token_ms
from streams
where first_token_ms is not null
order by first_token_ms desc
limit 3
