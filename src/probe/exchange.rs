//! Sends a review to a webhook over any route, and interprets the response as the API server would.
//! All routes use this code, so that they judge answers alike.

use std::time::Duration;

use http::{StatusCode, Uri, header};
use tokio::time::Instant;

use super::{
    message::{HttpRequest, HttpResponse},
    observation::{CallResult, ProbeDetails},
};
use crate::{
    admission::{
        answer::{self, Answer, AnswerKind, BadAnswer},
        review::{PADDING_BYTES, Review},
    },
    model::{Clue, Code, Fault, Problem, UnknownReason, text},
    rejection::{denial, sidecar},
    resolve::Call,
};

/// The API server's limit, for redirects and for retries alike.
const MAX_REPEATS: usize = 10;
const SIZE_TEST_DEADLINE: Duration = Duration::from_secs(1);

/// A way to make one request to a backend, on a connection of its own.
pub trait Route {
    /// `time_limit` is how long the backend may take to answer.
    fn send(
        &self,
        request: &HttpRequest,
        time_limit: Duration,
        details: &mut ProbeDetails,
    ) -> impl Future<Output = Result<HttpResponse, Problem>> + Send;
}

pub enum AskError {
    /// The server is up and failed on this review, so the review's object may be the cause.
    ObjectRejected(Fault),
    /// The server wants credentials, which the API server may have.
    Unauthorized(Fault),
    Failed(Problem),
}

pub async fn ask(
    route: &impl Route,
    call: &Call,
    review: &Review,
    details: &mut ProbeDetails,
) -> Result<Answer, AskError> {
    let uid = uuid::Uuid::new_v4().to_string();
    let request = HttpRequest::post(call.path_and_query(), review.body(&uid));
    let response = exchange(route, call, request, details).await;
    details.review_sent = details.timings.answer.is_some();
    // Only these faults can come from a handler that fails on the object.
    let (fault, handler_ran) = match response {
        Ok(response) if (200..=206).contains(&response.status.as_u16()) => {
            return read_answer(review, &uid, &response);
        }
        Ok(response) => match (http_fault(call, &response), response.status.as_u16()) {
            // Rancher asks every caller for a certificate, and answers 401 to one that has none.
            (fault, 401 | 403) if details.asked_for_client_certificate => {
                return Err(AskError::Failed(
                    Fault { code: Code::ClientCertRequired, ..fault }.into(),
                ));
            }
            (fault, 401 | 403) => return Err(AskError::Unauthorized(fault)),
            (fault, 400 | 422 | 500) if fault.code == Code::HttpError => {
                (fault, response.mentions(&uid))
            }
            (fault, _) => return Err(AskError::Failed(fault.into())),
        },
        Err(Problem::Fault(fault)) if fault.code == Code::ConnectionClosed => (fault, false),
        Err(Problem::Fault(fault)) if fault.code == Code::ResponseTimeout && review.padded => {
            // Boxed, because this rare test would otherwise double the size of every probe.
            let fault = if Box::pin(loses_large_packets(route, call)).await {
                large_packets_lost()
            } else {
                fault
            };
            return Err(AskError::Failed(fault.into()));
        }
        Err(problem) => return Err(AskError::Failed(problem)),
    };
    match handler_ran || is_serving(route, call).await {
        true => Err(AskError::ObjectRejected(fault)),
        false => Err(AskError::Failed(fault.into())),
    }
}

