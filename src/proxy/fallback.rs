//! The answers that the proxy sends when it has none from the webhook to relay.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use jiff::Timestamp;

use serde_json::{Value, json};

use super::{
    failure::{ProxyError, UpstreamError},
    outcome::CallOutcome,
    review::ReviewStart,
};
use crate::model::text;

/// The key of the audit annotation. The API server prefixes it with the webhook's name and a slash.
const AUDIT_KEY: &str = "admitwatch-unchecked";

/// A failed call, with the details that the fallback answer reports.
pub struct Fallback<'a> {
    pub failure: &'a ProxyError,
    /// The URL that the call was meant for.
    pub target: String,
    pub failing_for: Duration,
}

impl Fallback<'_> {
    /// `review` is given only if the write may be admitted unchecked.
    pub fn answer(&self, review: Option<&ReviewStart>) -> (CallOutcome, Response<Bytes>) {
        match review
            .filter(|_| self.is_the_webhooks_failure())
            .and_then(|review| self.admission(review))
        {
            Some(admission) => {
                (CallOutcome::AdmittedUnchecked, respond(StatusCode::OK, &admission))
            }
            None => (self.outcome(), self.status()),
        }
    }

    fn is_the_webhooks_failure(&self) -> bool {
        matches!(self.failure, ProxyError::Upstream(_) | ProxyError::BreakerOpen(_))
    }

    fn outcome(&self) -> CallOutcome {
        match self.failure {
            ProxyError::Upstream(UpstreamError::Timeout(_)) => CallOutcome::Timeout,
            ProxyError::Upstream(_) | ProxyError::PathNotRelayed | ProxyError::SpeaksTls => {
                CallOutcome::Error
            }
            ProxyError::BreakerOpen(_) => CallOutcome::BreakerOpen,
            ProxyError::RequestBroken(_) => CallOutcome::Cancelled,
            ProxyError::GaveWay(_) | ProxyError::OutOfResources | ProxyError::RequestTooSlow(_) => {
                CallOutcome::OverLimit
            }
        }
    }

    fn cause(&self) -> String {
        let (target, failure) = (text::excerpt(&self.target, 200), self.failure);
        let cause = format!("the webhook at {target} {failure}");
        if !self.is_the_webhooks_failure() {
            return cause;
        }
        let now = Timestamp::now();
        let since = now.checked_sub(self.failing_for).unwrap_or(now);
        format!("{cause} (failing since {since:.0}, for {})", text::duration(self.failing_for))
    }

    /// The API server shows a `Status` message to the user unchanged, and then applies
    /// failurePolicy. It would hide a plain-text body. We send no `Retry-After`, because that makes
    /// the API server retry until its timeout.
    fn status(&self) -> Response<Bytes> {
        let (code, reason) = match self.failure {
            ProxyError::PathNotRelayed => (StatusCode::NOT_FOUND, "NotFound"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable"),
        };
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "message": format!("admitwatch: {}", self.cause()),
            "reason": reason, "code": code.as_u16(),
        });
        respond(code, &status)
    }

    /// `None` for anything but an AdmissionReview. A ConversionReview needs the converted objects,
    /// which only the webhook can produce.
    fn admission(&self, review: &ReviewStart) -> Option<Value> {
        let uid = review.uid.as_ref().filter(|_| review.is_admission())?;
        let message = format!("admitwatch: admitted unchecked, because {}", self.cause());
        Some(json!({
            "apiVersion": review.api_version,
            "kind": "AdmissionReview",
            "response": {
                "uid": uid, "allowed": true,
                "warnings": [message], "auditAnnotations": {AUDIT_KEY: message},
            },
        }))
    }
}

fn respond(code: StatusCode, body: &Value) -> Response<Bytes> {
    let mut response = Response::new(body.to_string().into());
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Code, rejection::sidecar};

    fn answer(failure: ProxyError, review: Option<Value>) -> (CallOutcome, u16, Value) {
        let (target, failing_for) = ("https://hook/admit".into(), Duration::from_secs(42));
        let review = review.map(|review| review.to_string().into_bytes());
        let (outcome, response) = Fallback { failure: &failure, target, failing_for }
            .answer(review.as_deref().map(ReviewStart::read).as_ref());
        assert!(!response.headers().contains_key("retry-after"));
        (outcome, response.status().as_u16(), serde_json::from_slice(response.body()).unwrap())
    }

    fn review(api_version: &str, kind: &str) -> Option<Value> {
        let request = json!({"object": {"uid": "decoy"}, "uid": "a\"b"});
        Some(json!({"apiVersion": api_version, "kind": kind, "request": request}))
    }

    #[test]
    fn a_failure_names_admitwatch_the_upstream_the_cause_and_its_start() {
        let (outcome, code, status) = answer(UpstreamError::Refused.into(), None);
        assert_eq!((outcome, code, &status["kind"]), (CallOutcome::Error, 503, &json!("Status")));
        let message = status["message"].as_str().unwrap();
        let start = "admitwatch: the webhook at https://hook/admit is not listening: \
                     connection refused (failing since ";
        let since = message.strip_prefix(start).unwrap().strip_suffix(", for 42 s)").unwrap();
        let ago = Timestamp::now().duration_since(since.parse().unwrap());
        assert!((42..60).contains(&ago.as_secs()), "{message}");
    }

    #[test]
    fn check_and_explain_understand_the_words_for_each_failure() {
        let detail = || "a detail".to_owned();
        for (error, code) in [
            (UpstreamError::Timeout(std::time::Duration::from_secs(2)), Code::ResponseTimeout),
            (UpstreamError::Refused, Code::ConnectionRefused),
            (UpstreamError::Unreachable(detail()), Code::ConnectTimeout),
            (UpstreamError::Handshake(detail()), Code::TlsHandshakeFailed),
            (UpstreamError::Untrusted(detail()), Code::CertUntrusted),
            (UpstreamError::BrokeOff(detail()), Code::ConnectionClosed),
        ] {
            let (.., status) = answer(error.into(), None);
            assert_eq!(
                sidecar::classify(status["message"].as_str().unwrap()),
                Some(code),
                "{status}"
            );
        }
    }

    #[test]
    fn an_admission_echoes_the_uid_and_version() {
        for version in ["admission.k8s.io/v1", "admission.k8s.io/v1beta1"] {
            let (outcome, code, sent) =
                answer(UpstreamError::Refused.into(), review(version, "AdmissionReview"));
            assert_eq!((outcome, code), (CallOutcome::AdmittedUnchecked, 200));
            assert_eq!(sent["apiVersion"], version);
            let response = &sent["response"];
            assert_eq!((&response["uid"], &response["allowed"]), (&json!("a\"b"), &json!(true)));
            assert!(response["warnings"][0].as_str().unwrap().starts_with("admitwatch"));
            assert_eq!(response["auditAnnotations"][AUDIT_KEY], response["warnings"][0]);
        }
    }

    #[test]
    fn conversions_and_the_proxys_own_limits_are_never_admitted() {
        let admission = || review("admission.k8s.io/v1", "AdmissionReview");
        for (failure, review, expected) in [
            (
                UpstreamError::Refused.into(),
                review("apiextensions.k8s.io/v1", "ConversionReview"),
                503,
            ),
            (UpstreamError::Refused.into(), Some(json!("no review")), 503),
            (ProxyError::GaveWay(400), admission(), 503),
            (ProxyError::OutOfResources, admission(), 503),
            (ProxyError::PathNotRelayed, admission(), 404),
        ] {
            let (_, code, sent) = answer(failure, review);
            assert_eq!((code, &sent["kind"]), (expected, &json!("Status")));
        }
    }
}
