//! Times passes, if asked to.

use std::time::{Duration, Instant};

/// Adds up the time between laps, by name.
pub struct Timer {
    last: Option<Instant>,
    pub laps: Vec<(&'static str, Duration)>,
}

impl Timer {
    pub fn start(enabled: bool) -> Self {
        Self { last: enabled.then(Instant::now), laps: Vec::new() }
    }

    /// Charges the time since the last lap to a pass.
    #[inline]
    pub fn lap(&mut self, pass: &'static str) {
        let Some(last) = &mut self.last else { return };
        let elapsed = last.elapsed();
        *last += elapsed;
        match self.laps.iter_mut().find(|lap| lap.0 == pass) {
            Some(lap) => lap.1 += elapsed,
            None => self.laps.push((pass, elapsed)),
        }
    }
}
