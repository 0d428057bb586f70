//! Sends an admission webhook as few test writes as it takes to see what its calls do.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use tokio::sync::Semaphore;

use super::{
    attribute::{Attribution, NotTried},
    choose::{self, Candidate, Chooser, NAMESPACES_TRIED},
    conversion, copy,
    record::{ProbeSummary, TestObject, TestWrites, Try, TryResult},
};
use crate::{
    client::{Attempt, Client, DryRun, DryRunError, DryRunner, FirstObjects, ObjectPath, Wait},
    matching::{self, Request},
    model::{
        Admission, AdmissionWebhook, ApiResource, ConvertedResource, Operation, Role, Snapshot,
        Webhook, WebhookId,
    },
    once_map::OnceMap,
    resolve::ProbePolicy,
};

const MAX_CONCURRENT_REQUESTS: usize = 32;
const MAX_TRIES: usize = 5;

/// A kind, in one namespace or in all.
type Collection = (ApiResource, Option<String>);

pub struct Tester<'a> {
    client: &'a Client,
    snapshot: &'a Snapshot,
    policy: &'a ProbePolicy,
    probed: &'a HashMap<WebhookId, ProbeSummary>,
    runner: DryRunner<'a>,
    permits: Semaphore,
    // Webhooks with the same rules choose the same object. They share the list and the write.
    lists: OnceMap<(Collection, String), Arc<FirstObjects>>,
    chains: OnceMap<(Collection, Operation), Arc<[AdmissionWebhook<'a>]>>,
    attempts: OnceMap<(Operation, String, Wait), Result<Arc<Attempt>, NotTried>>,
}

impl<'a> Tester<'a> {
    pub fn new(
        client: &'a Client,
        snapshot: &'a Snapshot,
        policy: &'a ProbePolicy,
        probed: &'a HashMap<WebhookId, ProbeSummary>,
    ) -> Self {
        let runner = DryRunner::new(client, snapshot, policy.excluded_from_reviews());
        let (lists, chains, attempts) = Default::default();
        let permits = Semaphore::new(MAX_CONCURRENT_REQUESTS);
        Self { client, snapshot, policy, probed, runner, permits, lists, chains, attempts }
    }

    pub async fn test_conversion(
        &self,
        crd: &ConvertedResource,
        probed: ProbeSummary,
    ) -> TestWrites {
        let _permit = self.permits.acquire().await;
        conversion::test(self.client, crd, probed).await
    }

    pub async fn test(&self, webhook: AdmissionWebhook<'a>, probed: ProbeSummary) -> TestWrites {
        let chooser = self.chooser(webhook.admission);
        let (kinds, mut record) = (chooser.kinds(), TestWrites::default());
        let namespaces = self.namespaces(&chooser);
        for resource in &kinds {
            for candidate in self.stored_candidates(&chooser, resource, &namespaces).await {
                let is_new = !record
                    .tries_that_may_have_reached_webhook()
                    .any(|tried| tried.name == candidate.request.name);
                if is_new && needs_another_stored_object(&record, probed) {
                    self.try_write(webhook, &candidate, &mut record).await;
                }
            }
            if record.tries_that_may_have_reached_webhook().next().is_some() {
                break;
            }
        }
        // Try a made-up object if no stored one reached the webhook, or if all of them timed out.
        // After a timeout, it shows whether the network route hangs or the handler is slow on some
        // objects. After denials with a 5xx code, it shows whether the handler fails on everything.
        let reached = record.tries_that_may_have_reached_webhook().count();
        let needs_comparison = |tried: &Try| {
            tried.result.is_timeout()
                || (tried.result.is_server_error() && !probed.denies_made_up_object)
        };
        if record.tries_that_may_have_reached_webhook().all(needs_comparison) {
            let supplied = self.policy.supplied_object(&webhook.id);
            for resource in &kinds {
                let in_namespaces =
                    namespaces.iter().map(String::as_str).filter(|_| resource.namespaced);
                let mut scopes = in_namespaces.chain((!resource.namespaced).then_some(""));
                if let Some(candidate) =
                    scopes.find_map(|ns| chooser.made_up(resource, ns, supplied))
                    && record.tries_that_may_have_reached_webhook().count() == reached
                    && record.tries.len() < MAX_TRIES
                {
                    self.try_write(webhook, &candidate, &mut record).await;
                }
            }
        }
        record.record_obstacle(match kinds.is_empty() {
            true => "its rules cover no CREATE or UPDATE of a stored kind",
            false => "no object was found that its rules, selectors and match conditions accept",
        });
        record
    }

