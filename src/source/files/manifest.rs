//! The Kubernetes objects in one file.

use serde_json::{Value, value::RawValue};

use super::{
    error::InvalidObject,
    yaml::{self, CopiedBytes, Node, ParseError},
};
use crate::model::{Location, json::text_at};

/// One object, which has at least an apiVersion and a kind.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Value,
    pub location: Location,
    /// The line on which each entry of its `webhooks` list starts.
    pub webhook_lines: Vec<u64>,
}

impl Manifest {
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
    /// Whether to skip documents that are clearly not manifests, such as a Helm values file.
    pub skips_non_manifests: bool,
    pub each: &'a mut dyn FnMut(Manifest) -> Result<(), InvalidObject>,
}

impl File<'_> {
    pub fn parse(&mut self, bytes: &[u8], copied: &mut CopiedBytes) -> Result<(), ParseError> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if let Some((before, _)) = text.split_once(|c| c == '\0' || (malformed && c == '\u{fffd}'))
        {
            let reason = "not UTF-8, nor UTF-16 with a byte-order mark; save it as UTF-8".into();
            return Err(ParseError { line: 1 + line_feeds(before), reason });
        }
        for (line, part) in json_stream(&text)?.unwrap_or_else(|| vec![(1, &text)]) {
            yaml::parse(part, line, copied, &mut |node| self.document(node))?;
        }
        Ok(())
    }

    fn document(&mut self, mut node: Node) -> Result<(), ParseError> {
        let line = node.line;
        if let Some(map) = node.value.as_object_mut() {
            // Helm prints these two lines to standard output when it fetches an OCI chart.
            map.retain(|key, _| key != "Pulled" && key != "Digest");
        }
        if node.value.is_null() || node.value.as_object().is_some_and(|map| map.is_empty()) {
            return Ok(());
        }
        if let Some(mut items) = list_items(&mut node.value) {
            return items.try_for_each(|value| {
                self.document(Node { value, line, webhook_lines: Vec::new() })
            });
        }
        let manifest = Manifest {
            object: node.value,
            location: Location { file: self.name.into(), line },
            webhook_lines: node.webhook_lines,
        };
        let kustomization = manifest.api_version().starts_with("kustomize.config.k8s.io/");
        let reason = match (manifest.api_version(), manifest.kind()) {
            _ if kustomization && self.skips_non_manifests => return Ok(()),
            ("", "") if self.skips_non_manifests => return Ok(()),
            ("", "") => "not a Kubernetes object: it has no apiVersion and no kind",
            ("", _) => "the object has no apiVersion",
            (_, "") => "the object has no kind",
            _ if manifest.object.get("metadata").is_some_and(|m| !m.is_object()) => {
                "the object's metadata is not a mapping"
            }
            _ => {
                return (self.each)(manifest)
                    .map_err(|invalid| ParseError { line, reason: invalid.to_string() });
            }
        };
        Err(ParseError { line, reason: reason.into() })
    }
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
    let mut items = match list.get_mut("items")? {
        Value::Array(items) => std::mem::take(items),
        Value::Null if kind.is_some() => Vec::new(),
        _ => return None,
    };
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.entry("kind").or_insert_with(|| kind.clone().into());
        item.entry("apiVersion").or_insert_with(|| api_version.clone());
    }
    Some(items.into_iter())
}

/// Splits a stream of JSON objects, as jq prints it, into the objects and their first lines. The
/// YAML parser can read each object, but not the whole stream. `None` if the text is not such a
/// stream.
fn json_stream(text: &str) -> Result<Option<Vec<(u64, &str)>>, ParseError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut parts, mut line, mut rest) = (Vec::new(), 1, text);
    while rest.trim_start().starts_with('{') {
        match stream.next() {
            Some(Ok(_)) => {}
            Some(Err(error)) if !parts.is_empty() => {
                let reason = format!("not valid JSON: {error}");
                return Err(ParseError { line: error.line() as u64, reason });
            }
            _ => return Ok(None),
        }
        let (part, after) = rest.split_at(stream.byte_offset() - (text.len() - rest.len()));
        parts.push((line, part));
        (line, rest) = (line + line_feeds(part), after);
    }
    Ok(rest.trim().is_empty().then_some(parts))
}

fn line_feeds(text: &str) -> u64 {
    text.matches('\n').count() as u64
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
        let mut file = File { name: "in", skips_non_manifests: false, each: &mut each };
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
    fn broken_input_names_its_line() {
        let bomb: String =
            (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
        let tower: String = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        for (input, line, reason) in [
            ("a: 1\n b: 2\n".into(), 2, "not valid YAML"),
            ("a: 1\nname: {{ .Values.name }}".into(), 2, "helm template"),
            ("a: 1\nb: [kubectl, apply, -f, -]".into(), 2, r#"Quote it: "-""#),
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
