//! Checks that sibling modules do not import each other in a circle.
//!
//! A module and its children may use each other freely. An import between any other two modules counts as
//! an edge between the two siblings that contain them, and those edges must form no cycle. Re-exports are
//! followed to the module that defines the item.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use stanchion_testkit::repository;
use syn::ext::IdentExt;
use syn::visit::{self, Visit};
use syn::{Attribute, Item, Meta, UseTree};

/// The segments of a path. A module's path starts below the crate's root, which is the empty path.
type Segments = Vec<String>;

/// For each pair of sibling modules, the imports by which the first depends on the second.
type Edges = BTreeMap<(Segments, Segments), BTreeSet<String>>;

/// The names in one module's source, outside test code.
#[derive(Default)]
struct Module {
    /// The items that the module defines.
    items: BTreeSet<String>,
    /// The path behind each name that a `use` brings in.
    imports: BTreeMap<String, Segments>,
    /// The paths before each `::*`.
    globs: Vec<Segments>,
    /// Every path in a `use`, and every qualified path in the code.
    paths: BTreeSet<Segments>,
}

impl Module {
    /// Records each path that a `use` tree names below `prefix`.
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let (name, alias) = match tree {
            UseTree::Path(path) => return self.add_use(&child(prefix, &path.ident.to_string()), &path.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Glob(_) => {
                self.paths.insert(prefix.to_vec());
                return self.globs.push(prefix.to_vec());
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = if name == "self" { prefix.to_vec() } else { child(prefix, &name.to_string()) };
        self.imports.insert(alias.unwrap_or_else(|| path.last().unwrap().clone()), path.clone());
        self.paths.insert(path);
    }

    /// Records the qualified paths among a macro's arguments, which `syn` leaves unparsed.
    fn add_tokens(&mut self, mut cursor: syn::buffer::Cursor) {
        let mut path = Vec::new();
        loop {
            if let Some((name, rest)) = cursor.ident() {
                path.push(name.unraw().to_string());
                if let Some(rest) = skip_colon(rest).and_then(skip_colon) {
                    cursor = rest;
                    continue;
                }
            }
            let finished = std::mem::take(&mut path);
            self.paths.extend((finished.len() > 1).then_some(finished));
            if let Some((inside, ..)) = cursor.any_group() {
                self.add_tokens(inside);
            }
            let Some((_, rest)) = cursor.token_tree() else { return };
            cursor = rest;
        }
    }
}

fn skip_colon(cursor: syn::buffer::Cursor) -> Option<syn::buffer::Cursor> {
    cursor.punct().filter(|(mark, _)| mark.as_char() == ':').map(|(_, rest)| rest)
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        if !is_test_only(name_and_attributes(item).1) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test_only(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    /// A child module is read separately.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    /// The path in `pub(in ...)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if item.leading_colon.is_none() {
            self.add_use(&[], &item.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() && path.segments.len() > 1 {
            self.paths.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(syn::buffer::TokenBuffer::new2(call.tokens.clone()).begin());
    }
}

/// Returns the name that an item defines, if any, and its attributes.
fn name_and_attributes(item: &Item) -> (Option<&syn::Ident>, &[Attribute]) {
    match item {
        Item::Const(item) => (Some(&item.ident), &item.attrs),
        Item::Enum(item) => (Some(&item.ident), &item.attrs),
        Item::Fn(item) => (Some(&item.sig.ident), &item.attrs),
        Item::Macro(item) => (item.ident.as_ref(), &item.attrs),
        Item::Static(item) => (Some(&item.ident), &item.attrs),
        Item::Struct(item) => (Some(&item.ident), &item.attrs),
        Item::Trait(item) => (Some(&item.ident), &item.attrs),
        Item::Type(item) => (Some(&item.ident), &item.attrs),
        Item::Impl(item) => (None, &item.attrs),
        Item::Mod(item) => (None, &item.attrs),
        Item::Use(item) => (None, &item.attrs),
        _ => (None, &[]),
    }
}

/// Whether the attributes limit an item to tests or fuzzing.
fn is_test_only(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => {
            let condition = list.tokens.to_string().replace(' ', "");
            matches!(&*condition, "test" | "any(test,fuzzing)") || condition.starts_with("all(test,")
        }
        _ => false,
    })
}

fn child(parent: &[String], name: &str) -> Segments {
    [parent, &[name.to_owned()]].concat()
}

/// The modules of one crate, by their paths.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    /// Reads the module at `path` and all below it. The files of its children are in `folder`.
    fn read(&mut self, path: Segments, items: &[Item], folder: &Path) {
        let mut module = Module::default();
        for item in items.iter().filter(|item| !is_test_only(name_and_attributes(item).1)) {
            module.items.extend(name_and_attributes(item).0.map(ToString::to_string));
            module.visit_item(item);
            let Item::Mod(declared) = item else { continue };
            let name = declared.ident.to_string();
            let (path, folder) = (child(&path, &name), folder.join(&name));
            match &declared.content {
                Some((_, items)) => self.read(path, items, &folder),
                None if folder.join("mod.rs").exists() => {
                    self.read(path, &parse(&folder.join("mod.rs")), &folder)
                }
                None => self.read(path, &parse(&folder.with_extension("rs")), &folder),
            }
        }
        self.0.insert(path, module);
    }

    /// Returns the module that a path leads to, or that defines the item it leads to, and whether the path
    /// names the module itself. Returns `None` for a path into another crate.
    fn resolve(&self, from: &[String], path: &[String], seen: &[Segments]) -> Option<(Segments, bool)> {
        let mut current = from.to_vec();
        for (position, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => current.clear(),
                "super" => drop(current.pop()),
                "self" => {}
                _ => match self.look_up(&current, name, seen) {
                    Some((module, true)) => current = module,
                    Some(item) => return Some(item),
                    // An item that a macro defines is not listed, but still belongs to the module.
                    None if position > 0 && !self.0[&current].imports.contains_key(name) => {
                        return Some((current, false));
                    }
                    None => return None,
                },
            }
        }
        Some((current, true))
    }

