//! Lines mean what crontab(5) says.
