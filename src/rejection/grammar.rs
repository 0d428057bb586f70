//! Finds where each error starts and ends in a text, by the words with which it opens.
//!
//! An "opening" is the phrase with which a known error starts. A text is read from left to right,
//! and each opening takes the text that belongs to it. So an error that a denial or an invalid
//! value only quotes is never read as an error of its own.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex, RegexBuilder};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    FailedCall,
    FailedConversion,
    /// A failed call whose first words were not pasted.
    CallFragment,
    Denial,
    NoDryRun,
    BadPatch,
    Invalid,
    Undecodable,
    NotAppliable,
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
    CrdTerminating,
    ReleaseTooLarge,
    ReleaseUnreadable,
    LoggedHandshake,
    LoggedPanic,
    LoggedTunnelDial,
    LoggedTunnelAgent,
}

/// Who can have written a text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    ApiServer,
    /// The API server, kubectl, Helm, another tool or a log.
    Anyone,
}

/// Where two patterns match at the same place, the earlier one counts. Quotes are optional, because
/// a shell removes them.
const API_SERVER_OPENINGS: &[(Opening, &str)] = {
    use Opening::*;
    &[
        (
            FailedCall,
            r#"(?:Failed calling webhook, failing (?<mode>open|closed) \S+: )?[Ff]ailed calling (?:admission )?webhook (?:["'](?<name>[^"']{1,260})["']|(?<bare>[a-z0-9][-a-zA-Z0-9.]*):)"#,
        ),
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
            r"(?<validating>Validating)AdmissionPolicy '?(?<policy>[^' ]+)'?(?: with binding '?(?<binding>[^' ]+)'?)? denied request",
        ),
        (
            Denial,
            r#"policy ['"](?<policy>[^'" ]+)['"](?: with binding ['"]?(?<binding>[^'" ]+)['"]?)? denied request"#,
        ),
        (
            CrdTerminating,
            r"(?:is forbidden: )?[a-z]+ not allowed while custom resource definition is terminating",
        ),
        (NoDryRun, r#"admission webhook "?(?<name>[^"]{1,260}?)"? does not support dry run"#),
        (BadPatch, r#"admission webhook "?(?<name>[^"]{1,260}?)"? attempted to modify the object"#),
        (BadPatch, BAD_PATCH),
        (
            Invalid,
            r#"(?<kind>[A-Za-z][A-Za-z0-9]*)(?:\.[-a-z0-9.]+)? "(?<name>[^"]{0,1040})" is invalid"#,
        ),
        (
            Invalid,
            r"(?<kind>[A-Z][A-Za-z0-9]*)(?:\.[-a-z0-9.]+)? (?<name>[a-z0-9][-a-z0-9.]*) is invalid:",
        ),
        (Invalid, r#"The request is invalid|"" is invalid"#),
        (Undecodable, r#"(?<kind>[A-Za-z0-9]+) in version "?[a-z0-9]+"? cannot be handled as"#),
        (
            Undecodable,
            r"error validating data: \[?(?:ValidationError|unknown object type|found invalid field|apiVersion not set|kind not set)|strict decoding error|failed to convert new object (?:\([^)]{0,400}\) )?to proper version",
        ),
        (NotAppliable, r"failed to create typed patch object"),
        (Forbidden, r"is forbidden: "),
        (Forbidden, r#"(?<rbac>User "[^"]+" cannot [a-z]+ (?:resource|path))"#),
        (Conflict, r"Apply failed with [0-9]+ conflicts?"),
        (NoNamespace, r#"namespaces "?(?<name>[-a-z0-9 ]{1,70}?)"? not found"#),
        (
            RequestTimeout,
            r#"Timeout: request did not complete within (?:requested|allowed|the allotted)|the server was unable to return a response in the time allotted|admission plugin "?[A-Za-z]+"? failed to complete [a-z]+ in"#,
        ),
    ]
};

const CLIENT_AND_LOG_OPENINGS: &[(Opening, &str)] = {
    use Opening::*;
    &[
        (FailedCall, r"Failed calling webhook, failing (?<mode>open|closed) (?<name>\S+):"),
        (
            Unauthorized,
            r"You must be logged in to the server|the server has asked for the client to provide credentials",
        ),
        (
            NotOwned,
            r#"(?:(?<kind>[A-Z][A-Za-z0-9]*) "(?<name>[^"]{1,1040})" in namespace "[^"]{0,70}" exists and cannot be imported into the current release: )?invalid ownership metadata"#,
        ),
        (
            ReleaseUnreadable,
            r#"unable to build kubernetes objects (?:from current release manifest|for delete): \[?(?:resource mapping not found|(?:unable to recognize "*: )?no matches for kind)|current release manifest contains removed kubernetes api"#,
        ),
        (
            ReleaseTooLarge,
            r"(?:create: failed to create|update: failed to update): (?:Request entity too large|etcdserver: request is too large|rpc error: code = ResourceExhausted|the server responded with the status code 413)",
        ),
        (
            LoggedHandshake,
            r"TLS handshake error from \S+ (?:remote error: |tls: )|[Rr]eceived fatal alert: |\[SSL: ",
        ),
        (
            LoggedPanic,
            r"http2?: panic serving \S+|admission.{0,80}?Observed a panic|Observed a panic in webhook",
        ),
        (
            LoggedTunnelDial,
            r#"Sending HTTP(?:/1\.1)? 502 response to \S+ |"(?:error dialing backend|DIAL_RSP contains failure)",? .{0,60}?err(?:or)?="#,
        ),
        (
            LoggedTunnelAgent,
            r#""cannot connect once"|Failed to connect to proxy(?:\. |")|Remotedialer proxy error"#,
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

/// A mutating webhook's patch does not apply, or leaves an object that cannot be decoded. The API
/// server passes on the words of its libraries, and names no webhook.
const BAD_PATCH: &str = concat!(
    "Internal error occurred: (?:",
    "(?:jsonpatch )?(?:add|replace|remove|move|copy|test) operation does not apply",
    "|error in (?:add|replace|remove|move|copy|test) for (?:path|from)",
    r"|testing value \S+ failed|Unexpected kind: |json: cannot unmarshal |v1\.[A-Z][A-Za-z]+\.",
    "|illegal base64 data|quantities must match|unable to parse quantity)",
);

type Patterns = LazyLock<Vec<(Opening, Regex)>>;

// The tables are compiled separately to save memory in `serve`, which never needs the second one.
static API_SERVER_PATTERNS: Patterns = LazyLock::new(|| compile(API_SERVER_OPENINGS));
static CLIENT_PATTERNS: Patterns = LazyLock::new(|| compile(CLIENT_AND_LOG_OPENINGS));

/// The patterns match bytes, because a Unicode class that is repeated 260 times takes half a megabyte.
/// Every match and group still ends between two characters, since only ASCII delimits them. An object's
/// name may hold any characters, so it gets four bytes for each.
fn compile(table: &[(Opening, &str)]) -> Vec<(Opening, Regex)> {
    let compiled = |pattern| RegexBuilder::new(pattern).unicode(false).build().ok();
    table.iter().filter_map(|(opening, pattern)| Some((*opening, compiled(pattern)?))).collect()
}

/// An opening and the text that belongs to it.
pub struct Sentence<'a> {
    pub opening: Opening,
    captures: Captures<'a>,
    /// From the start of the opening to the end of this error.
    pub whole: &'a str,
    /// From the end of the opening to the end of this error.
    pub rest: &'a str,
    /// Like `rest`, but on to the next opening that names a webhook. A wrapped line can look like the
    /// start of a new error, and so end `rest` too early.
    pub extended_rest: &'a str,
    /// It follows a denial after only a comma or a semicolon, so it may be part of the denial's reason.
    pub maybe_quoted: bool,
}

impl<'a> Sentence<'a> {
    /// What the pattern's group of this name has matched.
    pub fn part(&self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.captures.name(name)?.as_bytes()).ok().filter(|part| !part.is_empty())
    }

    /// The webhook's or the object's name, without the spaces that a wrapped line left in it.
    pub fn name(&self) -> Option<String> {
        self.part("name").or(self.part("bare")).map(|name| name.replace(' ', ""))
    }
}

/// `end_of_error` is given the offset at which an opening ends. It returns the offset at which the
/// layout of the text, such as a new line, ends that error.
pub fn sentences(
    text: &str,
    author: Author,
    end_of_error: impl Fn(usize) -> usize,
) -> Vec<Sentence<'_>> {
    let of_clients = (author == Author::Anyone).then(|| CLIENT_PATTERNS.iter());
    let patterns = API_SERVER_PATTERNS.iter().chain(of_clients.into_iter().flatten());
    let mut found: Vec<_> = patterns
        .flat_map(|(opening, regex)| {
            regex.find_iter(text.as_bytes()).map(move |at| (at, *opening, regex))
        })
        .collect();
    found.sort_by_key(|(at, ..)| at.start());
    let naming_a_webhook = found.iter().filter(|(_, opening, _)| opening.names_webhook());
    let naming_a_webhook: Vec<_> = naming_a_webhook.map(|(at, ..)| at.start()).collect();

    let (mut sentences, mut taken_up_to, mut maybe_quoted) = (Vec::new(), 0, false);
    for (at, opening, regex) in found {
        if at.start() < taken_up_to {
            continue;
        }
        let Some(captures) = regex.captures_at(text.as_bytes(), at.start()) else { continue };
        let next_named = naming_a_webhook.partition_point(|start| *start < at.end());
        let next_named = naming_a_webhook.get(next_named).copied().unwrap_or(text.len());
        let mut end = end_of_error(at.end());
        if !opening.is_followed_by_free_text(text.get(at.end()..end).unwrap_or_default()) {
            end = end.min(next_named);
        }
        taken_up_to = end;
        // The group `keep` marks an opening that is itself a part of the cause.
        let from = if captures.name("keep").is_some() { at.start() } else { at.end() };
        let part = |from, to| text.get(from..to).unwrap_or_default().trim_matches([':', ' ']);
        sentences.push(Sentence {
            opening,
            captures,
            whole: part(at.start(), end),
            rest: part(from, end),
            extended_rest: part(from, end.max(next_named)),
            maybe_quoted,
        });
        let after = text.get(end..).unwrap_or_default();
        maybe_quoted = (maybe_quoted || opening == Opening::Denial)
            && (after.starts_with(';') || after.starts_with(", "));
    }
    sentences
}

impl Opening {
    fn names_webhook(self) -> bool {
        matches!(self, Self::FailedCall | Self::FailedConversion | Self::Denial | Self::NoDryRun)
    }

    /// Whether the opening is followed by text that a webhook or a user wrote. Such text can quote
    /// any other error, so an opening inside it does not start a new one.
    fn is_followed_by_free_text(self, rest: &str) -> bool {
        match self {
            Self::Denial => true,
            // kubectl prints a policy's denial as `The X "y" is invalid: : ValidatingAdmissionPolicy`.
            Self::Invalid => {
                let reason = rest.trim_start_matches([':', ' ']);
                !["ValidatingAdmissionPolicy", "policy '", "admission "]
                    .iter()
                    .any(|s| reason.starts_with(s))
            }
            Self::FailedCall => rest
                .trim_start_matches([':', ' '])
                .trim_start_matches("failed to call webhook: ")
                .starts_with("an error on the server"),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_and_a_reason_may_hold_any_characters() {
        let name = "größe-角色".repeat(30);
        let text = format!(r#"»Role.rbac.authorization.k8s.io "{name}" is invalid: ä"#);
        let found = sentences(&text, Author::ApiServer, |_| text.len());
        assert_eq!((found[0].name(), found[0].rest), (Some(name), "ä"));
    }

    #[test]
    fn every_pattern_compiles() {
        assert_eq!(API_SERVER_PATTERNS.len(), API_SERVER_OPENINGS.len());
        assert_eq!(CLIENT_PATTERNS.len(), CLIENT_AND_LOG_OPENINGS.len());
    }
}
