select prompt, text
from (from answers order by t desc limit 3)
order by t
