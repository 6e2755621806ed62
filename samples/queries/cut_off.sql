select sid, turn_id, outcome
from turns
where outcome != 'complete'
order by t
