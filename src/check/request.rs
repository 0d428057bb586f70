//! Runs the `check` command on one cluster. It applies the filters, reports causes as they are found,
//! repeats for `--wait`, and gives a partial report after Ctrl-C.

use std::{convert::Infallible, future::pending, time::Duration};

use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    checker::{self, Checker},
    ignored_codes::IgnoredCodes,
    nodes,
    other_blockers::BlockerEvidence,
    outcome::CheckOutcome,
    pass::Pass,
    restarts::RestartGuard,
    selection::Selection,
};
use crate::{
    client::ClientError,
    model::{Gate, RootCause, Snapshot, text},
    progress::Progress,
    resolve::{PreferredWrites, ProbePolicy},
};

const BETWEEN_PASSES: Duration = Duration::from_secs(2);
/// How often a running check looks for causes to print early. Webhooks that share a Service fail within
/// moments of each other, so this delay lets them be printed as one cause. A check that is quicker than
/// this prints only its report.
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
const MAX_NAMES_IN_NOTE: usize = 20;

pub struct CheckRequest {
    pub selection: Selection,
    pub ignored_codes: IgnoredCodes,
    /// For how long to repeat the check while the gate is closed.
    pub wait: Duration,
    pub drained_nodes: Vec<String>,
}

/// Gets all the causes that are known so far, whenever they may have changed.
type OnCauses<'a> = Option<&'a dyn Fn(&[RootCause])>;

impl CheckRequest {
    pub fn run_on_manifests(&self, snapshot: &Snapshot) -> anyhow::Result<CheckOutcome> {
        let (selected, filter) = (self.selection.apply_to(snapshot)?, &self.selection.filter);
        let mut report =
            checker::check_manifests(snapshot, |webhook| selected.includes(webhook), filter);
        self.ignored_codes.drop_from(&mut report, filter);
        Ok(CheckOutcome::finished(report))
    }

    pub async fn run(
        &self,
        checker: &Checker,
        ctrl_c: &CancellationToken,
        on_causes: OnCauses<'_>,
    ) -> anyhow::Result<CheckOutcome> {
        let deadline = Instant::now() + self.wait;
        let mut restart_guard = RestartGuard::default();
        let mut previous = None;
        loop {
            let pass = self.pass(checker, &mut restart_guard, ctrl_c, on_causes).await;
            let pass = match pass {
                Ok(cut) if cut.interrupted.is_some() => return Ok(fullest(previous, cut)),
                finished => finished,
            };
            let waiting_for = match &pass {
                _ if Instant::now() >= deadline => return pass,
                Ok(CheckOutcome { report, .. }) if report.gate == Gate::Closed => {
                    report.reason.clone()
                }
                Err(error) if !error.downcast_ref().is_some_and(ClientError::is_access_denied) => {
                    error.to_string()
                }
                _ => return pass,
            };
            previous = Some(pass);
            let _progress =
                Progress::with_message(format!("Waiting: {}", text::excerpt(&waiting_for, 150)));
            let pause = sleep_until(deadline.min(Instant::now() + BETWEEN_PASSES));
            ctrl_c.run_until_cancelled(pause).await;
        }
    }

    async fn pass(
        &self,
        checker: &Checker,
        restart_guard: &mut RestartGuard,
        ctrl_c: &CancellationToken,
        on_causes: OnCauses<'_>,
    ) -> anyhow::Result<CheckOutcome> {
        let Some(snapshot) = ctrl_c.run_until_cancelled(checker.snapshot()).await.transpose()?
        else {
            return Ok(CheckOutcome::interrupted_before_reading(checker.client.context.clone()));
        };
        let (selected, filter) = (self.selection.apply_to(&snapshot)?, &self.selection.filter);
        let preferred_writes = PreferredWrites {
            namespace: filter.namespace.clone(),
            resources: selected.writes.served_resources().cloned().collect(),
        };
        let policy = ProbePolicy { preferred_writes, ..checker.policy.clone() };
        let checker = Checker { policy, ..checker.clone() };

        let paused_pods = restart_guard.paused_pods(&snapshot);
        let nodes_exist = nodes::require(&checker.client, &snapshot, &self.drained_nodes);
        ctrl_c.run_until_cancelled(nodes_exist).await.transpose()?;
        let mut pass = checker.plan(&snapshot, |webhook| selected.includes(webhook), &paused_pods);
        pass.drained_nodes = &self.drained_nodes;
        pass.blockers = BlockerEvidence::of_policies(selected.bindings())
            .with_workloads(filter.namespace.clone());
        let has_finished = tokio::select! {
            biased;
            () = ctrl_c.cancelled() => false,
            () = checker.gather(&pass, restart_guard) => true,
            never = tell_causes(&pass, on_causes) => match never {},
        };
        let mut outcome = if has_finished {
            CheckOutcome::finished(pass.report(filter))
        } else {
            let awaited: Vec<_> = pass.awaited().iter().map(|id| id.name.clone()).collect();
            let message = what_is_undone(&awaited);
            CheckOutcome::interrupted(pass.unfinished_report(filter, &message), message, awaited)
        };
        outcome.report.notes.extend(checker.notes(&pass).chain(selected.notes()));
        outcome.assumptions = selected.assumptions();
        let blocked = std::mem::take(&mut outcome.report.blocked);
        outcome.report.blocked =
            blocked.into_iter().filter(|entry| selected.keeps(entry, &outcome.report)).collect();
        if !self.drained_nodes.is_empty() {
            let nodes = text::list(&self.drained_nodes, MAX_NAMES_IN_NOTE);
            outcome
                .report
                .notes
                .push(format!("This is as if the pods on {nodes} were gone. Nothing was drained."));
        }
        self.ignored_codes.drop_from(&mut outcome.report, filter);
        Ok(outcome)
    }
}

async fn tell_causes(pass: &Pass<'_>, on_causes: OnCauses<'_>) -> Infallible {
    let Some(on_causes) = on_causes else { return pending().await };
    let mut last_seen = None;
    loop {
        sleep(BETWEEN_LOOKS).await;
        let steps_left = pass.steps_left();
        if last_seen.replace(steps_left) != Some(steps_left) {
            on_causes(&pass.causes_so_far());
        }
    }
}

fn what_is_undone(awaited: &[String]) -> String {
    let preliminary = "The check was interrupted, so its results are preliminary.";
    match awaited {
        [] => preliminary.into(),
        _ => format!("{preliminary} Not yet checked: {}.", text::list(awaited, MAX_NAMES_IN_NOTE)),
    }
}

/// Under `--wait`, the last finished pass is more complete than the interrupted one, so it is reported
/// instead. It cannot open the gate, because the wait would have ended if its gate had been open.
fn fullest(previous: Option<anyhow::Result<CheckOutcome>>, mut cut: CheckOutcome) -> CheckOutcome {
    match previous {
        Some(Ok(CheckOutcome { report, .. })) => {
            let message = "The wait was interrupted. This is the last check that had finished.";
            return CheckOutcome::interrupted(report, message.into(), Vec::new());
        }
        Some(Err(error)) => cut.report.notes.push(format!("The check before it failed: {error}.")),
        None => {}
    }
    cut
}
