//! Finds the sets of webhooks whose selectors all match one write, by trying the values of one
//! label at a time.
//!
//! An object can have any labels. If the cluster's namespaces are known, only their labels are
//! tried for a namespaceSelector.

use std::{collections::BTreeMap, sync::LazyLock};

use crate::{
    matching::Request,
    model::{AdmissionWebhook, Labels, Origin, Selector, Snapshot, text},
    risks::search_budget::SearchBudget,
};

/// Stands for every value that no selector mentions.
static OTHER_VALUE: LazyLock<String> = LazyLock::new(|| "any-other-value".into());

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SelectorKind {
    Namespace,
    Object,
}

type Label<'a> = (SelectorKind, &'a str);
/// `None` where the label is absent.
type Value<'a> = Option<&'a String>;
type NamespaceLabels<'a> = (&'a String, &'a Labels);

/// One step of the search: some labels have a value, and some webhooks are left that accept them.
pub struct Overlap<'a> {
    /// The webhooks whose selectors accept the decided labels, in the order of their calls.
    pub webhooks: Vec<AdmissionWebhook<'a>>,
    /// The labels that have been given a value so far, in ascending order.
    decided: Vec<(Label<'a>, Value<'a>)>,
    /// The namespaces that have the decided labels. `None` if the namespaces are not known.
    namespaces: Option<Vec<NamespaceLabels<'a>>>,
    selector_kinds: &'static [SelectorKind],
}

impl<'a> Overlap<'a> {
    pub fn new(
        webhooks: Vec<AdmissionWebhook<'a>>,
        write: &Request,
        snapshot: &'a Snapshot,
    ) -> Self {
        let namespaced = write.has_namespace_labels();
        let known = snapshot
            .namespaces
            .as_ref()
            .filter(|_| namespaced && snapshot.origin == Origin::Cluster);
        Self {
            webhooks,
            decided: Vec::new(),
            namespaces: known.map(|all| all.iter().map(|(name, n)| (name, &n.labels)).collect()),
            selector_kinds: if namespaced {
                &[SelectorKind::Namespace, SelectorKind::Object]
            } else {
                &[SelectorKind::Object]
            },
        }
    }

    /// One narrower overlap for each value of the next label, or `None` once all are decided.
    pub fn split(&self, budget: &mut SearchBudget) -> Option<Vec<Self>> {
        let label @ (kind, key) = self.next_label()?;
        let (by_value, without_required_value) = self.group_by_required_value(label);
        let choices = self.choices(label, &by_value);
        let namespaces = self.namespaces.as_ref().map_or(0, Vec::len);
        budget.spend(
            self.webhooks.len() + namespaces + choices.len() * (without_required_value.len() + 1),
        );
        if budget.is_spent() {
            return Some(Vec::new());
        }
        let mut narrower = Vec::new();
        for (value, namespaces) in choices {
            let mut positions =
                [by_value.get(&value).map_or(&[][..], Vec::as_slice), &without_required_value]
                    .concat();
            positions.sort_unstable();
            positions.dedup();
            let webhooks = positions.iter().filter_map(|position| self.webhooks.get(*position));
            let webhooks =
                webhooks.copied().filter(|w| selector(w, kind).accepts(key, value)).collect();
            let decided = [&self.decided[..], &[(label, value)]].concat();
            let next = Self { webhooks, decided, namespaces, selector_kinds: self.selector_kinds };
            // If this value keeps every webhook and namespace, no other value can give a longer sum.
            let count = |overlap: &Self| {
                (overlap.webhooks.len(), overlap.namespaces.as_ref().map(Vec::len))
            };
            if count(&next) == count(self) {
                return Some(vec![next]);
            }
            narrower.push(next);
        }
        Some(narrower)
    }

