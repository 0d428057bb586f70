//! The Kubernetes objects in one file.

use std::borrow::Cow;

use serde_json::Value;

use super::{
    documents::{self, Document},
    error::InvalidObject,
    json,
    yaml::{self, CopiedBytes, Node, ParseError},
};
use crate::{
    fields::Packed,
    model::{Location, json::text_at},
};

/// One object, which has at least an apiVersion and a kind.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Value,
    pub location: Location,
    /// The line on which each entry of its `webhooks` list starts.
    pub webhook_lines: Vec<u64>,
    /// The chart's file that Helm has rendered it from, such as `shop/templates/web.yaml`.
    pub helm_source: Option<String>,
}

/// A manifest in about a tenth of the memory that its text takes.
#[derive(Clone, Debug)]
pub struct PackedManifest {
    pub api_version: String,
    pub kind: String,
    pub object: Packed,
    /// All but the object.
    rest: Manifest,
}

impl PackedManifest {
    pub fn unpack(&self) -> Manifest {
        Manifest { object: self.object.unpack(), ..self.rest.clone() }
    }
}

impl Manifest {
    pub fn pack(self) -> PackedManifest {
        let (api_version, kind) = (self.api_version().into(), self.kind().into());
        PackedManifest {
            api_version,
            kind,
            object: Packed::new(&self.object),
            rest: Self { object: Value::Null, ..self },
        }
    }

    /// Helm installs the files of a chart's crds/ folder first, and never upgrades them.
    pub fn is_in_crds_folder(&self) -> bool {
        self.helm_source
            .as_ref()
            .is_some_and(|path| path.contains("/crds/") && !path.contains("/templates/"))
    }

    pub fn api_version(&self) -> &str {
        text_at(&self.object, "/apiVersion")
    }

    pub fn kind(&self) -> &str {
        text_at(&self.object, "/kind")
    }

    pub fn name(&self) -> &str {
        text_at(&self.object, "/metadata/name")
    }

    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        Some(text_at(&self.object, "/metadata/namespace"))
            .filter(|name| !name.is_empty())
            .unwrap_or(default)
    }
}

pub struct File<'a> {
    pub name: &'a str,
    /// Whether to skip it if it clearly holds no manifests, as a Helm values file does.
    pub may_hold_no_manifests: bool,
    pub each: &'a mut dyn FnMut(Manifest) -> Result<(), InvalidObject>,
}

/// What the documents of one file have been so far.
#[derive(Default)]
struct Seen {
    has_manifest: bool,
    first_other_line: Option<u64>,
}

const NOT_AN_OBJECT: &str = "not a Kubernetes object: it has no apiVersion and no kind";

impl File<'_> {
    pub fn parse(&mut self, bytes: &[u8], copied: &mut CopiedBytes) -> Result<(), ParseError> {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        if let Some((before, _)) = text.split_once('\0') {
            let reason = "not UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8".into();
            return Err(ParseError { line: 1 + before.matches('\n').count() as u64, reason });
        }
        let mut seen = Seen::default();
        for Document { text, first_line, helm_source } in documents::split(&text) {
            let mut emit = |node| self.document(node, helm_source, &mut seen);
            if !json::parse(text, first_line, &mut emit)? {
                // kubectl ends the last line too, which adds a line feed to a `|` block there.
                let text: Cow<str> =
                    if text.ends_with('\n') { text.into() } else { format!("{text}\n").into() };
                yaml::parse(&text, first_line, copied, &mut emit)?;
            }
        }
        match seen.first_other_line.filter(|_| seen.has_manifest) {
            Some(line) => Err(ParseError {
                line,
                reason: format!("{NOT_AN_OBJECT}. Does a stray --- cut an object in two?"),
            }),
            None => Ok(()),
        }
    }

    fn document(
        &mut self,
        mut node: Node,
        helm_source: Option<&str>,
        seen: &mut Seen,
    ) -> Result<(), ParseError> {
        let line = node.line;
        if let Some(map) = node.value.as_object_mut().filter(|map| !map.contains_key("kind")) {
            // Helm prints these two lines to standard output when it fetches an OCI chart.
            map.retain(|key, _| key != "Pulled" && key != "Digest");
        }
        if node.value.is_null() || node.value.as_object().is_some_and(|map| map.is_empty()) {
            return Ok(());
        }
        if let Some(mut items) = list_items(&mut node.value) {
            return items.try_for_each(|value| {
                self.document(Node { value, line, webhook_lines: Vec::new() }, helm_source, seen)
            });
        }
        let manifest = Manifest {
            object: node.value,
            location: Location { file: self.name.into(), line },
            webhook_lines: node.webhook_lines,
            helm_source: helm_source.map(Into::into),
        };
        let metadata = manifest.object.get("metadata");
        let is_empty_list = manifest.kind().ends_with("List")
            && manifest.object.get("items").is_some_and(Value::is_null);
        let reason = match (manifest.api_version(), manifest.kind()) {
            ("", "") if self.may_hold_no_manifests && !resembles_an_object(&manifest.object) => {
                seen.first_other_line.get_or_insert(line);
                return Ok(());
            }
            ("", "") => NOT_AN_OBJECT,
            ("", _) => "the object has no apiVersion",
            (_, "") => "the object has no kind",
            (version, _) if version.starts_with("kustomize.config.k8s.io/") => {
                "this is a kustomization; build it first: kubectl kustomize FOLDER | admitwatch COMMAND -f -"
            }
            _ if is_empty_list && helm_source.is_some() => return Ok(()),
            _ if is_empty_list => {
                "the List's items are null, which kubectl refuses; write items: []"
            }
            _ if metadata.is_some_and(|m| !m.is_object()) => {
                "the object's metadata is not a mapping"
            }
            _ if metadata
                .is_some_and(|m| !m["namespace"].is_null() && !m["namespace"].is_string()) =>
            {
                "the object's namespace is not text, which kubectl refuses; put it in quotes"
            }
            _ => {
                seen.has_manifest = true;
                return (self.each)(manifest)
                    .map_err(|invalid| ParseError { line, reason: invalid.to_string() });
            }
        };
        Err(ParseError { line, reason: reason.into() })
    }
}

