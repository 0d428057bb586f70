//! Sends one review over any route, and reads what comes back as the API server would.

use std::time::Duration;

use http::{StatusCode, Uri, header};
use tokio::time::Instant;

use super::{
    Fault, Observed, Verdict,
    message::{Ask, Reply},
};
use crate::{
    admission::{
        reply::{self, BadReply},
        review::Review,
    },
    model::{Code, text},
    resolve::Call,
};

/// The API server's limit, for redirects and for retries alike.
const REPEATS: usize = 10;

/// A way to make one request to a backend, on a connection of its own.
pub trait Route {
    /// `patience` is how long the backend may take to answer.
    fn send(
        &self,
        ask: &Ask,
        patience: Duration,
        observed: &mut Observed,
    ) -> impl Future<Output = Result<Reply, Fault>> + Send;
}

pub async fn review(
    route: &impl Route,
    call: &Call,
    review: &Review,
    observed: &mut Observed,
) -> Verdict {
    let uid = uuid::Uuid::new_v4().to_string();
    let ask = Ask::post(call.path_and_query(), review.body(&uid));
    let sent = exchange(route, call, ask, observed).await;
    observed.review_sent = observed.phases.answer.is_some();
    let (fault, handler_ran) = match sent {
        Ok(reply) if (200..=206).contains(&reply.status.as_u16()) => {
            return judge(review, &uid, &reply);
        }
        Ok(reply) => match (http_fault(call, &reply), reply.status.as_u16()) {
            (fault, 400 | 422 | 500) if fault.code == Code::HttpError => {
                (fault, reply.mentions(&uid))
            }
            (fault, _) => return fault.into(),
        },
        Err(fault) if fault.code == Code::ConnectionClosed => (fault, false),
        Err(fault) => return fault.into(),
    };
    if handler_ran || is_serving(route, call).await {
        Verdict::Disliked(fault)
    } else {
        Verdict::Fails(fault)
    }
}

/// The control request: real servers answer an empty POST before any of their admission logic.
async fn is_serving(route: &impl Route, call: &Call) -> bool {
    let control =
        exchange(route, call, Ask::post(call.path_and_query(), ""), &mut Observed::default()).await;
    control
        .is_ok_and(|reply| reply.status != StatusCode::NOT_FOUND && !reply.status.is_server_error())
}

/// Follows redirects and Retry-After within the webhook's timeout.
async fn exchange(
    route: &impl Route,
    call: &Call,
    mut ask: Ask,
    observed: &mut Observed,
) -> Result<Reply, Fault> {
    let started = Instant::now();
    let mut reply = route.send(&ask, call.timeout, observed).await?;
    for _ in 0..REPEATS {
        let left = call.timeout.saturating_sub(started.elapsed());
        let pause = if let Some(next) = redirected(&ask, &reply, call)? {
            ask = next;
            Duration::ZERO
        } else if let Some(pause) = reply.retry_after().filter(|pause| *pause < left) {
            pause
        } else {
            break;
        };
        tokio::time::sleep(pause).await;
        let mut again = Observed::default();
        let next = route.send(&ask, left - pause, &mut again).await;
        observed.phases.answer =
            Some(observed.phases.answer.unwrap_or_default() + pause + again.phases.total());
        reply = next?;
    }
    Ok(reply)
}

fn redirected(ask: &Ask, reply: &Reply, call: &Call) -> Result<Option<Ask>, Fault> {
    let location = reply.header(header::LOCATION);
    if location.is_empty() || !matches!(reply.status.as_u16(), 301..=303 | 307 | 308) {
        return Ok(None);
    }
    let Some(path_and_query) = same_origin(location, &ask.path_and_query, &call.authority) else {
        return Err(Fault::inconclusive(format!(
            "It redirects to {}. The API server follows that, and admitwatch does not leave the webhook's origin.",
            text::excerpt(location, 200)
        )));
    };
    Ok(Some(match reply.status.as_u16() {
        307 | 308 => Ask { path_and_query, ..ask.clone() },
        _ => Ask::get(path_and_query),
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
    // Through pods/proxy, a dotted path could climb out to the API server's own routes.
    let climbs = url.path().to_ascii_lowercase().replace("%2e", ".").contains("..");
    (same && !climbs).then(|| url.path_and_query().map_or("/", |rest| rest.as_str()).to_owned())
}

fn http_fault(call: &Call, reply: &Reply) -> Fault {
    let code = match reply.status.as_u16() {
        404 => Code::PathNotFound,
        // Knative's way of saying 404.
        400 if reply.mentions("no controller registered") => Code::PathNotFound,
        401 | 403 => Code::ClientCertRequired,
        _ => Code::HttpError,
    };
    Fault::new(code, format!("POST {} is answered with {}.", call.path, reply.described()))
}

fn judge(review: &Review, uid: &str, reply: &Reply) -> Verdict {
    let invalid = |reason| {
        Fault::new(Code::ResponseInvalid, format!("The answer is not a usable review: {reason}."))
    };
    match reply::judge(review, uid, reply.header(header::CONTENT_TYPE), &reply.body) {
        Ok(answer) => Verdict::Works(Some(answer)),
        Err(BadReply::Invalid(reason)) => Verdict::Fails(invalid(reason)),
        Err(BadReply::Fatal(reason)) => Verdict::Fails(Fault { fatal: true, ..invalid(reason) }),
        Err(BadReply::Disliked(reason)) => Verdict::Disliked(invalid(reason)),
        Err(BadReply::Unreadable(detail)) => Verdict::Unknown(Fault::inconclusive(detail)),
        Err(BadReply::Unchecked(warning)) => Verdict::Fails(Fault::new(
            Code::AdmittedUnchecked,
            format!("The sidecar admits with this warning: \"{warning}\"."),
        )),
    }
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
