"""From the tables and files that users have to checked visits."""

from bayesfda.reading.ids import match_ids
from bayesfda.reading.schedules import Schedule, read_schedule
from bayesfda.reading.tables import Data, read, read_like

__all__ = ["Data", "Schedule", "match_ids", "read", "read_like", "read_schedule"]
