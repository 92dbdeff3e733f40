//! Imports point one way: each module uses only those before it in `LAYERS`, and no files form a cycle.

use std::collections::{BTreeMap, BTreeSet};

use walkdir::WalkDir;

const LAYERS: [&str; 18] = [
    "atomic_file",
    "sync",
    "error",
    "panic",
    "format",
    "options",
    "runtime",
    "backend",
    "kernel_math",
    "device",
    "frame",
    "picture",
    "analysis",
    "filter",
    "grain",
    "pipeline",
    "training",
    "denoiser",
];
/// Pairs of a module and a path that it must not import, although the layers allow it.
const FORBIDDEN: [(&str, &str); 12] = [
    ("runtime", "options"),
    ("backend::cuda", "backend::vulkan"),
    ("backend::vulkan", "backend::cuda"),
    ("backend::portable", "backend::cuda"),
    ("backend::portable", "backend::vulkan"),
    ("analysis::motion", "analysis::noise"),
    ("analysis::motion", "analysis::scene"),
    ("pipeline::graph", "runtime"),
    ("pipeline::limits", "runtime"),
    ("pipeline::scheduler", "runtime"),
    ("pipeline::timeline", "runtime"),
    ("capi", "pipeline"),
];

/// The segments of a path, from the crate's root.
type Path = Vec<String>;

/// Identifiers, `::` and single punctuation characters, without comments and inline test modules.
fn tokenize(source: &str) -> Vec<String> {
    let source = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code: String = source.lines().flat_map(|line| [line.split("//").next().unwrap(), "\n"]).collect();
    let is_word = |character: &char| character.is_alphanumeric() || *character == '_';
    let characters: Vec<_> = code.chars().collect();
    let tokens = characters.chunk_by(|a, b| is_word(a) && is_word(b) || (*a, *b) == (':', ':'));
    tokens.map(String::from_iter).filter(|token| !token.trim().is_empty()).collect()
}

/// Appends the paths of the use tree at the start of `tokens`, and returns the tokens after it.
fn parse_tree<'a>(mut tokens: &'a [String], mut prefix: Path, paths: &mut Vec<Path>) -> &'a [String] {
    if tokens[0] == "{" {
        while tokens[0] != "}" && tokens[1] != "}" {
            tokens = parse_tree(&tokens[1..], prefix.clone(), paths);
            tokens = &tokens[tokens.iter().position(|token| token == "," || token == "}").unwrap()..];
        }
        return &tokens[if tokens[0] == "}" { 1 } else { 2 }..];
    }
    match tokens[0].as_str() {
        "crate" => prefix.clear(),
        "super" => drop(prefix.pop()),
        "self" => {}
        name => prefix.push(name.into()),
    }
    if tokens[1] == "::" {
        return parse_tree(&tokens[2..], prefix, paths);
    }
    paths.push(prefix);
    &tokens[1..]
}

#[derive(Default)]
struct Module {
    imports: Vec<Path>,
    reexports: Vec<Path>,
}

/// The library's modules, without tests.
fn read_modules() -> BTreeMap<Path, Module> {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = BTreeMap::new();
    for entry in WalkDir::new(&root).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
        let relative = entry.path().strip_prefix(&root).unwrap().with_extension("");
        let name: Path = relative
            .iter()
            .map(|part| part.to_str().unwrap().to_owned())
            .filter(|part| part != "mod" && part != "lib")
            .collect();
        let is_rust = entry.path().extension().is_some_and(|extension| extension == "rs");
        if is_rust && !name.iter().any(|part| ["bin", "tests", "testing"].contains(&part.as_str())) {
            sources.insert(name, tokenize(&std::fs::read_to_string(entry.path()).unwrap()));
        }
    }
    let parse_module = |(name, tokens): (&Path, &Vec<String>)| {
        let (mut module, mut statement_start) = (Module::default(), 0);
        for index in 1..tokens.len().saturating_sub(1) {
            let token = &tokens[index];
            if token == ";" || token == "]" {
                statement_start = index + 1;
            }
            let is_child = sources.contains_key(&[&name[..], std::slice::from_ref(token)].concat());
            if tokens[index + 1] == "::"
                && tokens[index - 1] != "::"
                && (token == "crate" || token == "super" || is_child)
            {
                let statement = &tokens[statement_start..index];
                let is_reexport = is_child
                    && statement.first().is_some_and(|first| first == "pub")
                    && statement.contains(&"use".into());
                parse_tree(
                    &tokens[index..],
                    name.clone(),
                    if is_reexport { &mut module.reexports } else { &mut module.imports },
                );
            }
        }
        (name.clone(), module)
    };
    sources.iter().map(parse_module).collect()
}

/// The module whose file defines the item at `path`.
fn find_definition(modules: &BTreeMap<Path, Module>, path: &[String]) -> Path {
    let length = (0..=path.len()).rev().find(|&length| modules.contains_key(&path[..length])).unwrap();
    let reexport = modules[&path[..length]].reexports.iter().find(|reexport| reexport.last() == path.get(length));
    reexport.map_or(path[..length].to_vec(), |reexport| find_definition(modules, reexport))
}

/// Pairs of an importing and an imported file, by module name.
fn read_import_edges() -> BTreeSet<(String, String)> {
    let modules = read_modules();
    let edges = modules.iter().flat_map(|(name, module)| module.imports.iter().map(move |path| (name, path)));
    let edges = edges.map(|(name, path)| (name.join("::"), find_definition(&modules, path).join("::")));
    edges.filter(|(importer, imported)| importer != imported).collect()
}

/// The edges that remain after repeatedly removing those into files that import nothing.
fn find_cyclic_edges(mut edges: BTreeSet<(String, String)>) -> BTreeSet<(String, String)> {
    loop {
        let (importers, edge_count): (BTreeSet<_>, _) =
            (edges.iter().map(|edge| edge.0.clone()).collect(), edges.len());
        edges.retain(|(_, imported)| importers.contains(imported));
        if edges.len() == edge_count {
            return edges;
        }
    }
}

#[test]
fn modules_import_only_earlier_layers() {
    let get_layer = |name: &str| match name.split("::").next().unwrap() {
        "capi" => LAYERS.len(),
        module => LAYERS.iter().position(|layer| *layer == module).unwrap_or_else(|| panic!("'{module}' has no layer")),
    };
    for (importer, imported) in read_import_edges() {
        let is_forbidden = FORBIDDEN.iter().any(|(from, to)| importer.starts_with(from) && imported.starts_with(to));
        let may_import_backend = importer.starts_with("backend") || importer.starts_with("device");
        assert!(
            get_layer(&imported) <= get_layer(&importer)
                && !is_forbidden
                && (may_import_backend || !imported.starts_with("backend")),
            "{importer} must not import {imported}"
        );
    }
}

#[test]
fn no_files_form_an_import_cycle() {
    assert_eq!(find_cyclic_edges(read_import_edges()), BTreeSet::new());
}

#[test]
fn the_scan_follows_reexports_and_detects_a_cycle() {
    let mut edges = read_import_edges();
    for (importer, imported) in [
        ("picture::ring", "picture::layout"),
        ("pipeline::strip", "analysis::motion::flow"),
        ("backend::vulkan", "backend::vulkan::record"),
        ("capi::context", "denoiser"),
    ] {
        assert!(edges.contains(&(importer.into(), imported.into())), "{importer} imports {imported}");
    }
    edges.insert(("picture::layout".into(), "picture::ring".into()));
    assert!(find_cyclic_edges(edges).contains(&("picture::ring".into(), "picture::layout".into())));
}
