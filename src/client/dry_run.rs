//! The only code that sends a write, and the guards that keep each one a dry run.
//!
//! `?dryRun=All` alone is not enough:
//!
//! | Danger | Guard |
//! | --- | --- |
//! | A DELETE with a body ignores the query, and deletes. | `dryRun` is in its body too. |
//! | Some subresources act in a dry run too: a TokenRequest gives a valid token. | An `ObjectPath` cannot name one. |
//! | An aggregated API may ignore `dryRun`. | Only built-in kinds and those of CRDs are written. |
//! | A gateway may drop the query. | A canary request must first show that the query arrives. |
//! | A write calls every webhook that matches it. | None is sent if it could call an excluded webhook, or one with side effects. |
//!
//! As a second guard, a new object gets a `resourceVersion`, with which it cannot be stored.

use std::time::Duration;

use http::Method;
use kube::core::Status;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    discovery::ServedBy,
    error::ClientError,
    path::{ObjectPath, encoded},
    requests::{Client, JSON, JsonRequest},
};
use crate::{
    matching::{self, Request},
    model::{
        ApiResource, Code, Finding, Operation, Role, Snapshot, UnknownReason, User, Webhook, json,
    },
    once_map::OnceMap,
    rejection::{Rejection, RejectionKind},
};

pub const BRIEF_WAIT: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug)]
pub enum Write<'a> {
    Create,
    Replace,
    /// An update that changes nothing. It still reaches mutating and validating webhooks.
    EmptyPatch,
    /// Only `preflight` sends it, for what Helm would delete.
    Delete,
    /// A server-side apply, which creates the object if it is not there.
    Apply {
        manager: &'a str,
        force: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Wait {
    Full,
    /// Wait long enough for the API server's own validation, but not for a webhook that hangs.
    Brief,
}

#[derive(Clone, Copy)]
pub struct DryRun<'a> {
    pub write: Write<'a>,
    pub path: &'a ObjectPath,
    pub object: &'a Value,
    pub wait: Wait,
}

#[derive(Clone, Debug)]
pub struct Attempt {
    pub result: AttemptResult,
    /// The API server passes on the warnings of webhooks.
    pub warnings: Vec<String>,
    pub took: Duration,
}

#[derive(Clone, Debug)]
pub enum AttemptResult {
    /// The write would succeed. The value is the object as it would be stored, or null if that is
    /// not known.
    Admitted(Value),
    Rejected(Box<Rejection>),
    NotSent(NotSent),
    /// No answer came within `Wait::Brief`.
    NotAwaited,
}

impl AttemptResult {
    pub fn rejection(&self) -> Option<&Rejection> {
        match self {
            Self::Rejected(rejection) => Some(rejection),
            Self::Admitted(_) | Self::NotSent(_) | Self::NotAwaited => None,
        }
    }
}

/// Why a dry run would not have been safe.
#[derive(Clone, Debug, PartialEq)]
pub enum NotSent {
    AggregatedApi,
    MaybeAggregatedApi,
    WebhookExcluded { webhook: String },
    WebhookHasSideEffects { webhook: String },
}

impl NotSent {
    /// The reason as a clause, to be printed after the word "because".
    pub fn reason(&self) -> String {
        const MAY_STORE: &str = "which may ignore dryRun and store it";
        match self {
            Self::AggregatedApi => format!("its kind belongs to an aggregated API, {MAY_STORE}"),
            Self::MaybeAggregatedApi => format!(
                "this account cannot see whether its kind belongs to a CRD or to an aggregated API, \
                 {MAY_STORE}"
            ),
            Self::WebhookExcluded { webhook } => {
                format!("it could call webhook {webhook}, which --ignore or --handshake-only names")
            }
            Self::WebhookHasSideEffects { webhook } => {
                format!("it could call webhook {webhook}, which may have side effects")
            }
        }
    }

    pub fn finding(&self) -> Finding {
        let message = format!("No dry run was sent, because {}.", self.reason());
        let reason = match self {
            Self::AggregatedApi => UnknownReason::AggregatedApi,
            Self::MaybeAggregatedApi => UnknownReason::ApiOwnerUnreadable,
            Self::WebhookExcluded { .. } => UnknownReason::WebhookExcluded,
            Self::WebhookHasSideEffects { .. } => {
                return Finding::with_advice(Code::DryRunUnsupported, message);
            }
        };
        Finding::unknown(&reason, message)
    }
}

/// An error that would fail every other dry run too, so the caller should stop.
#[derive(Debug, thiserror::Error)]
pub enum DryRunError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(
        "the dry runs were stopped, because the dryRun parameter does not reach the API server, \
         which would store the objects. A gateway or proxy in front of it probably drops the query of a \
         URL. Connect to the API server without it"
    )]
    QueryDropped,
}

