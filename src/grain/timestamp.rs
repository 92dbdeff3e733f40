//! From a frame's timestamp to a grain table's ticks.

use anyhow::Result;

use crate::error::require;
use crate::frame::Properties;

const TICKS_PER_SECOND: i128 = 10_000_000;

pub struct TimestampConverter {
    time_base: (i32, i32),
    /// Replaces a missing timestamp.
    next_pts: i64,
}

impl TimestampConverter {
    pub fn new(time_base: (i32, i32)) -> Result<Self> {
        let (numerator, denominator) = time_base;
        let is_positive = numerator > 0 && denominator > 0;
        require!(is_positive, Argument, "grain_table needs a positive time base, not {numerator}/{denominator}");
        Ok(Self { time_base, next_pts: 0 })
    }

    pub fn convert_to_ticks(&mut self, properties: &Properties) -> i64 {
        let pts = properties.pts.unwrap_or(self.next_pts);
        self.next_pts = pts.saturating_add(properties.duration.max(1));
        let ticks = i128::from(pts) * TICKS_PER_SECOND * i128::from(self.time_base.0) / i128::from(self.time_base.1);
        ticks.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}
