select sid, data_count, event
from events
where user_msg_hash in (select user_msg_hash from turns where prompt = 'Which tests fail?')
order by t, data_count