pub struct DryRunner<'a> {
    client: &'a Client,
    cluster: &'a Snapshot,
    /// The webhooks and configurations that the user does not want called.
    excluded: Vec<String>,
    served_by: OnceMap<ApiResource, ServedBy>,
    /// Whether `dryRun` reaches the API server. It is tested for each method and path, because a
    /// gateway can treat them differently.
    query_arrives: OnceMap<(Method, String), bool>,
}

impl<'a> DryRunner<'a> {
    pub fn new(client: &'a Client, cluster: &'a Snapshot, excluded: Vec<String>) -> Self {
        let (served_by, query_arrives) = Default::default();
        Self { client, cluster, excluded, served_by, query_arrives }
    }

    pub async fn send(&self, dry_run: DryRun<'_>) -> Result<Attempt, DryRunError> {
        let started = Instant::now();
        let mut warnings = Vec::new();
        let result = match self.send_if_safe(dry_run, &mut warnings).await {
            Err(DryRunError::Client(ClientError::Status(status))) => rejected(status)?,
            result => result?,
        };
        let attempt = Attempt { result, warnings, took: started.elapsed() };
        log(dry_run, &attempt);
        Ok(attempt)
    }

    /// The user as whom the API server authenticates us. `None` if it does not say in time.
    ///
    /// A SelfSubjectReview stores nothing, but webhooks can match it like any write, so it goes through
    /// the same guards.
    pub async fn own_user(&self) -> Option<User> {
        let (group, kind) = ("authentication.k8s.io", "SelfSubjectReview");
        let resource = ApiResource::new(group, "v1", "selfsubjectreviews", kind, false);
        let path = &ObjectPath::new(&resource, None, "").ok()?;
        let object = &serde_json::json!({"apiVersion": resource.api_version(), "kind": kind});
        let attempt =
            self.send(DryRun { write: Write::Create, path, object, wait: Wait::Brief }).await;
        let AttemptResult::Admitted(answer) = attempt.ok()?.result else { return None };
        let user = answer.pointer("/status/userInfo")?;
        let groups = serde_json::from_value(user["groups"].clone()).unwrap_or_default();
        Some(User { name: user["username"].as_str()?.into(), groups })
    }

