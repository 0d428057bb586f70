//! When to repeat a request that the API server was too busy for.

use std::time::Duration;

use http::{HeaderValue, Method, Response, StatusCode, header::RETRY_AFTER};
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use tokio::time::Instant;

/// No retry starts later than this after the first try.
pub(super) const PATIENCE: Duration = Duration::from_secs(12);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

/// The pauses between the tries of one request.
pub(super) struct Pauses {
    started: Instant,
    /// The next pause, if the response has no `Retry-After` header.
    own: Duration,
}

impl Pauses {
    pub fn start() -> Self {
        Self { started: Instant::now(), own: FIRST_PAUSE }
    }

    /// How long to wait before retrying. `None` if the request should not be retried.
    pub fn after<B>(&mut self, method: &Method, response: &Response<B>) -> Option<Duration> {
        let asked = response.headers().get(RETRY_AFTER).and_then(delay);
        let pause = match response.status() {
            StatusCode::TOO_MANY_REQUESTS => asked.unwrap_or(self.own),
            // A 503 is retried only for a GET with `Retry-After`. Any other is a real answer, for
            // example that an aggregated API is down.
            StatusCode::SERVICE_UNAVAILABLE if method == Method::GET => asked?,
            _ => return None,
        };
        let pause = if pause.is_zero() { self.own } else { pause };
        self.own = (2 * self.own).min(LONGEST_BACKOFF);
        (pause <= PATIENCE.saturating_sub(self.started.elapsed())).then_some(pause)
    }
}

/// The API server gives seconds, but a gateway may give a date.
fn delay(header: &HeaderValue) -> Option<Duration> {
    let text = header.to_str().ok()?;
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let at = DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(Timestamp::now().duration_until(at).try_into().unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_follow_the_header_or_grow_and_end_after_twelve_seconds() {
        let own = [250, 500, 1000, 2000, 2000, 2000, 2000, 2000].as_slice();
        for (method, status, header, expected) in [
            (Method::POST, 429, Some("5"), [5000, 5000].as_slice()),
            (Method::GET, 503, Some("4"), &[4000, 4000, 4000]),
            (Method::GET, 429, None, own),
            (Method::GET, 429, Some("0"), own),
            (Method::GET, 429, Some("soon"), own),
            (Method::GET, 503, Some("Sun, 06 Nov 1994 08:49:37 GMT"), own),
            (Method::GET, 429, Some("Fri, 01 Jan 2500 00:00:00 GMT"), &[]),
            (Method::GET, 429, Some("18446744073709551615"), &[]),
            (Method::GET, 503, None, &[]),
            (Method::POST, 503, Some("1"), &[]),
            (Method::GET, 500, Some("1"), &[]),
        ] {
            let mut response = Response::builder().status(status).body(()).unwrap();
            response.headers_mut().extend(header.map(|text| (RETRY_AFTER, text.parse().unwrap())));
            let (mut pauses, mut made) = (Pauses::start(), Vec::new());
            while let Some(pause) = pauses.after(&method, &response) {
                tokio::time::advance(pause).await;
                made.push(pause.as_millis());
            }
            assert_eq!(made, expected, "{method} {status} {header:?}");
        }
    }
}
