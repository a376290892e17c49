//! The manual's examples run, its links lead somewhere, and the code is layered as its map says, with no import circles.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::cli_support::{Running, finish, folder};
use crate::support::signer::Signer;
use crate::support::{Daemon, PASSWORD};

const TOP: &str = env!("CARGO_MANIFEST_DIR");
/// Their `sql` blocks are for PostgreSQL, and ours are marked `surql`.
const ABOUT_POSTGRES: [&str; 4] = ["postgres.md", "cluster.md", "quickstart.md", "sql.md"];

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(Path::new(TOP).join(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| {
        if path.is_dir() {
            files(&path, extension)
        } else {
            vec![path]
        }
    };
    paths
        .flat_map(within)
        .filter(|path| path.extension().is_some_and(|own| own == extension))
        .collect()
}

/// The first group of each match.
fn found(pattern: &str, file: &Path) -> Vec<String> {
    let text = fs::read_to_string(Path::new(TOP).join(file)).unwrap();
    Regex::new(pattern)
        .unwrap()
        .captures_iter(&text)
        .map(|groups| groups[1].into())
        .collect()
}

fn blocks(language: &str, page: &Path) -> Vec<String> {
    found(&format!("(?s)```{language}\n(.*?)```"), page)
}

#[tokio::test]
async fn every_query_in_the_manual_runs() {
    let daemon = Daemon::start().await;
    let (key, mut count) = (Signer::new("ES256").verifying_key(), 0);
    for page in files("docs".as_ref(), "md") {
        let (name, mut root) = (page.file_name().unwrap().to_str().unwrap(), daemon.root().await);
        root.hello().await;
        root.must("use", serde_json::json!(["manual", name])).await;
        root.run("DEFINE TABLE item; DEFINE TABLE account").await;
        for block in blocks(
            if ABOUT_POSTGRES.contains(&name) {
                "surql"
            } else {
                "(?:sql|surql)"
            },
            &page,
        ) {
            root.run(&block.replace("-----BEGIN PUBLIC KEY-----…", &key)).await;
            count += 1;
        }
    }
    assert!(count >= 8, "only {count} examples were found");
}

#[tokio::test]
async fn every_example_of_the_command_line_runs_on_the_demo_schema() {
    let folder = folder(&[
        ("config.toml", include_str!("../../config.toml")),
        ("script.surql", "CREATE issues SET title = 'Try lqrouter'"),
        (
            "export.surql",
            &include_str!("cli_export.surql").replace("[REDACTED]", "a-key"),
        ),
    ]);
    std::os::unix::fs::symlink(Path::new(TOP).join("migrations"), folder.path().join("migrations")).unwrap();
    let daemon = Daemon::in_folder(folder).await;
    let examples = blocks("sh", "docs/cli.md".as_ref()).concat();
    assert!(examples.lines().count() >= 9);
    for line in examples.lines() {
        let mut bash = Command::new("bash");
        // `exec`, so that killing the shell ends a `watch`.
        let is_watch = line.starts_with("lqrouter watch");
        bash.args([
            "-o",
            "pipefail",
            "-c",
            &format!("{} {line}", if is_watch { "exec" } else { "" }),
        ]);
        let binary = PathBuf::from(Daemon::command(&daemon.path("")).get_program());
        bash.current_dir(daemon.path(""))
            .env("LQROUTER_AUTH__ROOT_PASSWORD", PASSWORD);
        bash.env(
            "PATH",
            format!(
                "{}:{}",
                binary.parent().unwrap().display(),
                std::env::var("PATH").unwrap()
            ),
        );
        if is_watch {
            Running::start(&mut bash)
                .until(|out, messages| out.contains("ready") || messages.contains("Following"))
                .await;
        } else {
            finish(&mut bash, "").await.succeeded();
        }
    }
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_every_page() {
    let (readme, mut pages) = (Path::new(TOP).join("README.md"), files("docs".as_ref(), "md"));
    let links = |page: &Path| found(r"\]\(([^):]+)\)", page);
    for page in &pages {
        assert!(
            links(&readme).iter().any(|link| page.ends_with(link)),
            "the README lacks {}",
            page.display()
        );
    }
    pages.extend([readme, Path::new(TOP).join("CONTRIBUTING.md")]);
    for (page, link) in pages
        .iter()
        .flat_map(|page| links(page).into_iter().map(move |link| (page, link)))
    {
        let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
        let target = if file.is_empty() {
            page.clone()
        } else {
            page.with_file_name(file)
        };
        let slug = |heading: &String| {
            heading
                .to_lowercase()
                .replace(' ', "-")
                .replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
        };
        let has_anchor = || {
            found("(?m)^#+ (.*)$", &target)
                .iter()
                .any(|heading| slug(heading) == anchor)
        };
        assert!(
            target.exists() && (anchor.is_empty() || has_anchor()),
            "{} links to {link}",
            page.display()
        );
    }
}

#[test]
fn each_folder_imports_only_from_those_above_it_and_each_module_says_what_it_is_for() {
    let layers = found(r"(?m)^\| `(\w+)` \|", "docs/architecture.md".as_ref());
    let rank = |name: &str| layers.iter().position(|layer| layer == name);
    for file in files("src".as_ref(), "rs") {
        let path = file.strip_prefix(Path::new(TOP).join("src")).unwrap();
        assert!(
            !found(r"\A(//! )", &file).is_empty(),
            "{} does not say what it is for",
            path.display()
        );
        // The files beside the folders are below them all.
        let folder = path
            .parent()
            .unwrap()
            .iter()
            .next()
            .map(|folder| folder.to_str().unwrap());
        let own = folder.map(|name| rank(name).unwrap_or_else(|| panic!("docs/architecture.md lacks `{name}`")));
        let paths = found(r"\bcrate::(\w+|\{[^;]*)", &file);
        for name in paths
            .iter()
            .flat_map(|path| path.split(['{', ',', '}']))
            .filter_map(|path| path.split("::").next())
        {
            assert!(
                path == "main.rs" || rank(name.trim()) <= own,
                "{} imports from `{name}`",
                path.display()
            );
        }
    }
}

/// A module's names for other items, and the paths that its code mentions. Comments and tests are left out.
#[derive(Default)]
struct Module {
    imports: BTreeMap<String, String>,
    mentions: BTreeSet<String>,
}

impl Module {
    fn read(file: &Path) -> Self {
        let regex = |pattern| Regex::new(pattern).unwrap();
        let text = fs::read_to_string(file).unwrap();
        let code = regex(r"//.*|#\[cfg\(test\)\]\s*mod \w+ \{(?s:.*)").replace_all(&text, "");
        let use_item = regex(r"(?m)^ *(pub\S* )?use ([^;]*);");
        let mut module = Self::default();
        for groups in use_item.captures_iter(&code) {
            for path in expand(&groups[2]) {
                let path = path.trim_end_matches("::self");
                let (path, alias) = path.split_once(" as ").unwrap_or((path, path));
                let name = alias.rsplit("::").next().unwrap();
                module.imports.insert(name.into(), path.into());
                // To re-export an item is not to use it.
                if groups.get(1).is_none() {
                    module.mentions.insert(path.into());
                }
            }
        }
        let body = use_item.replace_all(&code, "");
        for path in regex(r"[a-zA-Z0-9_]+(::[a-zA-Z0-9_]+)*").find_iter(&body) {
            module.mentions.insert(path.as_str().into());
        }
        module
    }
}

/// Turns `a::{b, c::{d}}` into `a::b` and `a::c::d`.
fn expand(tree: &str) -> Vec<String> {
    let Some((before, rest)) = tree.rsplit_once('{') else {
        return tree
            .split(',')
            .map(str::trim)
            .filter(|path| !path.is_empty())
            .map(String::from)
            .collect();
    };
    let (inner, after) = rest.split_once('}').unwrap();
    let (before, prefix) = before.split_at(before.rfind([',', '{']).map_or(0, |at| at + 1));
    let paths: Vec<_> = expand(inner).iter().map(|path| format!("{prefix}{path}")).collect();
    expand(&format!("{before}{}{after}", paths.join(",")))
}

/// Follows a path through imports and re-exports. Gives the module that it leads to, and whether it names an item there.
fn resolve(modules: &BTreeMap<PathBuf, Module>, from: &Path, path: &str) -> (PathBuf, bool) {
    let mut at = from.to_path_buf();
    for name in path.split("::") {
        let import = modules.get(&at).and_then(|module| module.imports.get(name));
        match (name, import) {
            ("crate", _) => at.clear(),
            ("super", _) => _ = at.pop(),
            ("self", _) => {}
            _ if modules.contains_key(&at.join(name)) => at.push(name),
            // `use uuid::{self, Uuid}` names another crate, and would lead back to itself.
            (_, Some(import)) if import.split("::").next() != Some(name) => match resolve(modules, &at, import) {
                (module, false) => at = module,
                item => return item,
            },
            _ => return (at, true),
        }
    }
    (at, false)
}

#[test]
fn the_files_of_a_folder_import_each_other_in_one_direction() {
    const FOLDERS: [&str; 4] = ["router", "server", "store", "cli"];
    let mut modules = BTreeMap::new();
    for file in FOLDERS
        .iter()
        .flat_map(|folder| files(&Path::new("src").join(folder), "rs"))
    {
        let mut name = file
            .strip_prefix(Path::new(TOP).join("src"))
            .unwrap()
            .with_extension("");
        if name.ends_with("mod") {
            name.pop();
        }
        modules.insert(name, Module::read(&file));
    }
    let mut edges = BTreeSet::new();
    for (from, module) in &modules {
        for path in &module.mentions {
            let (to, is_item) = resolve(&modules, from, path);
            if is_item && to != *from {
                edges.insert((from.clone(), to));
            }
        }
    }
    assert!(edges.contains(&("server/socket".into(), "server/rpc/client".into())));
    // An import is in a circle only if another leads to its start, and another on from its end.
    loop {
        let (starts, ends): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| ends.contains(from) && starts.contains(to));
        if edges.len() == before {
            break;
        }
    }
    assert!(edges.is_empty(), "these imports form circles: {edges:?}");
}
