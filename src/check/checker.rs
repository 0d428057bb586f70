//! Runs the stages once, for a cluster, for manifests or for the demo.

use std::{collections::HashSet, time::Duration};

use tokio::time::Instant;

use super::{
    api_server_calls::GatherOptions, other_blockers::BlockerEvidence, pass::Pass,
    restarts::RestartGuard,
};
use crate::{
    client::{Client, ClientError},
    gate::Filter,
    model::{ObjectRef, Report, Snapshot, Via, Webhook, text},
    probe::{ProbeSettings, Prober},
    progress::Progress,
    resolve::{ProbePolicy, Resolver},
    source::cluster,
    test_write::TestWriteMode,
};

const ROUND_TRIP_DEADLINE: Duration = Duration::from_secs(3);

/// A cluster, and how to probe its webhooks.
#[derive(Clone)]
pub struct Checker {
    pub client: Client,
    pub settings: ProbeSettings,
    pub policy: ProbePolicy,
    pub test_write: TestWriteMode,
}

impl Checker {
    pub async fn snapshot(&self) -> Result<Snapshot, ClientError> {
        let _spinner = Progress::with_message("Reading the cluster…".into());
        cluster::read(&self.client).await.map_err(|error| self.with_server(error))
    }

    /// A snapshot without webhooks or policies, for an account that may not list them.
    pub(crate) async fn snapshot_of_discovery(&self) -> Result<Snapshot, ClientError> {
        Ok(Snapshot {
            context: self.client.context.clone(),
            resources: self.client.discover_all().await?.into(),
            ..Snapshot::default()
        })
    }

    /// Fails as `snapshot` would if the API server does not answer, and costs next to nothing.
    pub(super) async fn first_contact(&self) -> Result<(), ClientError> {
        let version = self.client.wait_for_version(cluster::FIRST_CONTACT_DEADLINE).await;
        version.map(drop).map_err(|error| self.with_server(error))
    }

    /// Adds the API server's address to the error, because the current context is often not the one
    /// that was meant.
    fn with_server(&self, error: ClientError) -> ClientError {
        let unreachable =
            |cause| ClientError::Unreachable(format!("{}: {cause}", self.client.server));
        match error {
            ClientError::Unreachable(cause) => unreachable(cause),
            ClientError::NoAnswer(waited) => {
                unreachable(format!("nothing came within {}", text::duration(waited)))
            }
            other => other,
        }
    }

    pub async fn check(&self, snapshot: &Snapshot, wanted: impl Fn(&Webhook) -> bool) -> Report {
        self.check_with(snapshot, wanted, BlockerEvidence::default()).await
    }

    pub async fn check_with(
        &self,
        snapshot: &Snapshot,
        wanted: impl Fn(&Webhook) -> bool,
        blockers: BlockerEvidence,
    ) -> Report {
        let mut pass = self.plan(snapshot, wanted, &HashSet::new());
        pass.blockers = blockers;
        self.gather(&pass, &mut RestartGuard::default()).await;
        let mut report = pass.report(&Filter::default());
        report.notes.extend(self.notes(&pass));
        report
    }

    /// The pods in `reviews_paused` get only handshakes.
    pub(super) fn plan<'a>(
        &self,
        snapshot: &'a Snapshot,
        wanted: impl Fn(&Webhook) -> bool,
        reviews_paused: &HashSet<ObjectRef>,
    ) -> Pass<'a> {
        let plans = Resolver::new(self.policy.clone()).plans(snapshot, wanted, reviews_paused);
        Pass::new(snapshot, plans, Some(self.settings.via))
    }

    /// Fills `pass` with evidence. Repeated checks share `restart_guard`, so that a pod's restart
    /// between two of them is noticed.
    pub(super) async fn gather(&self, pass: &Pass<'_>, restart_guard: &mut RestartGuard) {
        let (prober, client) = (self.prober().await, &self.client.on_one_connection());
        let of_webhooks_and_policies = async {
            tokio::join!(pass.probe(&prober), pass.calls.read_counters(client, &pass.plans));
            pass.record_reviews_in(restart_guard);
            let (snapshot, policy, mode) = (pass.snapshot, &self.policy, self.test_write);
            let options = GatherOptions { client, snapshot, policy, mode };
            pass.calls.gather(options, pass.evidence_of_probes()).await;
            pass.blockers.test_policies(options, pass.evidence_of_probes()).await;
        };
        tokio::join!(of_webhooks_and_policies, pass.blockers.read_workloads(&self.client));
    }

    pub(super) fn notes(&self, pass: &Pass<'_>) -> impl Iterator<Item = String> + use<> {
        pass.calls.metrics_error_note().into_iter().chain(self.policy.notes(pass.snapshot))
    }

    pub async fn prober(&self) -> Prober {
        // The quicker of two tries counts, because the first may have to connect.
        let mut round_trip = ROUND_TRIP_DEADLINE;
        for _ in 0..2 {
            let asked = Instant::now();
            let _ = self.client.server_version(ROUND_TRIP_DEADLINE).await;
            round_trip = round_trip.min(asked.elapsed());
        }
        Prober::new(self.settings.clone(), Some((self.client.clone(), round_trip)))
    }
}

/// Checks manifests without a cluster, so nothing is probed.
pub fn check_manifests(
    snapshot: &Snapshot,
    wanted: impl Fn(&Webhook) -> bool,
    filter: &Filter,
) -> Report {
    let plans = Resolver::default().plans(snapshot, wanted, &HashSet::new());
    Pass::new(snapshot, plans, None).report(filter)
}

/// Checks a made-up snapshot whose backends really run, as in the demo.
pub async fn without_api_server(snapshot: &Snapshot, settings: ProbeSettings) -> Report {
    let plans = Resolver::default().plans(snapshot, |_| true, &HashSet::new());
    let pass = Pass::new(snapshot, plans, Some(Via::Direct));
    pass.probe(&Prober::new(settings, None)).await;
    pass.report(&Filter::default())
}
