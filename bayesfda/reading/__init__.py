"""From the tables and files that users have to checked visits."""

from bayesfda.reading.tables import Data, Schedule, read, read_like, read_schedule

__all__ = ["Data", "Schedule", "read", "read_like", "read_schedule"]