    /// Resolves one name in a module. `seen` holds the lookups under way, since globs can form a loop.
    fn look_up(&self, path: &[String], name: &str, seen: &[Segments]) -> Option<(Segments, bool)> {
        let (module, named) = (&self.0[path], child(path, name));
        if self.0.contains_key(&named) {
            return Some((named, true));
        }
        if module.items.contains(name) {
            return Some((path.to_vec(), false));
        }
        if seen.contains(&named) {
            return None;
        }
        let seen = [seen, &[named]].concat();
        if let Some(import) = module.imports.get(name) {
            return self.resolve(path, import, &seen);
        }
        module.globs.iter().find_map(|glob| match self.resolve(path, glob, &seen)? {
            (source, true) => self.look_up(&source, name, &seen),
            _ => None,
        })
    }

    /// Returns the dependencies between sibling modules.
    fn edges(&self) -> Edges {
        let mut edges = Edges::new();
        for (from, module) in &self.0 {
            for path in &module.paths {
                let Some((to, _)) = self.resolve(from, path, &[]) else { continue };
                // The paths do not differ if one module contains the other.
                let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) else { continue };
                let import = format!("{} uses {}", from.join("::"), path.join("::"));
                edges.entry((from[..=fork].to_vec(), to[..=fork].to_vec())).or_default().insert(import);
            }
        }
        edges
    }

    /// Describes each set of siblings that depend on each other, with an import for each edge among them.
    fn circles(&self) -> Vec<String> {
        let edges = self.edges();
        let reachable: BTreeMap<_, _> =
            self.0.keys().map(|start| (start, reachable(&edges, start))).collect();
        let circle_of = |start: &Segments| -> Vec<&Segments> {
            reachable[start].iter().copied().filter(|other| reachable[other].contains(start)).collect()
        };
        let circles: BTreeSet<_> = self.0.keys().map(circle_of).filter(|circle| !circle.is_empty()).collect();
        let describe = |circle: Vec<&Segments>| {
            let mut text = Vec::from_iter(circle.iter().map(|module| module.join("::"))).join(", ");
            for ((from, to), imports) in &edges {
                if circle.contains(&from) && circle.contains(&to) {
                    let import = imports.first().unwrap();
                    text += &format!("\n    {} -> {}: {import}", from.join("::"), to.join("::"));
                }
            }
            text
        };
        circles.into_iter().map(describe).collect()
    }
}