    pub(super) fn chooser<'b>(&'b self, settings: &'b Admission) -> Chooser<'b> {
        Chooser { settings, snapshot: self.snapshot, preferred: &self.policy.preferred_writes }
    }

    pub(super) fn namespaces(&self, chooser: &Chooser<'_>) -> Vec<String> {
        chooser.namespaces(self.client.default_namespace())
    }

    /// Sends a write that tests an admission policy, unless it could call a webhook that is known to
    /// fail.
    pub(super) async fn send_past_webhooks(
        &self,
        candidate: &Candidate,
    ) -> Result<Arc<Attempt>, NotTried> {
        let request = &candidate.request;
        let chain = self.chain(request).await;
        let mut met =
            chain.iter().map(|other| other.webhook).chain(self.converter(&request.resource));
        let would_fail = |webhook: &&Webhook| {
            self.probed.get(&webhook.id).is_some_and(|probed| {
                probed.is_final || probed.expects_hang || probed.fails_on_made_up_object
            })
        };
        if let Some(broken) = met.find(would_fail) {
            return Err(NotTried::Impossible(format!(
                "the write would call webhook {}, which is failing",
                broken.id.name
            )));
        }
        self.send_once(candidate, Wait::Brief).await
    }

    async fn send_once(&self, candidate: &Candidate, wait: Wait) -> Result<Arc<Attempt>, NotTried> {
        let object = candidate.request.object.as_ref().unwrap_or(&Value::Null);
        let key = (candidate.request.operation, object.to_string(), wait);
        self.attempts.get(key, Box::pin(self.send(candidate, object, wait))).await
    }

    pub(super) async fn stored_candidates(
        &self,
        chooser: &Chooser<'_>,
        resource: &ApiResource,
        namespaces: &[String],
    ) -> Vec<Candidate> {
        let everywhere =
            (!resource.namespaced || namespaces.len() > NAMESPACES_TRIED).then_some(None);
        let one_by_one = namespaces.iter().take(NAMESPACES_TRIED).filter(|_| resource.namespaced);
        let mut scopes: Vec<_> =
            everywhere.into_iter().chain(one_by_one.cloned().map(Some)).collect();
        scopes.sort_by_key(|scope| scope.is_none() || *scope != chooser.preferred.namespace);
        for namespace in scopes {
            let Some(first) = self.list(chooser, resource, namespace.clone()).await else {
                continue;
            };
            let candidates = chooser.candidates_from_stored_objects(resource, &first.objects);
            if !candidates.is_empty() || (namespace.is_none() && !first.has_more) {
                return candidates;
            }
        }
        Vec::new()
    }

    /// Returns `None` if the list fails. The error is not kept, because a made-up object is tried
    /// next and reports its own error.
    async fn list(
        &self,
        chooser: &Chooser<'_>,
        resource: &ApiResource,
        namespace: Option<String>,
    ) -> Option<Arc<FirstObjects>> {
        let path = ObjectPath::new(resource, namespace.as_deref(), "").ok()?;
        // Apply the dry run's safety checks to the list too. A list can hang on an aggregated API,
        // or call a conversion webhook that a flag excludes.
        let write = choose::write_for(chooser.operations(resource).next()?);
        self.runner.danger_in(write, &path).await.ok().filter(Option::is_none)?;
        let labels = chooser.settings.object_selector.to_string();
        let list = async {
            let _permit = self.permits.acquire().await;
            self.client.first_objects(&path, &labels).await.map(Arc::new)
        };
        self.lists.try_get(((resource.clone(), namespace), labels.clone()), list).await.ok()
    }

