//! Works out when a scan is next due from when it last ended, so that a restart loses no timer.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::progress::parse_duration;

#[derive(Debug, thiserror::Error)]
#[error("the schedule {0:?} is not valid: {1}")]
pub struct InvalidSchedule(String, String);

pub enum Schedule {
    Cron(Box<Cron>),
    Every(Duration),
}

impl Schedule {
    /// Parses a schedule as a CronJob would. Empty text means no schedule.
    pub fn parse(text: &str) -> Result<Option<Self>, InvalidSchedule> {
        let invalid = |why: &str| InvalidSchedule(text.into(), why.into());
        let text = text.trim();
        if text.is_empty() {
            return Ok(None);
        }
        if let Some(period) = text.strip_prefix("@every ") {
            let period = parse_duration(period).filter(|period| period.as_secs() > 0);
            return Ok(Some(Self::Every(period.ok_or_else(|| invalid("write, say, @every 12h"))?)));
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let cron =
            parser.sloppy_ranges(true).build().parse(if text == "@midnight" { "@daily" } else { text });
        Ok(Some(Self::Cron(Box::new(cron.map_err(|error| invalid(&error.to_string()))?))))
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(cron) => {
                Some(cron.find_next_occurrence(&time.to_zoned(TimeZone::UTC), false).ok()?.timestamp())
            }
            Self::Every(period) => time.checked_add(*period).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_time_is_strictly_later() {
        for (schedule, next) in [
            ("0 1 * * *", "2030-01-02T01:00:00Z"),
            (" */15  * * * ? ", "2030-01-01T01:15:00Z"),
            ("5/20 * * * *", "2030-01-01T01:05:00Z"),
            ("0 0 * * sun", "2030-01-06T00:00:00Z"),
            ("@midnight", "2030-01-02T00:00:00Z"),
            ("@every 1h30m", "2030-01-01T02:30:00Z"),
        ] {
            let found = Schedule::parse(schedule)
                .unwrap()
                .unwrap()
                .next_after("2030-01-01T01:00:00Z".parse().unwrap());
            assert_eq!(found.unwrap().to_string(), next, "{schedule}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for schedule in ["daily", "0 1 * *", "0 0 1 * * *", "61 * * * *", "@every 0s", "*/0 * * * *"] {
            assert!(Schedule::parse(schedule).is_err(), "{schedule}");
        }
    }
}