    async fn send_if_safe(
        &self,
        dry_run: DryRun<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<AttemptResult, DryRunError> {
        let DryRun { write, path, object, wait } = dry_run;
        // Without a name, a DELETE would be for the whole collection.
        if matches!(write, Write::Delete) && path.name.is_empty() {
            return Err(ClientError::Unusable("it has an object without a name".into()).into());
        }
        if let Some(reason) = self.danger_in(write, path).await? {
            return Ok(AttemptResult::NotSent(reason));
        }
        let key = (write.method(), path.of_collection.clone());
        if !self.query_arrives.try_get(key, self.send_canary(write, path)).await? {
            return Err(DryRunError::QueryDropped);
        }
        let mut object = object.clone();
        if let Write::Create = write {
            json::set(&mut object, &["metadata", "resourceVersion"], "1");
        }
        let body = match write {
            Write::EmptyPatch => "{}".into(),
            Write::Delete => delete_options("All"),
            Write::Create | Write::Replace | Write::Apply { .. } => object.to_string(),
        };
        drop(object);
        let answer = async {
            let answer;
            (answer, *warnings) = self.request(write, path, "All", &body).await;
            answer
        };
        Ok(match wait {
            Wait::Full => AttemptResult::Admitted(answer.await?),
            // We close the connection ourselves instead of setting `?timeout=`, because with that
            // parameter the API server can end a request without sending any Status.
            Wait::Brief => match tokio::time::timeout(BRIEF_WAIT, answer).await {
                Ok(answer) => AttemptResult::Admitted(answer?),
                Err(_) => AttemptResult::NotAwaited,
            },
        })
    }

    /// Why a dry run of this write would not be safe. `None` if it is safe.
    pub async fn danger_in(
        &self,
        write: Write<'_>,
        path: &ObjectPath,
    ) -> Result<Option<NotSent>, ClientError> {
        let resource = &path.resource;
        Ok(
            match self.served_by.try_get(resource.clone(), self.client.served_by(resource)).await? {
                ServedBy::AggregatedApi => Some(NotSent::AggregatedApi),
                ServedBy::Unknown => Some(NotSent::MaybeAggregatedApi),
                ServedBy::ApiServer => self.cluster.webhooks.iter().find_map(|webhook| {
                    self.reason_not_to_call(webhook)
                        .filter(|_| self.could_call(webhook, write, path))
                }),
            },
        )
    }

    fn reason_not_to_call(&self, webhook: &Webhook) -> Option<NotSent> {
        let name = || webhook.id.name.clone();
        if webhook.id.is_among(&self.excluded) {
            Some(NotSent::WebhookExcluded { webhook: name() })
        } else if webhook.as_admission().is_some_and(|w| !w.admission.supports_dry_run) {
            Some(NotSent::WebhookHasSideEffects { webhook: name() })
        } else {
            None
        }
    }

    /// Whether the write could call this webhook. The object's content is ignored, because an
    /// earlier mutating webhook can change it into one that matches.
    fn could_call(&self, webhook: &Webhook, write: Write<'_>, path: &ObjectPath) -> bool {
        let resource = &path.resource;
        if let Role::Conversion(crd) = &webhook.role {
            return crd.group == resource.group && crd.plural == resource.plural;
        }
        write.operations().iter().any(|&operation| {
            let request = Request {
                namespace: path.namespace.clone(),
                name: path.name.clone(),
                dry_run: true,
                ..Request::new(resource.clone(), operation)
            };
            let decide = |webhook| matching::decide(webhook, &request, self.cluster);
            webhook.as_admission().is_some_and(|webhook| decide(webhook).may_call())
        })
    }

    /// Whether the query reaches the API server, which then refuses `dryRun=Canary` before it reads
    /// the body. The body is broken, so nothing is stored if the query is lost.
    async fn send_canary(&self, write: Write<'_>, path: &ObjectPath) -> Result<bool, ClientError> {
        let answer = match write {
            // A DELETE needs no body, so its canary names an object that cannot exist.
            Write::Delete => {
                let of_object =
                    format!("{}/admitwatch-canary-{}", path.of_collection, uuid::Uuid::new_v4());
                self.request(
                    write,
                    &ObjectPath { of_object, ..path.clone() },
                    "Canary",
                    &delete_options("Canary"),
                )
                .await
            }
            _ => self.request(write, path, "Canary", "{").await,
        };
        match answer.0 {
            Err(ClientError::Status(status))
                if status.code == 404 && matches!(write, Write::Delete) =>
            {
                Ok(false)
            }
            Err(ClientError::Status(status)) if matches!(status.code, 400 | 422) => {
                Ok(status.code == 422 && status.message.contains("dryRun"))
            }
            Ok(_) => Ok(false),
            // An error such as a 403 says nothing of the query. The write would get the same one.
            Err(error) => Err(error),
        }
    }

    async fn request(
        &self,
        write: Write<'_>,
        path: &ObjectPath,
        dry_run: &str,
        body: &str,
    ) -> (Result<Value, ClientError>, Vec<String>) {
        let query = format!("dryRun={dry_run}&fieldValidation=Strict");
        let (path_and_query, media_type) = match write {
            Write::Create => (format!("{}?{query}", path.of_collection), JSON),
            Write::Replace | Write::Delete => (format!("{}?{query}", path.of_object), JSON),
            Write::EmptyPatch => {
                (format!("{}?{query}", path.of_object), "application/merge-patch+json")
            }
            Write::Apply { manager, force } => (
                format!(
                    "{}?{query}&fieldManager={}&force={force}",
                    path.of_object,
                    encoded(manager)
                ),
                "application/apply-patch+yaml",
            ),
        };
        let request = JsonRequest {
            method: write.method(),
            path_and_query: &path_and_query,
            accept: JSON,
            body: Some((media_type, body)),
        };
        self.client.send_for_warnings(&request).await
    }
}

impl Write<'_> {
    fn method(self) -> Method {
        match self {
            Self::Create => Method::POST,
            Self::Replace => Method::PUT,
            Self::Delete => Method::DELETE,
            Self::EmptyPatch | Self::Apply { .. } => Method::PATCH,
        }
    }

    /// The operations that this write can have in an AdmissionReview.
    fn operations(self) -> &'static [Operation] {
        match self {
            Self::Create => &[Operation::Create],
            Self::Delete => &[Operation::Delete],
            Self::Replace | Self::EmptyPatch => &[Operation::Update],
            Self::Apply { .. } => &[Operation::Create, Operation::Update],
        }
    }
}

fn delete_options(dry_run: &str) -> String {
    serde_json::json!({"dryRun": [dry_run], "propagationPolicy": "Background"}).to_string()
}

/// Turns an error status into the result of this dry run. A 401 stays an error, because it says nothing
/// about this object, and every other dry run would get it too.
fn rejected(status: Box<Status>) -> Result<AttemptResult, ClientError> {
    match Rejection::from_status(&status) {
        Rejection { kind: RejectionKind::Unauthenticated, .. } => Err(ClientError::Status(status)),
        rejection => Ok(AttemptResult::Rejected(Box::new(rejection))),
    }
}

/// The text of a rejection is left out, because it can quote the object.
fn log(dry_run: DryRun<'_>, attempt: &Attempt) {
    let result = || match &attempt.result {
        AttemptResult::Admitted(_) => "admitted".into(),
        AttemptResult::Rejected(rejection) => format!("rejected at {:?}", rejection.stage()),
        AttemptResult::NotSent(reason) => format!("not sent: {reason:?}"),
        AttemptResult::NotAwaited => "not awaited".into(),
    };
    let (method, path) = (dry_run.write.method(), &dry_run.path.of_object);
    tracing::debug!(%method, path, result = result(), took = ?attempt.took, "dry run");
}
