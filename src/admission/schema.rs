//! Makes the smallest object that a CRD's schema accepts.
//!
//! The API server checks the schema, and fills in its defaults, before a validating webhook is called.
//! So handlers rely on both, and some panic if a required field is missing.

use std::collections::{BTreeMap, BTreeSet};

use regex::bytes::RegexBuilder;
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::sample::PROBE_NAME;

/// These limits keep a huge schema from producing a huge object. Real samples are a few levels
/// deep, with a few dozen values.
const MAX_DEPTH: usize = 16;
const MAX_VALUES: usize = 2000;
const MAX_LIST_BYTES: usize = 4096;
const MAX_LENGTH: usize = 256;

/// Texts to try against a `pattern`, in the forms that schemas most often ask for.
const TEXTS: [&str; 10] = [
    PROBE_NAME,
    "probe",
    "1",
    "1s",
    "A",
    "/",
    "v1.0.0",
    "probe.invalid",
    "https://probe.invalid",
    "192.0.2.0/24",
];

/// Nested schemas stay text until they are needed, because a whole schema can be a megabyte.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema<'a> {
    r#type: String,
    default: Option<Value>,
    r#enum: Vec<Value>,
    format: String,
    pattern: Option<String>,
    minimum: Option<f64>,
    maximum: Option<f64>,
    exclusive_minimum: bool,
    min_length: usize,
    max_length: Option<usize>,
    min_items: usize,
    max_items: Option<usize>,
    min_properties: usize,
    required: Vec<String>,
    one_of: Vec<Alternative>,
    any_of: Vec<Alternative>,
    #[serde(borrow)]
    properties: BTreeMap<String, &'a RawValue>,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
    #[serde(rename = "x-kubernetes-int-or-string")]
    int_or_string: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Alternative {
    required: Vec<String>,
}

/// The fields of the smallest valid object, other than `metadata`. `None` if the schema does not
/// parse.
pub fn smallest_object(root: &RawValue) -> Option<Value> {
    let mut schema = parse(root)?;
    // Many schemas do not require `spec`, and hardly any handler expects it to be missing.
    if schema.properties.is_empty() || schema.properties.contains_key("spec") {
        schema.required.push("spec".into());
    }
    // A new object has no status.
    schema.properties.remove("status");
    schema
        .required
        .retain(|name| !matches!(&**name, "status" | "metadata" | "apiVersion" | "kind"));
    Some(Maker { values_left: MAX_VALUES }.object(&schema, Map::new(), 0))
}

fn parse(schema: &RawValue) -> Option<Schema<'_>> {
    serde_json::from_str(schema.get()).ok()
}

struct Maker {
    values_left: usize,
}

