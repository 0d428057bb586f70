//! The forecast for a Helm command.

use anyhow::ensure;

use super::{
    arguments::HelmCommand,
    program::HelmProgram,
    refusal,
    render::{self, Capabilities, Rendered},
};
use crate::{
    check::Checker,
    gate::Strictness,
    model::{ListError, Severity, Snapshot},
    preflight::{
        forecast::Forecast, helm::ReleaseId, history::ReleaseHistory, passwords::Passwords,
        predict::predict,
    },
    progress::Progress,
    source::cluster::FIRST_CONTACT_DEADLINE,
};

const RENDERED_WITHOUT_CLUSTER: &str = "The chart's objects need its own CRDs, so it was rendered by helm template. \
    There, lookup finds nothing, and the size of the release is not known.";

const CRDS_OF_SUBCHARTS_UNKNOWN: &str = "The crds/ folders of subcharts were not tried. Only helm template shows them, and it cannot \
    render this chart, or its values come through a pipe.";

pub async fn predict_command(
    checker: &Checker,
    command: &HelmCommand,
    strictness: Strictness,
) -> anyhow::Result<Forecast> {
    let (helm, client) = (HelmProgram::new(command)?, &checker.client);
    let (cluster, namespace) = (read_cluster(checker).await?, command.namespace(client));
    let rendering = Progress::with_message("Helm renders the chart…".into());
    let capabilities = async || {
        let version = client.wait_for_version(FIRST_CONTACT_DEADLINE).await?;
        anyhow::Ok(Capabilities { resources: &cluster.resources, version })
    };
    let (release, note) = match helm.dry_run().await? {
        Ok(output) => {
            let Rendered { mut release, may_lack_crds } =
                render::of_dry_run(&helm, output, namespace)?;
            let lacks_crds = may_lack_crds
                && render::add_crds_of_subcharts(&helm, &capabilities().await?, &mut release)
                    .await
                    .is_err();
            (release, lacks_crds.then_some(CRDS_OF_SUBCHARTS_UNKNOWN))
        }
        Err(error) if refusal::is_for_unknown_kind_on_install(&error) => (
            render::of_template(&helm, &capabilities().await?, namespace).await?,
            Some(RENDERED_WITHOUT_CLUSTER),
        ),
        Err(error) => return of_refusal(checker, &helm, &error, namespace, strictness).await,
    };
    drop(rendering);
    let mut forecast = predict(checker, cluster, release, strictness).await?;
    forecast.notes.extend(note.map(Into::into));
    Ok(forecast)
}

/// An account that may only deploy cannot list webhooks. The API server still calls them for its dry runs, so the
/// prediction goes on without the list.
async fn read_cluster(checker: &Checker) -> anyhow::Result<Snapshot> {
    let error = match checker.snapshot().await {
        Err(error) if error.is_forbidden() => error,
        read => return Ok(read?),
    };
    ensure!(
        checker.policy.excluded_from_reviews().is_empty(),
        "--ignore and --handshake-only need the list of webhooks, to keep dry runs from them: {error}"
    );
    let message = "This account may not list webhook configurations. So no webhook was probed, and one that is broken shows only \
                   as the error of a dry run.";
    Ok(Snapshot {
        webhook_list_errors: vec![ListError { message: message.into(), is_forbidden: true }],
        ..checker.snapshot_of_discovery().await?
    })
}

async fn of_refusal(
    checker: &Checker,
    helm: &HelmProgram<'_>,
    error: &str,
    namespace: String,
    strictness: Strictness,
) -> anyhow::Result<Forecast> {
    let command = helm.command;
    let release = ReleaseId { name: command.release_name().unwrap_or_default().into(), namespace };
    let history =
        ReleaseHistory::read(&checker.client, release, command.stores_in_config_maps(), 0).await?;
    let mut values = command.all_values(&helm.input);
    // Under --reuse-values, the error can quote those of the last revision.
    history.current_release().into_iter().for_each(|current| values.add_all(&current.config));
    // No finding quotes this error, and a value such as "release" would make it unrecognisable.
    let redacted = if refusal::is_for_missing_release(error) {
        error.into()
    } else {
        command.passwords_in_flags().redact(error)
    };
    let Some(mut findings) = refusal::findings(&redacted, history.findings(None)) else {
        return Err(refusal::cannot_render(error, &values));
    };
    let mut passwords = Passwords::default();
    passwords.add_chart_values(values);
    passwords.allow(command.release_name().unwrap_or_default());
    findings.iter_mut().for_each(|finding| passwords.redact_finding(finding));
    findings.iter_mut().for_each(|finding| finding.set_context(&checker.client.context));
    let findings = findings.into_iter().map(|finding| finding.with_severity(Severity::Error));
    let note = "Helm stops at its first error, so no object was tried.";
    Ok(Forecast::new(Vec::new(), findings.collect(), vec![note.into()], strictness))
}
