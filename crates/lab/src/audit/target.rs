//! A target: the file that says how to install and start a sender.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Error,
    built_in::{BUILT_IN, Files},
    case::{Case, Feature},
    server::{self, Server},
};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Target {
    pub(super) name: String,
    pub(super) description: Option<String>,
    /// The package under test.
    pub(super) sdk: Option<String>,
    /// The version to install.
    pub(super) version: Option<String>,
    /// A shell script that runs on the host, before the seal.
    pub(super) setup: Option<String>,
    /// A shell script that prints the version as installed.
    pub(super) installed: Option<String>,
    /// A shell script that runs inside the seal, once for each case unless it is a server.
    pub(super) command: String,
    #[serde(default)]
    pub(super) expose: Vec<PathBuf>,
    #[serde(default)]
    features: Vec<Feature>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    /// More variables, set only where the sender is meant to use a proxy.
    #[serde(default)]
    pub(super) proxy_env: BTreeMap<String, String>,
    /// More variables, set only behind the guard.
    #[serde(default)]
    pub(super) guard_env: BTreeMap<String, String>,
    /// Set if the command starts a server, to be driven from outside.
    pub(super) server: Option<Server>,
    #[serde(default, rename = "configuration")]
    pub(super) configurations: Vec<Configuration>,
    #[serde(skip)]
    pub(super) source: Source,
}

/// One way to build the sender.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Configuration {
    pub(super) name: String,
    /// How the sender is built, for the report.
    pub(super) built: Option<String>,
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    #[serde(default)]
    features: Vec<Feature>,
    /// If any are given, it runs only these.
    #[serde(default)]
    pub(super) cases: Vec<String>,
}

/// Where a target's files are.
#[derive(Clone, Default)]
pub(super) enum Source {
    /// It has none.
    #[default]
    Nowhere,
    /// In this binary, as names and contents.
    Embedded(Files),
    /// In the folder of the user's target file.
    Folder(PathBuf),
}

impl Target {
    pub(super) fn built_in() -> Result<Vec<Self>, Error> {
        let parse = |&(text, files): &(&str, Files)| {
            let mut target = Self::parse(text).map_err(Error::file("targets".as_ref()))?;
            if target.setup.is_some() {
                target.source = Source::Embedded(files);
            }
            Ok(target)
        };
        BUILT_IN.iter().map(parse).collect()
    }

    /// The targets that `--target` names, with only the configurations that `--configuration` does.
    pub(super) fn select(names: &[String], configurations: &[String]) -> Result<Vec<Self>, Error> {
        let mut targets = match names {
            [] => vec![Self::find("lasthop")?],
            names => Result::from_iter(names.iter().map(|name| Self::find(name)))?,
        };
        let mut seen = BTreeSet::new();
        if let Some(twice) = (targets.iter()).find(|one| !seen.insert((&one.name, &one.version))) {
            let name = &twice.name;
            return Err(Error::Usage(format!(
                "two targets are called {name} and have one version. Drop one, or change its `name`"
            )));
        }
        if configurations.is_empty() {
            return Ok(targets);
        }

        let all = targets.iter().flat_map(|target| &target.configurations);
        let all: Vec<_> = all.map(|one| one.name.as_str()).collect();
        let same = |one: &str, other: &str| one.eq_ignore_ascii_case(other.trim());
        if let Some(name) =
            (configurations.iter()).find(|name| !all.iter().any(|one| same(one, name)))
        {
            let all = all.join(", ");
            return Err(Error::Usage(format!(
                "there is no configuration {name:?}, only {all}"
            )));
        }
        targets.retain_mut(|target| {
            let wanted =
                |one: &Configuration| configurations.iter().any(|name| same(&one.name, name));
            target.configurations.retain(wanted);
            !target.configurations.is_empty()
        });
        Ok(targets)
    }

    /// The paths that fit any of `patterns`, or all. A sender has one, which is `None`.
    pub(super) fn paths(&self, patterns: &[String]) -> Vec<Option<server::Path>> {
        let Some(server) = &self.server else {
            return vec![None];
        };
        let wanted = |path: &server::Path| {
            patterns.is_empty() || patterns.iter().any(|one| path.matches(one))
        };
        server
            .paths()
            .into_iter()
            .filter(wanted)
            .map(Some)
            .collect()
    }

    /// Every pattern must pick a path, and every server must keep one.
    pub(super) fn check_paths(targets: &[Self], patterns: &[String]) -> Result<(), Error> {
        let all = targets.iter().flat_map(|target| target.paths(&[]));
        let all: Vec<_> = all.flatten().collect();
        let stray = (patterns.iter()).find(|one| !all.iter().any(|path| path.matches(one)));
        let emptied = targets.iter().find(|one| one.paths(patterns).is_empty());
        let all: BTreeSet<_> = all.iter().map(ToString::to_string).collect();
        let all = Vec::from_iter(all).join(", ");
        Err(Error::Usage(match (stray, emptied) {
            (Some(_), _) if all.is_empty() => "--path needs a target that is a server".to_owned(),
            (Some(pattern), _) => format!("there is no path {pattern:?}, only {all}"),
            (None, Some(target)) => format!("--path names no path of {}", target.name),
            (None, None) => return Ok(()),
        }))
    }