    async fn try_write(
        &self,
        webhook: AdmissionWebhook<'a>,
        candidate: &Candidate,
        record: &mut TestWrites,
    ) {
        if record.was_interrupted {
            return;
        }
        let request = &candidate.request;
        let chain = self.chain(request).await;
        let probed = |other: &Webhook| self.probed.get(&other.id).copied().unwrap_or_default();
        let mut may_be_called =
            chain.iter().map(|other| other.webhook).chain(self.converter(&request.resource));
        // Do not send a made-up object that a webhook is known to fail on. The failure would appear
        // in the API server's metrics, and could trigger an alert.
        if candidate.object == TestObject::MadeUp
            && let Some(failing_webhook) =
                may_be_called.find(|other| probed(other).fails_on_made_up_object)
        {
            let name = &failing_webhook.id.name;
            let who = if failing_webhook.id == webhook.id {
                "it".into()
            } else {
                format!("webhook {name}")
            };
            return record.record_obstacle(format!(
                "no stored object could be used, and {who} fails on a made-up one"
            ));
        }
        let has_waited = record.tries.iter().any(|tried| tried.result.is_timeout());
        // The write goes on after another webhook has timed out and failed open, so wait for that.
        let may_hang = has_waited
            || chain.iter().any(|other| {
                probed(other).expects_hang && (other.id == webhook.id || other.fails_closed())
            });
        let wait = if may_hang { Wait::Brief } else { Wait::Full };

        let attribution = Attribution { webhook, request, chain: &chain, snapshot: self.snapshot };
        let attempt = self.send_once(candidate, wait).await;
        let outcome = attempt.and_then(|attempt| {
            Ok((attribution.result_for_webhook(&attempt)?, attribution.source_of(&attempt)))
        });
        match outcome {
            Err(NotTried::Impossible(reason)) => record.record_obstacle(reason),
            Err(NotTried::Interrupted(reason)) => {
                (record.obstacle, record.was_interrupted) = (Some(reason), true);
            }
            Ok((result, source)) => record.tries.push(Try {
                request: candidate.described(),
                object: candidate.object,
                namespace: request.namespace.clone().unwrap_or_default(),
                name: request.name.clone(),
                result,
                source,
            }),
        }
    }

    fn converter(&self, resource: &ApiResource) -> Option<&'a Webhook> {
        self.snapshot.webhooks.iter().map(|webhook| &**webhook).find(|webhook| {
            matches!(&webhook.role, Role::Conversion(crd) if crd.group == resource.group && crd.plural == resource.plural)
        })
    }

    /// Returns the webhooks that the write may call. They are matched without the object, because a
    /// mutating webhook can change it so that other webhooks match.
    async fn chain(&self, request: &Request) -> Arc<[AdmissionWebhook<'a>]> {
        let Request { resource, namespace, operation, .. } = request;
        let find = async {
            let any_object = Request {
                namespace: namespace.clone(),
                dry_run: true,
                ..Request::new(resource.clone(), *operation)
            };
            let all = self.snapshot.admission_webhooks();
            all.filter(|webhook| matching::decide(*webhook, &any_object, self.snapshot).may_call())
                .collect()
        };
        self.chains.get(((resource.clone(), namespace.clone()), *operation), find).await
    }

    async fn send(
        &self,
        candidate: &Candidate,
        object: &Value,
        wait: Wait,
    ) -> Result<Arc<Attempt>, NotTried> {
        let _permit = self.permits.acquire().await;
        let dry_run = DryRun { write: candidate.write(), path: &candidate.path, object, wait };
        let mut attempt = self.runner.send(dry_run).await;
        // Many injectors add their container to a copy that already has it.
        let rejection = attempt.as_ref().ok().and_then(|attempt| attempt.result.rejection());
        let injected_twice = rejection.map(|r| r.duplicate_names()).unwrap_or_default();
        if !injected_twice.is_empty() && candidate.request.operation == Operation::Create {
            let object = &copy::without_injected(object, &injected_twice);
            attempt = self.runner.send(DryRun { object, ..dry_run }).await;
        }
        attempt.map(Arc::new).map_err(not_tried)
    }
}

fn not_tried(error: DryRunError) -> NotTried {
    match error {
        DryRunError::Client(error) if error.is_transient() => {
            NotTried::Interrupted(error.to_string())
        }
        DryRunError::Client(error) => NotTried::Impossible(error.to_string()),
        DryRunError::QueryDropped => NotTried::Impossible(
            "the dryRun parameter does not reach the API server, which would store the object. \
             A gateway in front of it probably drops the query of a URL"
                .into(),
        ),
    }
}

/// A second object shows whether the handler fails on every object or only on the first.
fn needs_another_stored_object(record: &TestWrites, probed: ProbeSummary) -> bool {
    match record.tries_that_may_have_reached_webhook().collect::<Vec<_>>().as_slice() {
        [] => record.tries.len() < MAX_TRIES - 1,
        [only] => match &only.result {
            TryResult::Denied { has_server_error_code, .. } => {
                *has_server_error_code || probed.denies_made_up_object
            }
            other => other.may_depend_on_object(),
        },
        _ => false,
    }
}