/// A probe keeps only the kind of an answer. The patch can be large, and `serve` would keep it in
/// memory for a long time.
impl From<Result<Answer, AskError>> for CallResult {
    fn from(asked: Result<Answer, AskError>) -> Self {
        match asked {
            Ok(Answer { kind: AnswerKind::Denied { code, message }, .. }) => {
                let message = text::excerpt(&message, 300);
                if !denial::is_crash(&message) {
                    return Self::Answered(AnswerKind::Denied { code, message });
                }
                let detail = format!("Its handler fails, and denies with: \"{message}\".");
                let fault =
                    Fault { blocks_despite_ignore: true, ..Fault::new(Code::HandlerError, detail) };
                Self::ObjectRejected(
                    fault.with_clue((code < 500).then_some(Clue::CrashHasClientErrorCode)),
                )
            }
            Ok(answer) => Self::Answered(answer.kind),
            Err(AskError::Unauthorized(fault)) => Self::MayAffectOnlyProbe(fault),
            Err(AskError::ObjectRejected(fault)) => Self::ObjectRejected(fault),
            Err(AskError::Failed(problem)) => Self::Failed(problem),
        }
    }
}

/// Sends an empty POST. Webhook servers answer that before any handler runs, so it distinguishes a
/// broken server from a handler that fails on one object.
async fn is_serving(route: &impl Route, call: &Call) -> bool {
    let request = HttpRequest::post(call.path_and_query(), "");
    let response = exchange(route, call, request, &mut ProbeDetails::default()).await;
    response.is_ok_and(|r| r.status != StatusCode::NOT_FOUND && !r.status.is_server_error())
}

/// Sends an empty POST and a large one that holds only spaces. Neither reaches a handler, so if
/// only the large one times out, the network is the cause.
async fn loses_large_packets(route: &impl Route, call: &Call) -> bool {
    let post = async |bytes: usize| {
        let request = HttpRequest::post(call.path_and_query(), " ".repeat(bytes));
        route.send(&request, SIZE_TEST_DEADLINE, &mut ProbeDetails::default()).await
    };
    let (small, large) = tokio::join!(post(0), post(PADDING_BYTES));
    small.is_ok() && large.is_err_and(|problem| problem.is(Code::ResponseTimeout))
}

fn large_packets_lost() -> Fault {
    let detail = format!(
        "It answers a small request at once, and none of {} KiB. So large packets are lost on the way.",
        PADDING_BYTES / 1024
    );
    Fault::new(Code::ResponseTimeout, detail).with_clue(Clue::LargePacketsLost)
}

/// Follows redirects and Retry-After within the webhook's timeout.
async fn exchange(
    route: &impl Route,
    call: &Call,
    mut request: HttpRequest,
    details: &mut ProbeDetails,
) -> Result<HttpResponse, Problem> {
    let started = Instant::now();
    let mut response = route.send(&request, call.timeout, details).await?;
    for _ in 0..MAX_REPEATS {
        let left = call.timeout.saturating_sub(started.elapsed());
        let pause = if let Some(next) = redirected(&request, &response, call)? {
            request = next;
            Duration::ZERO
        } else if let Some(pause) = response.retry_after().filter(|pause| *pause < left) {
            pause
        } else {
            break;
        };
        tokio::time::sleep(pause).await;
        let mut again = ProbeDetails::default();
        let next = route.send(&request, left - pause, &mut again).await;
        details.timings.answer =
            Some(details.timings.answer.unwrap_or_default() + pause + again.timings.total());
        response = next?;
    }
    Ok(response)
}

fn redirected(
    request: &HttpRequest,
    response: &HttpResponse,
    call: &Call,
) -> Result<Option<HttpRequest>, Problem> {
    let location = response.header(header::LOCATION);
    if location.is_empty() || !matches!(response.status.as_u16(), 301..=303 | 307 | 308) {
        return Ok(None);
    }
    let Some(path_and_query) = same_origin(location, &request.path_and_query, &call.authority)
    else {
        return Err(Problem::unknown(
            UnknownReason::Unsupported,
            format!(
                "It redirects to {}. The API server follows that, and admitwatch does not leave the webhook's origin.",
                text::excerpt(&text::without_tokens(location), 200)
            ),
        ));
    };
    Ok(Some(match response.status.as_u16() {
        307 | 308 => HttpRequest { path_and_query, ..request.clone() },
        _ => HttpRequest::get(path_and_query),
    }))
}

