// SPDX-License-Identifier: GPL-2.0

//! The first word of a line: `5`, or `1+4.1x16`.

use super::Parsed;
use std::time::Duration;

const LATEST: Duration = Duration::from_secs(1_000_000);

/// The line's first time, its interval, and how often it runs.
pub(super) fn schedule(word: &str) -> Parsed<(Duration, Duration, u32)> {
    let (start, interval, count) = read(word).ok_or_else(|| {
        format!("expected a time in seconds, such as 5, 4.1 or 1+4.1x16, found {word:?}")
    })?;
    if count == 0 {
        return Err(format!("{word} would never run"));
    }
    if start.saturating_add(interval.saturating_mul(count - 1)) > LATEST {
        return Err(format!("{word} ends after {} s", LATEST.as_secs()));
    }
    Ok((start, interval, count))
}

fn read(word: &str) -> Option<(Duration, Duration, u32)> {
    let Some((start, repeat)) = word.split_once('+') else {
        return Some((seconds(word)?, Duration::ZERO, 1));
    };
    let (interval, count) = repeat.split_once(['x', 'X'])?;
    Some((seconds(start)?, seconds(interval)?, digits(count)?))
}

/// Exact, unlike a float, so that `0+4.1x2` ends at the same time as `4.1`.
fn seconds(word: &str) -> Option<Duration> {
    let (whole, fraction) = word.split_once('.').unwrap_or((word, "0"));
    let scale = 10u32.pow(9usize.checked_sub(fraction.len())? as u32);
    Some(Duration::new(
        digits(whole)?.into(),
        digits(fraction)? * scale,
    ))
}

fn digits(word: &str) -> Option<u32> {
    word.parse().ok().filter(|_| !word.starts_with('+'))
}
