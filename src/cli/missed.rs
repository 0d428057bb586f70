//! `admitwatch missed`

use std::{num::NonZeroU32, process::ExitCode};

use jiff::Timestamp;

use super::{cluster::ClusterArgs, exit_status::COULD_NOT_CHECK, output::OutputFormat};
use crate::{
    check::Selection,
    gate::{self, Filter},
    missed::{self, SearchScope},
    output,
    replay::DEFAULT_REVIEWS_PER_SECOND,
    test_write::TestWriteMode,
};

#[derive(clap::Args)]
#[command(
    after_help = "Only dry runs are sent.\nExit status: 1 if an object is listed, otherwise 2 if a webhook could not be asked, otherwise 0."
)]
pub struct Args {
    /// Ask only these webhooks or configurations
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Examine only the objects of this namespace [default: all]
    #[arg(short, long, value_parser = gate::parse_namespace)]
    namespace: Option<String>,
    /// Examine only this resource, such as pods or deployments.apps. Secrets are examined only if it names them
    #[arg(long, value_parser = gate::parse_resource)]
    resource: Option<String>,
    /// Examine only the objects created since then: 2h, 3d, or a time such as 2026-01-02T15:04:05Z
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| since(text, Timestamp::now()))]
    since: Option<Timestamp>,
    /// The most reviews to send in a second, to all webhooks together
    #[arg(long, value_name = "NUMBER", default_value_t = DEFAULT_REVIEWS_PER_SECOND)]
    rate: NonZeroU32,
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { names, namespace, resource, since, .. } = args;
    let filter = Filter { namespace, resource, ..Filter::default() };
    let scope = SearchScope {
        selection: Selection { names, ignored: args.cluster.ignored().into(), filter },
        since,
    };
    let checker = args.cluster.checker(TestWriteMode::Never).await?;
    let report = missed::find(&checker, &checker.snapshot().await?, &scope, args.rate).await?;
    args.output.print(&report, |layout| output::missed::text(&report, layout))?;
    Ok(match (report.objects.is_empty(), report.unanswered.is_empty()) {
        (false, _) => ExitCode::FAILURE,
        (true, false) => COULD_NOT_CHECK.into(),
        (true, true) => ExitCode::SUCCESS,
    })
}

/// A time in the future is refused, because no object would be examined and all would seem well.
fn since(text: &str, now: Timestamp) -> Result<Timestamp, &'static str> {
    let ago = || {
        let span = text.parse::<jiff::Span>().ok()?;
        Some(now.to_zoned_datetime(jiff::tz::TimeZone::UTC).checked_sub(span).ok()?.timestamp())
    };
    match text.parse().ok().or_else(ago) {
        Some(time) if time <= now => Ok(time),
        Some(_) => Err("that time has not come yet"),
        None => Err(
            "expected a duration such as 2h or 3d, or a time with its zone, such as 2026-01-02T15:04:05Z",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_takes_a_duration_or_a_time_with_its_zone() {
        let read = |text| {
            since(text, "2026-01-10T12:00:00Z".parse().unwrap()).map(|time| time.to_string())
        };
        assert_eq!(read("1h30m").unwrap(), "2026-01-10T10:30:00Z");
        assert_eq!(read("3d").unwrap(), "2026-01-07T12:00:00Z");
        assert_eq!(read("2026-01-10T12:00:00+01:00").unwrap(), "2026-01-10T11:00:00Z");
        for refused in ["2026-01-10T11:00:00", "2026-01-11T00:00:00Z", "-2h", "soon"] {
            assert!(read(refused).is_err(), "{refused}");
        }
    }
}