    fn next_label(&self) -> Option<Label<'a>> {
        let last = self.decided.last().map(|(label, _)| *label);
        let labels_of_kind = |&kind: &SelectorKind| {
            self.webhooks
                .iter()
                .flat_map(move |w| selector(w, kind).keys().map(move |key| (kind, key)))
        };
        self.selector_kinds
            .iter()
            .flat_map(labels_of_kind)
            .filter(|label| Some(*label) > last)
            .min()
    }

    /// First, for each value of the label that a selector mentions, the positions of the webhooks that
    /// require it. Second, the positions of the webhooks that require no particular value.
    fn group_by_required_value(
        &self,
        (kind, key): Label<'a>,
    ) -> (BTreeMap<Value<'a>, Vec<usize>>, Vec<usize>) {
        let (mut by_value, mut without_required_value) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (position, webhook) in self.webhooks.iter().enumerate() {
            let selector = selector(webhook, kind);
            for value in
                selector.match_expressions.iter().filter(|r| r.key == key).flat_map(|r| &r.values)
            {
                by_value.entry(Some(value)).or_default();
            }
            match selector.required(key) {
                Some(values) => {
                    values.iter().for_each(|v| by_value.entry(Some(v)).or_default().push(position))
                }
                None => without_required_value.push(position),
            }
        }
        (by_value, without_required_value)
    }

    /// The values to try for the label, each with the namespaces that still match if it is chosen.
    fn choices(
        &self,
        (kind, key): Label<'a>,
        mentioned: &BTreeMap<Value<'a>, Vec<usize>>,
    ) -> Vec<(Value<'a>, Option<Vec<NamespaceLabels<'a>>>)> {
        let (SelectorKind::Namespace, Some(namespaces)) = (kind, &self.namespaces) else {
            let values =
                [None].into_iter().chain(mentioned.keys().copied()).chain([Some(&*OTHER_VALUE)]);
            return values.map(|value| (value, self.namespaces.clone())).collect();
        };
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &(name, labels) in namespaces {
            let value = labels
                .get(key)
                .map(|v| if mentioned.contains_key(&Some(v)) { v } else { &*OTHER_VALUE });
            groups.entry(value).or_default().push((name, labels));
        }
        groups.into_iter().map(|(value, namespaces)| (value, Some(namespaces))).collect()
    }

    /// The write with the decided object labels, once for each namespace that has the decided
    /// namespace labels.
    pub fn requests(&self, write: &Request) -> impl Iterator<Item = Request> {
        let write = write.clone().with_labels(&self.labels(SelectorKind::Object));
        let names = self.namespaces.iter().flatten().map(|(name, _)| Some((*name).clone()));
        let names = names.chain(self.namespaces.is_none().then_some(None));
        names.map(move |namespace| Request { namespace, ..write.clone() })
    }

    /// Describes the write, such as "CREATE of pods labelled a=b in namespace shop".
    pub fn describe(&self, request: &Request) -> String {
        let plural =
            Some(request.resource.plural.as_str()).filter(|p| *p != "*").unwrap_or("any resource");
        let mut words = format!("{} of {plural}", request.operation.as_str());
        if !request.subresource.is_empty() {
            words = format!("{words}/{}", request.subresource);
        }
        let labelled = |kind| {
            let labels = Selector::of(self.labels(kind));
            (!labels.is_empty())
                .then(|| format!(" labelled {}", text::excerpt(&labels.to_string(), 200)))
        };
        words.extend(labelled(SelectorKind::Object));
        words.extend(match &request.namespace {
            Some(name) => Some(format!(" in namespace {name}")),
            None => {
                labelled(SelectorKind::Namespace).map(|labels| format!(" in a namespace{labels}"))
            }
        });
        words
    }

    fn labels(&self, wanted: SelectorKind) -> Labels {
        let of_kind = self.decided.iter().filter(|((kind, _), _)| *kind == wanted);
        of_kind.filter_map(|&((_, key), value)| Some((key.to_owned(), value?.clone()))).collect()
    }
}

fn selector<'a>(webhook: &AdmissionWebhook<'a>, kind: SelectorKind) -> &'a Selector {
    match kind {
        SelectorKind::Namespace => &webhook.admission.namespace_selector,
        SelectorKind::Object => &webhook.admission.object_selector,
    }
}