/// Whether a document without a kind is more likely a broken manifest, or the error of the command that
/// was to write one, than some other file.
fn resembles_an_object(document: &Value) -> bool {
    let is_telling = |key: &String| {
        ["apiversion", "kind", "metadata", "spec", "error"].contains(&key.to_lowercase().as_str())
    };
    document.as_object().is_none_or(|map| map.keys().any(is_telling))
}

/// The items of an array or of a List. An item without a kind gets it from the List's kind, so the
/// items of a PodList become Pods.
fn list_items(list: &mut Value) -> Option<std::vec::IntoIter<Value>> {
    if let Value::Array(items) = list {
        return Some(std::mem::take(items).into_iter());
    }
    let api_version = list.get("apiVersion").cloned().unwrap_or_default();
    let kind = list.get("kind").and_then(Value::as_str).and_then(|kind| kind.strip_suffix("List"));
    let kind = kind.map(str::to_owned);
    let mut items = std::mem::take(list.get_mut("items")?.as_array_mut()?);
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.entry("kind").or_insert_with(|| kind.clone().into());
        item.entry("apiVersion").or_insert_with(|| api_version.clone());
    }
    Some(items.into_iter())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Manifest>, ParseError> {
        let mut manifests = Vec::new();
        let mut each = |manifest| {
            manifests.push(manifest);
            Ok(())
        };
        let mut file = File { name: "in", may_hold_no_manifests: false, each: &mut each };
        file.parse(bytes.as_ref(), &mut CopiedBytes::default())?;
        Ok(manifests)
    }

    fn outline(bytes: impl AsRef<[u8]>) -> Vec<String> {
        let describe = |m: &Manifest| format!("{} {} {}", m.kind(), m.name(), m.location.line);
        read(bytes).unwrap().iter().map(describe).collect()
    }

    fn data(yaml: &str) -> Value {
        read(format!("apiVersion: v1\nkind: A\n{yaml}")).unwrap()[0].object["data"].clone()
    }

    const TWO: &str = "# ä\napiVersion: v1\nkind: A\nmetadata: {name: a}\n---\n# empty\n--- # b\n\
                       apiVersion: v1\nkind: B\nmetadata:\n  name: b\n...\n";

    #[test]
    fn a_file_reads_alike_however_it_was_saved() {
        let crlf = TWO.replace('\n', "\r\n");
        let marked = format!("\u{feff}{crlf}");
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [TWO.as_bytes(), crlf.as_bytes(), marked.as_bytes(), &utf16] {
            assert_eq!(outline(bytes), ["A a 2", "B b 8"]);
        }
    }

    #[test]
    fn helms_lines_for_an_oci_chart_are_skipped() {
        let pulled = "Pulled: example.com/a:1.0\nDigest: sha256:0a1b\n---\n";
        assert_eq!(outline(format!("{pulled}{TWO}")), ["A a 5", "B b 11"]);
    }

    #[test]
    fn lists_and_json_streams_give_their_objects() {
        let pod = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "\ud83d\ude00\/"}}"#;
        let list = format!("{{\"items\": [\n\t{pod},\n\t{pod}], \"kind\": \"List\"}}");
        assert_eq!(outline(list), ["Pod 😀/ 2", "Pod 😀/ 3"]);
        assert_eq!(outline(format!("{pod}\n\n{pod}{pod}")).len(), 3);
        assert_eq!(outline(format!("{pod}\n---\n{pod}")), ["Pod 😀/ 1", "Pod 😀/ 3"]);
        assert_eq!(outline(format!("[{pod}]")).len(), 1);
        let typed = "apiVersion: v1\nitems:\n- metadata: {name: a}\nkind: PodList";
        assert_eq!(outline(typed), ["Pod a 1"]);
    }

    #[test]
    fn aliases_merges_and_repeated_keys_read_as_in_kubectl() {
        let merged = data("x: &x {a: 1, b: 1}\nz: &z {a: 2, c: 2}\ndata: {<<: [*x, *z], b: 3}");
        assert_eq!(merged, json!({"a": 1, "b": 3, "c": 2}));
        let scalars = data("data: {a: 1, a: '0644', 80: 0644, on: !!str yes}");
        assert_eq!(scalars, json!({"a": "0644", "80": 420, "true": "yes"}));
    }

    #[test]
    fn what_kubectl_accepts_beyond_the_standard_is_read() {
        assert_eq!(data("data: |\n  b"), json!("b\n"));
        assert_eq!(data("data: [apply, -f, -]"), json!(["apply", "-f", "-"]));
        assert_eq!(data("data: !!binary aGVsbG8="), json!("hello"));
        assert_eq!(data("data: \"b\"# why\n---# next"), json!("b"));
        assert_eq!(outline(b"# Andr\xe9\napiVersion: v1\nkind: A"), ["A  2"]);
    }

    #[test]
    fn broken_input_names_its_line() {
        let bomb: String =
            (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        let tower: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        for (input, line, reason) in [
            ("a: 1\n b: 2\n".into(), 2, "not valid YAML"),
            ("a: 1\nname: {{ .Values.name }}".into(), 2, "helm template"),
            ("a: 1\nb: [!!str, c]".into(), 2, "not valid YAML"),
            ("a: 1\n{{- if .Values.b }}\nb: 1\n{{- end }}\n".into(), 2, "helm template"),
            ("a: 1\nb: \"open\nc: 1\nd: 1\n".into(), 2, "not valid YAML"),
            ("a: 1\nb\n\n\nc: 1\n".into(), 2, "expected ':'"),
            ("a: 1\nb: 2\nc: \u{1b}[0m\n".into(), 3, "control characters"),
            ("a:\n\tb: 1\n".into(), 2, "spaces"),
            ("apiVersion: v1\nkind: A\nmetadata: {namespace: 2024}".into(), 1, "put it in quotes"),
            ("apiVersion: v1\nkind: List\nitems:".into(), 1, "items: []"),
            ("---\n\nkind: Pod".into(), 3, "no apiVersion"),
            ("Error: chart not found".into(), 1, "not a Kubernetes object"),
            ("kind: A\nmetadata: {}\nkind: B\nmetadata: {}".into(), 3, "without a ---"),
            ("{}\n{\n\"a\" 1}".into(), 3, "not valid JSON"),
            ("a: &a [*a]".into(), 1, "that contains it"),
            ("a: 1\nb\0".into(), 2, "not UTF-8"),
            (format!("a: {}{}", "[".repeat(200), "]".repeat(200)), 1, "levels deep"),
            (format!("a0: &a0 x\n{tower}"), 121, "levels deep"),
            (format!("a0: &a0 {}\n{bomb}", "x".repeat(1 << 20)), 6, "aliases expand"),
        ] {
            let error = read(&input).unwrap_err();
            assert!(error.line == line && error.reason.contains(reason), "{reason}: {error:?}");
        }
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            "\\PC{0,12}".prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec(("\\PC{0,6}", inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1000) })]

        #[test]
        fn any_input_is_read_or_refused_at_one_of_its_lines(
            text in r#"(kind: A|apiVersion: v1|items|webhooks|<<|&a|\*a|!!str|---|\n|\n |: |- |[\[\]{},"'|>?#ä\t]){0,40}"#,
            noise in prop::collection::vec(any::<u8>(), 0..4),
        ) {
            let bytes = [text.as_bytes(), &noise].concat();
            let lines = bytes.split(|byte| b"\r\n".contains(byte)).count() as u64;
            match read(&bytes) {
                Ok(manifests) => prop_assert!(manifests.iter().all(|m| !m.kind().is_empty())),
                Err(error) => prop_assert!((1..=lines + 1).contains(&error.line), "{error:?}"),
            }
        }

        #[test]
        fn json_is_read_back_unchanged(data in any_json()) {
            let object = json!({"apiVersion": "v1", "kind": "A", "data": data});
            for text in [object.to_string(), format!("{object:#}")] {
                prop_assert_eq!(&read(text).unwrap()[0].object, &object);
            }
        }
    }
}