impl Maker {
    fn value(&mut self, schema: &Schema<'_>, depth: usize) -> Value {
        self.values_left = self.values_left.saturating_sub(1);
        match (schema.default.as_ref().or(schema.r#enum.first()), schema.r#type.as_str()) {
            // The API server fills in the defaults inside a default too.
            (Some(Value::Object(given)), _) => self.object(schema, given.clone(), depth),
            (Some(given), _) => given.clone(),
            _ if schema.int_or_string => json!(1),
            (_, "string") => text(schema).into(),
            (_, "integer" | "number") => number(schema).into(),
            (_, "boolean") => false.into(),
            (_, "array") => self.array(schema, depth),
            _ => self.object(schema, Map::new(), depth),
        }
    }

    fn object(
        &mut self,
        schema: &Schema<'_>,
        mut fields: Map<String, Value>,
        depth: usize,
    ) -> Value {
        let alternative = schema.one_of.first().or(schema.any_of.first());
        let required: BTreeSet<_> =
            schema.required.iter().chain(alternative.iter().flat_map(|a| &a.required)).collect();
        let optional = schema.properties.keys().filter(|name| !required.contains(name));
        for name in required.iter().copied().chain(optional) {
            let nested = schema.properties.get(name);
            let is_wanted = required.contains(&name) || fields.len() < schema.min_properties;
            // Searching the text is much cheaper than parsing every optional field.
            let may_have_default = || nested.is_some_and(|text| text.get().contains("\"default\""));
            if fields.contains_key(name)
                || self.has_reached_limit(depth)
                || !(is_wanted || may_have_default())
            {
                continue;
            }
            let nested = nested.and_then(|text| parse(text)).unwrap_or_default();
            if is_wanted || nested.default.is_some() {
                fields.insert(name.clone(), self.value(&nested, depth + 1));
            }
        }
        fields.into()
    }

    /// A required list gets an item even if it may be empty, since handlers often read the first.
    fn array(&mut self, schema: &Schema<'_>, depth: usize) -> Value {
        let item_schema = schema.items.and_then(parse).unwrap_or_default();
        if self.has_reached_limit(depth) {
            return json!([]);
        }
        let item = self.value(&item_schema, depth + 1);
        let length = schema.min_items.max(1).min(schema.max_items.unwrap_or(usize::MAX));
        vec![item.clone(); length.min(MAX_LIST_BYTES / item.to_string().len())].into()
    }

    fn has_reached_limit(&self, depth: usize) -> bool {
        depth >= MAX_DEPTH || self.values_left == 0
    }
}

fn number(schema: &Schema<'_>) -> i64 {
    let least = schema.minimum.map(|min| if schema.exclusive_minimum { min + 1.0 } else { min });
    least.unwrap_or(1.0).max(1.0).min(schema.maximum.unwrap_or(f64::MAX)).ceil() as i64
}

fn text(schema: &Schema<'_>) -> String {
    let example_for_format = match schema.format.as_str() {
        "date-time" => "2030-01-01T00:00:00Z",
        "date" => "2030-01-01",
        "duration" => "1s",
        "byte" => "cHJvYmU=",
        "uri" | "url" => "https://probe.invalid",
        "email" => "probe@probe.invalid",
        "ipv4" | "ip" => "192.0.2.1",
        "ipv6" => "2001:db8::1",
        "cidr" => "192.0.2.0/24",
        "uuid" => "00000000-0000-4000-8000-000000000000",
        _ => "",
    };
    if !example_for_format.is_empty() {
        return example_for_format.into();
    }
    let fitted = |text: &str| {
        let padded = format!("{text:a<width$}", width = schema.min_length.min(MAX_LENGTH));
        padded.chars().take(schema.max_length.unwrap_or(MAX_LENGTH)).collect::<String>()
    };
    let compiled = |pattern| RegexBuilder::new(pattern).unicode(false).size_limit(1 << 18).build();
    let pattern = schema.pattern.as_deref().and_then(|pattern| compiled(pattern).ok());
    let fits = |text: &String| pattern.as_ref().is_none_or(|regex| regex.is_match(text.as_bytes()));
    TEXTS.into_iter().map(fitted).find(fits).unwrap_or_else(|| fitted(PROBE_NAME))
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    fn spec_for(spec: Value) -> Value {
        let root = json!({"properties": {"spec": spec, "status": {"default": {}}}});
        let object = smallest_object(&to_raw_value(&root).unwrap()).unwrap();
        assert!(object.get("status").is_none());
        object["spec"].clone()
    }

    #[test]
    fn required_fields_and_defaults_are_filled_in_and_nothing_else() {
        let string = json!({"type": "string"});
        let spec = json!({
            "required": ["target", "triggers", "mode", "every", "port"],
            "oneOf": [{"required": ["url"]}, {"required": ["optional"]}],
            "properties": {
                "target": {"required": ["name"], "properties": {"name": string, "kind": string}},
                "triggers": {"type": "array", "items": {"properties": {"weight": {"default": 5}}}},
                "mode": {"type": "string", "enum": ["fast", "safe"]},
                "every": {"type": "string", "pattern": "^[0-9]+(s|m)$"},
                "port": {"type": "integer", "minimum": 1024},
                "url": {"type": "string", "format": "uri"},
                "limits": {"default": {}, "properties": {"cpu": {"default": "1"}}},
                "optional": {"properties": {"size": {"default": 1}}},
            },
        });
        let expected = json!({
            "target": {"name": PROBE_NAME}, "triggers": [{"weight": 5}], "mode": "fast", "every": "1s",
            "port": 1024, "url": "https://probe.invalid", "limits": {"cpu": "1"},
        });
        assert_eq!(spec_for(spec), expected);
    }

    #[test]
    fn a_boundless_schema_gives_a_small_object() {
        let text = json!({"type": "string", "minLength": 1_000_000_000});
        let nest = |items| json!({"type": "array", "minItems": 1_000_000, "items": items});
        let deep = (0..40).fold(text.clone(), |inner, _| nest(inner));
        for schema in [deep, nest(nest(text)), nest(json!({"default": "x".repeat(50_000)}))] {
            assert!(spec_for(schema).to_string().len() < 10_000);
        }
    }
}