/// Returns the modules that one or more edges lead to from `start`.
fn reachable<'e>(edges: &'e Edges, start: &'e Segments) -> BTreeSet<&'e Segments> {
    let (mut found, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(module) = pending.pop() {
        let targets = edges.keys().filter(|(from, _)| from == module).map(|(_, to)| to);
        pending.extend(targets.filter(|to| found.insert(*to)));
    }
    found
}

fn parse(file: &Path) -> Vec<Item> {
    let source = fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    syn::parse_file(&source).unwrap_or_else(|error| panic!("{}: {error}", file.display())).items
}

/// Finds the `lib.rs` and `main.rs` of every crate at any depth below `folder`.
fn crate_roots(folder: &Path) -> Vec<PathBuf> {
    if folder.join("Cargo.toml").exists() {
        let roots = ["src/lib.rs", "src/main.rs"].map(|root| folder.join(root));
        return roots.into_iter().filter(|root| root.exists()).collect();
    }
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.filter(|path| path.is_dir()).flat_map(|path| crate_roots(&path)).collect()
}

fn circles_in(items: &[Item], folder: &Path) -> Vec<String> {
    let mut modules = Crate::default();
    modules.read(Vec::new(), items, folder);
    modules.circles()
}

#[test]
fn sibling_modules_import_each_other_in_no_circle() {
    let folder = repository("crates");
    let roots = BTreeSet::from_iter(crate_roots(&folder));
    assert!(!roots.is_empty());
    let mut found = Vec::new();
    for root in roots {
        let name = root.strip_prefix(&folder).unwrap().display();
        let circles = circles_in(&parse(&root), root.parent().unwrap());
        found.extend(circles.iter().map(|circle| format!("{name}: {circle}")));
    }
    assert!(found.is_empty(), "these modules import each other in a circle:\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_however_its_import_is_written() {
    let circles = |root: &str, body: &str| {
        let source =
            format!("{root} mod a {{ pub struct A; use crate::b::B; }} mod b {{ pub struct B; {body} }}");
        circles_in(&syn::parse_file(&source).unwrap().items, Path::new(""))
    };
    for (root, body) in [
        ("", "use crate::a::A;"),
        ("", "use super::{a::{self as other}};"),
        ("", "mod inner { use super::super::a::*; }"),
        ("", "fn f() { crate::a::A::new(); }"),
        ("", "fn f() { vec![(1, crate::a::A)]; }"),
        ("pub use self::a::A as Renamed;", "use crate::Renamed;"),
        ("pub use a::*;", "use crate::A;"),
    ] {
        let found = circles(root, body);
        assert!(matches!(&found[..], [only] if only.starts_with("a, b\n")), "{body}: {found:?}");
        assert!(found[0].contains("a -> b: a uses crate::b::B"), "{found:?}");
    }
    for (root, body) in [
        ("struct Root(a::A, b::B);", "use crate::Root;"),
        ("", "#[cfg(test)] mod tests { use crate::a::A; }"),
        ("", "#[cfg(test)] use crate::a::A;"),
        ("", "use other::a::A;"),
        ("", "use self::inner::C; mod inner { pub struct C(super::B); }"),
    ] {
        assert_eq!(circles(root, body), Vec::<String>::new(), "{body}");
    }
}
