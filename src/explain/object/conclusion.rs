//! What to say of an object for which no cause was found in admission.

use super::{family::Family, unrecorded::lacks_pods};
use crate::{
    explain::cause::Explanation,
    model::{PodNeed, json::text_at, text},
};

const FACTS_SHOWN: usize = 3;
const MAX_MESSAGE_CHARACTERS: usize = 400;

/// `doubts` are the things that could not be ruled out.
pub fn add(family: &Family, mut doubts: Vec<String>, explanation: &mut Explanation) {
    // A workload's own status tells whether it has its pods. For anything else, the answer may lie in
    // what could not be read.
    let speaks_for_itself = family.own_kind().is_some()
        && family
            .workloads
            .first()
            .is_some_and(|own| matches!(own.need, PodNeed::None | PodNeed::Now))
        && family.unsettled.iter().all(|(kind, _)| Some(*kind) == family.own_kind());
    match speaks_for_itself {
        true => explanation.notes.extend(family.unread.iter().cloned()),
        false => doubts.extend(family.unread.iter().cloned()),
    }
    explanation.could_not_tell = !doubts.is_empty();
    let verdict = match explanation.could_not_tell {
        true => format!(
            "No admission error is recorded for {}, but admission could not be ruled out.",
            family.title()
        ),
        false => format!("Admission is not what holds up {}.", family.title()),
    };
    let mut facts = facts(family, doubts.is_empty());
    if family.resource.kind.ends_with("WebhookConfiguration") {
        facts.push("To test its webhooks, run admitwatch check.".into());
    } else if facts.is_empty() && !explanation.could_not_tell {
        facts.push("Nothing shows that it is held up at all.".into());
    }
    let sentences: Vec<_> = [verdict].into_iter().chain(facts).collect();
    explanation.conclusion = Some(sentences.join(" "));
    explanation.notes.extend(doubts);
}

fn facts(family: &Family, were_pods_tried: bool) -> Vec<String> {
    let quoted =
        |message: &str| text::excerpt(message.trim_end_matches('.'), MAX_MESSAGE_CHARACTERS);
    let mut facts = Vec::new();
    let own = family.workloads.first().filter(|_| family.own_kind().is_some());
    let is_on_hold = ["/spec/suspend", "/spec/paused"]
        .iter()
        .any(|field| family.object.pointer(field).is_some_and(|value| *value == true));
    let ended = family
        .conditions()
        .find(|c| matches!(text_at(c, "/type"), "Complete" | "Failed") && c["status"] == "True");
    facts.extend(match own.and_then(|own| own.pods) {
        _ if family.is_being_deleted() => Some("It is being deleted.".into()),
        _ if is_on_hold => Some("It is suspended or paused.".into()),
        Some(_) if ended.is_some() => {
            ended.map(|c| format!("It has ended as {}.", text_at(c, "/type")))
        }
        Some((_, 0)) => Some("It wants no pods.".into()),
        Some((has, wants)) => Some(format!(
            "It has {has} of the {} that it wants.",
            text::count(wants as usize, "pod")
        )),
        None => None,
    });
    let mut lacking =
        family.workloads.iter().filter(|state| lacks_pods(state) && !family.is_being_deleted());
    if lacking.clone().next().is_some() && were_pods_tried {
        facts.push("A dry run of a new pod is admitted.".into());
    }
    let failure = lacking.find_map(|state| family.last_failure(state));
    facts.extend(
        failure
            .map(|event| format!("Its controller says: \"{}\".", quoted(&event.failure.message))),
    );

    let unready = family.pods.iter().filter(|_| ended.is_none()).filter_map(|pod| {
        Some(format!(
            "Pod {} is not ready: {}.",
            pod.id.name,
            quoted(pod.why_not_ready.as_ref().filter(|why| *why != "Succeeded")?)
        ))
    });
    facts.extend(unready.take(FACTS_SHOWN));
    // A Namespace reports a problem with a condition that is True. Most other kinds use False.
    let troubled = if family.is_namespace() { "True" } else { "False" };
    let complaints = family
        .conditions()
        .filter(|c| c["status"] == troubled && !text_at(c, "/message").is_empty());
    let complaints = complaints.filter(|_| family.own_kind().is_none() && family.pods.is_empty());
    facts.extend(complaints.take(FACTS_SHOWN).map(|c| {
        format!(
            "Its condition {} says: \"{}\".",
            text_at(c, "/type"),
            quoted(text_at(c, "/message"))
        )
    }));
    let finalizers =
        family.object["metadata"]["finalizers"].as_array().filter(|_| family.is_being_deleted());
    facts.extend(finalizers.map(|all| {
        format!(
            "It waits for the controllers of these finalizers: {}.",
            text::list(all.iter().filter_map(|name| name.as_str()), 5)
        )
    }));
    facts
}
