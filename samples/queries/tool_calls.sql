select sid, name, arguments, result
from tool_calls
order by t, number