fn same_origin(location: &str, from: &str, authority: &str) -> Option<String> {
    let absolute = if location.starts_with("//") {
        format!("https:{location}")
    } else if location.starts_with('/') {
        format!("https://{authority}{location}")
    } else if location.split(['/', '?']).next().is_some_and(|first| first.contains(':')) {
        location.to_owned()
    } else {
        let (folder, _) = from.split('?').next()?.rsplit_once('/')?;
        format!("https://{authority}{folder}/{location}")
    };
    let url: Uri = absolute.parse().ok()?;
    let origin = |authority: &str| authority.trim_end_matches(":443").to_ascii_lowercase();
    let same =
        url.scheme_str() == Some("https") && origin(url.authority()?.as_str()) == origin(authority);
    // Through pods/proxy, a path with `..` could lead to the API server's own routes.
    let leaves_proxy = url.path().to_ascii_lowercase().replace("%2e", ".").contains("..");
    (same && !leaves_proxy)
        .then(|| url.path_and_query().map_or("/", |rest| rest.as_str()).to_owned())
}

fn http_fault(call: &Call, response: &HttpResponse) -> Fault {
    let code = match response.status.as_u16() {
        404 => Code::PathNotFound,
        // Knative answers an unknown path with 400 and these words.
        400 if response.mentions("no controller registered") => Code::PathNotFound,
        _ => Code::HttpError,
    };
    let detail = format!("POST {} is answered with {}.", call.path, response.described());
    let detail = text::without_tokens(&detail);
    let behind_sidecar =
        response.kubernetes_status().and_then(|status| sidecar::classify(&status.message));
    Fault { behind_sidecar, ..Fault::new(code, detail) }
}

fn read_answer(review: &Review, uid: &str, response: &HttpResponse) -> Result<Answer, AskError> {
    let invalid = |reason| {
        Fault::new(Code::ResponseInvalid, format!("The answer is not a usable review: {reason}."))
    };
    let problem =
        match answer::read(review, uid, response.header(header::CONTENT_TYPE), &response.body) {
            Ok(answer) => {
                let (patch_bytes, warnings) = (answer.patch.len(), answer.warnings.len());
                tracing::debug!(uid, patch_bytes, warnings, "the answer is a valid review");
                return Ok(answer);
            }
            Err(BadAnswer::ObjectRejected(reason)) => {
                return Err(AskError::ObjectRejected(invalid(reason)));
            }
            Err(BadAnswer::NotConverted(message)) => {
                let detail = format!("It could not convert the object: \"{message}\".");
                return Err(AskError::ObjectRejected(Fault::new(Code::ConversionFailed, detail)));
            }
            Err(BadAnswer::Invalid(reason)) => invalid(reason).into(),
            Err(BadAnswer::FailsTheWrite(reason)) => {
                Fault { blocks_despite_ignore: true, ..invalid(reason) }.into()
            }
            Err(BadAnswer::AdmittedBySidecar(warning)) => Problem::fault(
                Code::AdmittedUnchecked,
                format!("The sidecar admits with this warning: \"{warning}\"."),
            ),
            Err(BadAnswer::Protobuf) => Problem::unknown(
                UnknownReason::Unsupported,
                "The answer is in protobuf, which admitwatch cannot judge.",
            ),
        };
    Err(AskError::Failed(problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_stay_within_the_origin() {
        let cases = [
            ("/v2?x=1", Some("/v2?x=1")),
            ("next", Some("/hooks/next")),
            ("https://HOOK.ns.svc/v2", Some("/v2")),
            ("https://hook.ns.svc:8443/v2", None),
            ("http://hook.ns.svc/v2", None),
            ("//elsewhere/v2", None),
            ("/%2E%2e/%2e%2e/secrets", None),
        ];
        for (location, followed) in cases {
            assert_eq!(
                same_origin(location, "/hooks/admit?timeout=1s", "hook.ns.svc:443").as_deref(),
                followed,
                "{location}"
            );
        }
    }
}
