//! The rules of docs/architecture.md that the compiler does not enforce, checked on the source.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{Item, Pat, UseTree, Visibility, visit::Visit};

/// A module's path below `crate`, such as `["probe", "direct"]`.
type ModulePath = Vec<String>;

/// What one file holds, apart from its tests.
#[derive(Default)]
struct SourceFile {
    submodules: Vec<String>,
    /// Every path that it imports or spells out.
    paths: Vec<Vec<String>>,
    public_types: Vec<String>,
    has_catch_all_over_codes: bool,
}

fn read_crate() -> BTreeMap<ModulePath, SourceFile> {
    let mut files = BTreeMap::new();
    let mut unread = vec![ModulePath::new()];
    while let Some(module) = unread.pop() {
        let stem: PathBuf =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.join("/"));
        let candidates = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
        let text = candidates.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap();
        let file = read(&text);
        unread.extend(file.submodules.iter().map(|name| joined(&module, name)));
        files.insert(module, file);
    }
    files
}

fn read(text: &str) -> SourceFile {
    let mut file = SourceFile::default();
    file.visit_file(&syn::parse_file(text).unwrap());
    file
}

fn joined(path: &[String], name: impl ToString) -> Vec<String> {
    [path, &[name.to_string()]].concat()
}

impl SourceFile {
    fn add_imports(&mut self, prefix: &[String], tree: &UseTree) {
        match tree {
            UseTree::Path(path) => self.add_imports(&joined(prefix, &path.ident), &path.tree),
            UseTree::Group(all) => all.items.iter().for_each(|tree| self.add_imports(prefix, tree)),
            UseTree::Name(name) => self.paths.push(joined(prefix, &name.ident)),
            UseTree::Rename(name) => self.paths.push(joined(prefix, &name.ident)),
            UseTree::Glob(_) => self.paths.push(prefix.into()),
        }
    }
}

impl Visit<'_> for SourceFile {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if module.attrs.iter().any(|a| a.path().is_ident("cfg")) => return,
            Item::Mod(module) => self.submodules.push(module.ident.to_string()),
            Item::Use(import) => self.add_imports(&[], &import.tree),
            Item::Struct(syn::ItemStruct { vis, ident, .. })
            | Item::Enum(syn::ItemEnum { vis, ident, .. })
            | Item::Type(syn::ItemType { vis, ident, .. })
            | Item::Trait(syn::ItemTrait { vis, ident, .. })
                if !matches!(vis, Visibility::Inherited) =>
            {
                self.public_types.push(ident.to_string());
            }
            _ => {}
        }
        syn::visit::visit_item(self, item);
    }

    /// `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|part| part.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_expr_match(&mut self, expression: &syn::ExprMatch) {
        let mut in_patterns = SourceFile::default();
        for arm in &expression.arms {
            // A guard that compares a code does not make it a match over codes.
            in_patterns.visit_pat(if let Pat::Guard(guarded) = &arm.pat {
                &guarded.pat
            } else {
                &arm.pat
            });
        }
        let over_codes = in_patterns.paths.iter().any(|path| path[0] == "Code");
        let catch_all = |arm: &syn::Arm| matches!(arm.pat, Pat::Wild(_) | Pat::Ident(_));
        self.has_catch_all_over_codes |= over_codes && expression.arms.iter().any(catch_all);
        syn::visit::visit_expr_match(self, expression);
    }
}

/// The file that `path`, written in `from`, leads to. `None` for another crate or a local name.
fn target(
    from: &ModulePath,
    path: &[String],
    files: &BTreeMap<ModulePath, SourceFile>,
) -> Option<ModulePath> {
    let mut module = from.clone();
    for segment in path {
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => drop(module.pop()),
            "self" => {}
            name if files.contains_key(&joined(&module, name)) => module.push(name.into()),
            _ => break,
        }
    }
    (module != *from).then_some(module)
}

/// The imports from which a chain of imports leads back to the importing file.
fn circles(files: &BTreeMap<ModulePath, SourceFile>) -> Vec<String> {
    let imports = |from: &ModulePath| -> BTreeSet<ModulePath> {
        files[from].paths.iter().filter_map(|path| target(from, path, files)).collect()
    };
    let imports: BTreeMap<_, _> = files.keys().map(|from| (from, imports(from))).collect();
    let leads_to = |start: &ModulePath, end: &ModulePath| {
        let (mut seen, mut unvisited) = (BTreeSet::new(), vec![start]);
        while let Some(module) = unvisited.pop() {
            unvisited.extend(imports[module].iter().filter(|next| seen.insert(*next)));
        }
        seen.contains(end)
    };
    let all = imports.iter().flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)));
    all.filter(|(from, to)| leads_to(to, from))
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect()
}

fn files_where(holds: impl Fn(&ModulePath, &SourceFile) -> bool) -> Vec<String> {
    let files = read_crate();
    files.iter().filter(|(module, file)| holds(module, file)).map(|(m, _)| m.join("::")).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let parent_and_child = BTreeMap::from([
        (vec!["a".into()], read("mod b; pub struct A; fn f() { b::g() }")),
        (vec!["a".into(), "b".into()], read("use super::A;")),
    ]);
    assert_eq!(circles(&parent_and_child), ["a imports a::b", "a::b imports a"]);

    let circles = circles(&read_crate());
    assert!(circles.is_empty(), "{circles:#?}");
}

/// With such an arm, a new code would silently get another code's treatment.
#[test]
fn no_match_over_codes_has_a_catch_all_arm() {
    assert!(read("fn f() { match c { Code::Denied => 1, _ => 2 }; }").has_catch_all_over_codes);

    // After `use Code::*`, the patterns would not show that they are codes.
    let hides_the_prefix = |file: &SourceFile| {
        file.paths.iter().any(|path| path.ends_with(&["Code".into()]) && path.len() == 1)
    };
    let files = files_where(|_, file| file.has_catch_all_over_codes || hides_the_prefix(file));
    assert!(files.is_empty(), "{files:#?}");
}

/// kube's errors can hold credentials, and its client can write.
#[test]
fn only_the_client_module_uses_kubes_client_and_errors() {
    let is_raw = |path: &Vec<String>| {
        path[0] == "kube" && ["Client", "Api", "Error", "Result"].contains(&path[1].as_str())
    };
    let files = files_where(|_, file| file.paths.iter().any(is_raw));
    assert!(!files.is_empty() && files.iter().all(|f| f.starts_with("client::")), "{files:#?}");
}

#[test]
fn the_name_of_a_public_type_stands_for_one_thing() {
    let mut homes = BTreeMap::<String, Vec<String>>::new();
    for (module, file) in read_crate() {
        for name in file.public_types {
            homes.entry(name).or_default().push(module.join("::"));
        }
    }
    // Each command's flags are its `Args`.
    homes.retain(|name, homes| homes.len() > 1 && name != "Args");
    assert!(homes.is_empty(), "{homes:#?}");
}