    pub(super) fn can(&self, configuration: &Configuration, feature: Feature) -> bool {
        // An agent is always called by two callers, so it can always be asked whose task it is.
        let is_agent = self.server.as_ref().is_some_and(Server::is_agent);
        (is_agent && feature == Feature::Owners)
            || self.features.contains(&feature)
            || configuration.features.contains(&feature)
    }

    fn find(spec: &str) -> Result<Self, Error> {
        let (name, version) = match spec.rsplit_once('@') {
            Some((name, version)) if !Path::new(spec).exists() => (name, Some(version)),
            _ => (spec, None),
        };
        let built_in = Self::built_in()?;
        let mut all = built_in.iter();
        let mut target = match all.find(|one| one.name.eq_ignore_ascii_case(name.trim())) {
            Some(target) => target.clone(),
            None if Path::new(name).exists() => Self::read(Path::new(name))?,
            None => {
                let names: Vec<_> = built_in.into_iter().map(|target| target.name).collect();
                let names = names.join(", ");
                let message = format!("{name:?} is neither a file nor a built-in target ({names})");
                return Err(Error::Usage(message));
            }
        };
        if let Some(version) = version {
            if target.setup.is_none() {
                let message = format!("{name} has no set-up step, so it has only one version");
                return Err(Error::Usage(message));
            }
            check_word("the version", version).map_err(Error::Usage)?;
            target.version = Some(version.to_owned());
        }
        Ok(target)
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let path = match path.is_dir() {
            true => &path.join("target.toml"),
            false => path,
        };
        let file = fs::canonicalize(path).map_err(Error::file(path))?;
        if fs::metadata(&file).map_err(Error::file(path))?.len() > MAX_FILE_BYTES {
            return Err(Error::file(path)("a target file is TOML of at most 1 MiB"));
        }
        let text = fs::read_to_string(&file).map_err(Error::file(path))?;
        let mut target = Self::parse(&text).map_err(Error::file(path))?;
        target.source = Source::Folder(file.parent().unwrap_or(&file).to_owned());
        Ok(target)
    }

    fn parse(text: &str) -> Result<Self, String> {
        // The shell would take a carriage return in a script for part of a word.
        let text = text.replace("\r\n", "\n");
        let mut target: Self = toml::from_str(&text).map_err(|error| error.to_string())?;
        if target.configurations.is_empty() {
            target.configurations.push(Configuration {
                name: "default".to_owned(),
                ..Configuration::default()
            });
        }
        check_word("`name`", &target.name)?;
        if let Some(version) = &target.version {
            check_word("`version`", version)?;
        }
        let mut seen = BTreeSet::new();
        for Configuration { name, cases, .. } in &target.configurations {
            if !cases.is_empty() {
                Case::select(cases).map_err(|error| error.to_string())?;
            }
            check_word("a configuration's `name`", name)?;
            if !seen.insert(name) {
                return Err(format!("two configurations are called {name}. Rename one"));
            }
        }
        target.server.iter().try_for_each(Server::check)?;
        let mut seen = BTreeSet::new();
        for name in target.paths(&[]).iter().flatten().map(ToString::to_string) {
            check_word("a path's `name`", &name)?;
            if let Some(name) = seen.replace(name) {
                return Err(format!("two paths are called {name}. Rename one"));
            }
        }
        Ok(target)
    }
}

/// These words become parts of file names.
fn check_word(what: &str, word: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c);
    let starts_well = word.starts_with(|c: char| c.is_ascii_alphanumeric());
    if starts_well && word.len() <= 64 && word.chars().all(allowed) {
        return Ok(());
    }
    Err(format!(
        "{what} is {word:?}. Use at most 64 letters, digits and . _ + -, starting with a letter or digit"
    ))
}

const MAX_FILE_BYTES: u64 = 1 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_gives_the_same_script() {
        let target = Target::parse("\u{feff}name = 'x'\r\ncommand = '''\r\na\r\nb'''\r\n");
        assert_eq!(target.map(|target| target.command), Ok("a\nb".to_owned()));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("name = 'x'", "command"),
            ("name = 'x'\ncomand = 'y'", "line 2"),
            ("name = '../x'\ncommand = 'y'", "letters, digits"),
            ("name = 'x'\ncommand = 'y'\nfeatures = ['jwts']", "`jwt`"),
            (
                "name = 'x'\ncommand = 'y'\nserver.port = 8080",
                "Choose another",
            ),
            (
                "name = 'x'\ncommand = 'y'\nserver = { port = 1, credentials = ['a'] }",
                "two Authorization",
            ),
        ] {
            let problem = Target::parse(text).err().unwrap();
            assert!(problem.contains(cause), "{problem}");
        }
    }
}
