//! admitwatch's verdict on each webhook, against what a real write then does.

mod answers;
mod connections;
mod wiring;

use crate::harness::*;

/// Long enough that a busy machine reaches the step that hangs.
const SHORT_TIMEOUT: u32 = 4;

#[test]
fn wiring() {
    with_cluster(|cluster| compare(cluster, wiring::cases(cluster.minor_version())));
}

#[test]
fn network_and_tls() {
    with_cluster(|cluster| compare(cluster, connections::cases()));
}

#[test]
fn answers() {
    with_cluster(|cluster| compare(cluster, answers::cases()));
}

#[test]
fn cluster_ip_routing_and_ipv6() {
    let options = Options { cluster_ip_routing: true, dual_stack: true, ..Options::default() };
    with_cluster_of(options, |cluster| compare(cluster, wiring::cluster_ip_cases()));
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Calls {
    Work,
    Fail,
    Vary,
}

type Step = Box<dyn FnOnce(&Cluster, &Staged) + Send>;

struct Case {
    hook: Hook,
    then: Step,
    calls: Calls,
    from_pod: Verdict,
    from_laptop: Vec<Verdict>,
    clue: &'static str,
}

fn case(hook: Hook, calls: Calls, verdict: Verdict) -> Case {
    Case {
        hook,
        then: Box::new(|_, _| ()),
        calls,
        from_pod: verdict,
        from_laptop: vec![verdict],
        clue: "",
    }
}

fn works(hook: Hook) -> Case {
    case(hook, Calls::Work, Verdict::Healthy)
}

fn fails(code: &'static str, hook: Hook) -> Case {
    case(hook, Calls::Fail, Verdict::Failing(code))
}

fn partly_fails(code: &'static str, hook: Hook) -> Case {
    case(hook, Calls::Vary, Verdict::Degraded(code))
}

/// No probe can know what real calls do.
fn undecidable(code: &'static str, calls: Calls, hook: Hook) -> Case {
    case(hook, calls, Verdict::Unknown(code))
}

impl Case {
    /// A change to the cluster once the hook is installed.
    fn then(self, step: impl FnOnce(&Cluster, &Staged) + Send + 'static) -> Self {
        Self { then: Box::new(step), ..self }
    }

    /// What the first finding must tell its reader.
    fn naming(self, clue: &'static str) -> Self {
        Self { clue, ..self }
    }

    fn but_on_laptop(self, verdict: Verdict) -> Self {
        Self { from_laptop: vec![verdict], ..self }
    }

    /// Where what pods/proxy shows is a matter of timing.
    fn or_on_laptop(mut self, verdict: Verdict) -> Self {
        self.from_laptop.push(verdict);
        self
    }
}

fn compare(cluster: &Cluster, cases: Vec<Case>) {
    let staged = side_by_side(cases, |case| {
        let hook = case.hook.install(cluster);
        (case.then)(cluster, &hook);
        (hook, case.calls, [vec![case.from_pod], case.from_laptop], case.clue)
    });
    side_by_side(&staged, |(hook, calls, ..)| confirm(hook, *calls));

    cluster.mount_token("default", ADMIN_TOKEN);
    let from_pod = report_of(|| cluster.admitwatch(&["check", "--test-write=never"]).in_pod());
    become_laptop();
    let reports = [from_pod, cluster.check(&["--test-write=never"])];
    let with_test_writes = cluster.check(&[]);
    assert_eq!([&reports[0]["via"], &reports[1]["via"]], ["direct", "api-server"]);

    let mut wrong = String::new();
    for (hook, calls, verdicts, clue) in &staged {
        // A test write may settle what the probes leave unknown, but only as real calls go.
        let status = &webhook(&with_test_writes, &hook.name)["status"];
        let real_status = match calls {
            Calls::Work => "healthy",
            Calls::Fail => "failing",
            Calls::Vary => "degraded",
        };
        if status != real_status && *status != webhook(&reports[1], &hook.name)["status"] {
            wrong += &format!("{} with test writes: {status}, but calls {calls:?}\n", hook.name);
        }
        for (report, verdict) in reports.iter().zip(verdicts) {
            let entry = webhook(report, &hook.name);
            let first = entry["findings"][0].to_string();
            if !verdict.iter().any(|verdict| verdict.describes(entry)) || !first.contains(clue) {
                let (name, via, status) = (&hook.name, &report["via"], &entry["status"]);
                wrong +=
                    &format!("{name} via {via}: not {verdict:?} {clue} but {status} {first}\n");
            }
        }
    }
    assert!(wrong.is_empty(), "wrong verdicts:\n{wrong}");
}

/// Waits until real writes do what the case says, so that no expectation rests on belief.
fn confirm(hook: &Staged, expected: Calls) {
    let (mut worked, mut failed) = (false, false);
    wait_until(&format!("calls to {} {expected:?}", hook.name), || {
        let written = hook.write();
        let denied = written.message.contains("denied the request");
        // A write is also admitted before the API server has heard of the webhook.
        let called = hook.calls().iter().any(Call::is_real);
        worked |= called && (written.admitted() || denied);
        failed |= !written.admitted() && !denied;
        match expected {
            Calls::Work => worked,
            Calls::Fail => failed && !worked,
            Calls::Vary => {
                // On a kept connection the API server would never pick another replica.
                hook.replicas.iter().for_each(|replica| replica.server.disconnect());
                worked && failed
            }
        }
    });
}
