//! The sentences by which Kubernetes and its clients open an error.
//!
//! A paste is read from left to right, and an opening claims the text that belongs to it. So an
//! error that a denial or an invalid value merely quotes is never read as one of its own.

use regex::{Captures, Regex};

use super::paste::Paste;
use crate::admission::call_error::BAD_PATCH;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    FailedCall,
    FailedConversion,
    /// A call whose first words were not pasted.
    CallFragment,
    Denial,
    NoDryRun,
    BadPatch,
    Invalid,
    Undecodable,
    Forbidden,
    Unauthorized,
    Conflict,
    NotOwned,
    Pending,
    UnknownKind,
    NotFound,
    NoNamespace,
    RequestTimeout,
    Discovery,
    Unavailable,
    NoApiServer,
    /// Go's error for a request to the API server itself.
    ApiRequest,
}

/// Where two match at one place, the earlier counts. Quotes are optional, since shells eat them.
const OPENINGS: &[(Opening, &str)] = {
    use Opening::*;
    &[
        (
            FailedCall,
            r#"(?:Failed calling webhook, failing (?<mode>open|closed) \S+: )?[Ff]ailed calling (?:admission )?webhook (?:["'](?<name>[^"']{1,260})["']|(?<bare>[a-z0-9][-a-zA-Z0-9.]*):)"#,
        ),
        (FailedCall, r"Failed calling webhook, failing (?<mode>open|closed) (?<name>\S+):"),
        (
            FailedConversion,
            r"conversion webhook for (?<group>[^/,]{1,260})/\S+ Kind=(?<kind>[A-Za-z0-9]+) (?:failed:|(?<invalid>returned))",
        ),
        (
            Denial,
            r#"[Aa]dmission webhook (?:["'](?<name>[^"']{1,260})["']|(?<bare>\S+)) denied the request"#,
        ),
        (
            Denial,
            r"(?<policy>ValidatingAdmissionPolicy '?[^' ]+'?)(?: with binding \S+)? denied request",
        ),
        (NoDryRun, r#"admission webhook "?(?<name>[^"]{1,260}?)"? does not support dry run"#),
        (BadPatch, r#"admission webhook "?(?<name>[^"]{1,260}?)"? attempted to modify the object"#),
        (BadPatch, BAD_PATCH),
        (
            Invalid,
            r#"(?<kind>[A-Za-z][A-Za-z0-9]*)(?:\.[-a-z0-9.]+)? "(?<name>[^"]{0,260})" is invalid"#,
        ),
        (
            Invalid,
            r"(?<kind>[A-Z][A-Za-z0-9]*)(?:\.[-a-z0-9.]+)? (?<name>[a-z0-9][-a-z0-9.]*) is invalid:",
        ),
        (Invalid, r#"The request is invalid|"" is invalid"#),
        (Undecodable, r#"(?<kind>[A-Za-z0-9]+) in version "?[a-z0-9]+"? cannot be handled as"#),
        (
            Undecodable,
            r"error validating data: \[?(?:ValidationError|unknown object type|found invalid field|apiVersion not set|kind not set)|strict decoding error|failed to create typed patch object",
        ),
        (Forbidden, r"is forbidden: "),
        (Forbidden, r#"(?<rbac>User "[^"]+" cannot [a-z]+ (?:resource|path))"#),
        (
            Unauthorized,
            r"You must be logged in to the server|the server has asked for the client to provide credentials",
        ),
        (Conflict, r"Apply failed with [0-9]+ conflicts?"),
        (
            NotOwned,
            r#"(?:(?<kind>[A-Z][A-Za-z0-9]*) "(?<name>[^"]{1,260})" in namespace "[^"]{0,70}" exists and cannot be imported into the current release: )?invalid ownership metadata"#,
        ),
        (Pending, r"another operation \(install/upgrade/rollback\) is in progress"),
        (
            UnknownKind,
            r#"no matches for kind "?(?<kind>[A-Za-z0-9]+)"? in (?:version|group) "?(?<version>[-a-z0-9./]*)"#,
        ),
        (
            UnknownKind,
            r"The Kubernetes API could not find (?:version \S+ of )?(?<version>[-a-z0-9.]*)/(?<kind>[A-Za-z0-9]+)",
        ),
        (UnknownKind, r#"the server doesn't have a resource type "?(?<kind>[-A-Za-z0-9.]+)"#),
        (
            UnknownKind,
            r"no matches for (?<version>[-a-z0-9./]*), (?:Kind|Resource)=(?<kind>[A-Za-z0-9]*)",
        ),
        (
            UnknownKind,
            r"the server could not find the requested resource \([a-z]+ (?<kind>[-a-zA-Z0-9]+\.[-a-z0-9.]+)",
        ),
        (
            UnknownKind,
            r"isn't valid for cluster, check the APIVersion and Kind|cannot select exact GV from REST mapper",
        ),
        (NotFound, r"the server could not find the requested resource"),
        (NoNamespace, r#"namespaces "?(?<name>[-a-z0-9 ]{1,70}?)"? not found"#),
        (
            RequestTimeout,
            r#"Timeout: request did not complete within (?:requested|allowed|the allotted)|the server was unable to return a response in the time allotted|admission plugin "?[A-Za-z]+"? failed to complete [a-z]+ in"#,
        ),
        (
            Discovery,
            r"(?:couldn't get resource list for|unable to retrieve the complete list of server APIs:|stale GroupVersion discovery:|failed to discover some groups: map\[) ?(?<version>[-a-z0-9.]+/v[a-z0-9]+)?",
        ),
        (
            Discovery,
            r"the server is currently unable to handle the request \([a-z]+ [a-z]+\.(?<version>[-a-z0-9]+\.[-a-z0-9.]+)|FailedDiscoveryCheck",
        ),
        (Unavailable, r"the server is currently unable to handle the request"),
        (
            NoApiServer,
            r"Unable to connect to the server|The connection to the server \S+ was refused|[Kk]ubernetes cluster unreachable|cluster reachability check failed",
        ),
        (
            CallFragment,
            r#"(?<keep>failed to call webhook: |received invalid webhook response: |Post "?\[?https://[-a-z0-9]+\.[-a-z0-9]+\.svc:[0-9]+\S*timeout=|no endpoints available for service |no service port \S+ found for service |error dialing backend: (?:No agent|proxy error|failed to find Session)|No agent available|Address is not allowed)"#,
        ),
        (
            ApiRequest,
            r#"(?<verb>Get|Post|Put|Patch|Delete) "?https?://[^/ ]+(?:/k8s/clusters/[^/ ]+)?/(?:api[?"]|apis[/?"]|api/v1/(?:namespaces|nodes|pods|services|secrets|configmaps)|version|openapi)\S* "#,
        ),
    ]
};

/// How Helm, Argo CD and kubectl join several errors on one line.
const JOINT: &str = concat!(
    r"&& (?:cannot|failed|conflict|server-side|Internal|admission|[A-Z]\S+ \S+ is invalid)",
    r"|[^:] (?:Error from server|Error: [A-Z]{7}|server-side apply failed)",
    r#"| \* (?:Internal error|admission webhook|[A-Z]\S+ "\S+ is invalid)"#,
    r#"|[,;] ?(?:Internal error occurred|admission webhook|error when |failed to (?:create|replace) |[A-Z]\S+ "\S+ is invalid)"#,
);

/// An opening and the text that belongs to it.
pub struct Sentence<'a> {
    pub opening: Opening,
    captures: Captures<'a>,
    /// From the start of the opening to the end of this error.
    pub whole: &'a str,
    /// From the end of the opening to the end of this error.
    pub rest: &'a str,
    /// As `rest`, but on to the next opening that names a webhook, in case a fold looked like an end.
    pub run_on: &'a str,
    /// It follows a denial after no more than a comma or semicolon, so it may be part of the reason.
    pub maybe_quoted: bool,
}

impl<'a> Sentence<'a> {
    pub fn part(&self, name: &str) -> Option<&'a str> {
        self.captures.name(name).map(|part| part.as_str()).filter(|part| !part.is_empty())
    }

    /// The webhook's or the object's name, without the spaces that a fold left in it.
    pub fn name(&self) -> Option<String> {
        self.part("name").or(self.part("bare")).map(|name| name.replace(' ', ""))
    }
}

pub struct Grammar {
    openings: Vec<(Opening, Regex)>,
    joint: Regex,
}

impl Grammar {
    pub fn new() -> Result<Self, regex::Error> {
        let compile = |(opening, pattern): &(Opening, &str)| Ok((*opening, Regex::new(pattern)?));
        let openings = OPENINGS.iter().map(compile).collect::<Result<_, regex::Error>>()?;
        Ok(Self { openings, joint: Regex::new(JOINT)? })
    }

    pub fn sentences<'a>(&self, paste: &'a Paste) -> Vec<Sentence<'a>> {
        let text = paste.text.as_str();
        let mut found: Vec<_> = self
            .openings
            .iter()
            .flat_map(|(opening, regex)| regex.find_iter(text).map(move |at| (at, *opening, regex)))
            .collect();
        found.sort_by_key(|(at, ..)| at.start());
        let joints: Vec<_> = self.joint.find_iter(text).map(|at| at.start()).collect();
        let named = found.iter().filter(|(_, opening, _)| opening.names_webhook());
        let named: Vec<_> = named.map(|(at, ..)| at.start()).collect();
        let first_from = |offsets: &[usize], from: usize| {
            offsets.get(offsets.partition_point(|at| *at < from)).copied().unwrap_or(text.len())
        };

        let (mut sentences, mut claimed, mut maybe_quoted) = (Vec::new(), 0, false);
        for (at, opening, regex) in found {
            if at.start() < claimed {
                continue;
            }
            let Some(captures) = regex.captures_at(text, at.start()) else { continue };
            let next_named = first_from(&named, at.end());
            let mut end = paste.end_of_error(at.end() - 1).min(first_from(&joints, at.end()));
            let rest = text.get(at.end()..end).unwrap_or_default();
            if !opening.quotes(rest) {
                end = end.min(next_named);
            }
            claimed = end;
            let from = if captures.name("keep").is_some() { at.start() } else { at.end() };
            let part = |from, to| text.get(from..to).unwrap_or_default().trim_matches([':', ' ']);
            sentences.push(Sentence {
                opening,
                captures,
                whole: part(at.start(), end),
                rest: part(from, end),
                run_on: part(from, end.max(next_named)),
                maybe_quoted,
            });
            let after = text.get(end..).unwrap_or_default();
            maybe_quoted = (maybe_quoted || opening == Opening::Denial)
                && (after.starts_with(';') || after.starts_with(", "));
        }
        sentences
    }
}

impl Opening {
    fn names_webhook(self) -> bool {
        matches!(self, Self::FailedCall | Self::FailedConversion | Self::Denial | Self::NoDryRun)
    }

    /// Whether `rest` is free text, which may quote any other error.
    fn quotes(self, rest: &str) -> bool {
        match self {
            Self::Denial => true,
            // kubectl prints a policy's denial as `The X "y" is invalid: : ValidatingAdmissionPolicy`.
            Self::Invalid => {
                let reason = rest.trim_start_matches([':', ' ']);
                !["ValidatingAdmissionPolicy", "admission "].iter().any(|s| reason.starts_with(s))
            }
            Self::FailedCall => rest
                .trim_start_matches([':', ' '])
                .trim_start_matches("failed to call webhook: ")
                .starts_with("an error on the server"),
            _ => false,
        }
    }
}
