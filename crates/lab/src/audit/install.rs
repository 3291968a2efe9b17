//! A target's set-up, which runs on the host and may use its network.

use std::{
    env,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::{
    Audit, Error,
    report::printable,
    target::{Source, Target},
};
use crate::seal::Privacy;

/// A target that is ready to run.
#[derive(Serialize, Deserialize)]
pub(super) struct Installed {
    pub(super) target: Target,
    /// As installed, which need not be as asked for.
    pub(super) version: String,
    pub(super) lasthop: PathBuf,
    folder: PathBuf,
    cache: Option<PathBuf>,
    pub(super) privacy: Privacy,
}

pub(super) fn install(target: Target, audit: &Audit) -> Result<Installed, Error> {
    let cache = (target.setup.as_ref()).map(|_| cache_folder(&target, audit));
    let cache = cache.transpose()?;
    let folder = match (&target.source, &cache) {
        (Source::Folder(folder), _) | (_, Some(folder)) => folder.clone(),
        _ => PathBuf::from("/"),
    };
    let mut installed = Installed {
        version: target.version.clone().unwrap_or("unknown".into()),
        target,
        lasthop: audit.lasthop.clone(),
        folder,
        cache,
        privacy: Privacy::default(),
    };
    installed.prepare().map_err(|error| Error::Setup {
        target: installed.target.name.clone(),
        problem: error.to_string(),
    })?;
    Ok(installed)
}

impl Installed {
    /// `script` as the target's scripts are run: in its folder, with the lab's variables.
    pub(super) fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-ec", script])
            .current_dir(&self.folder)
            .env("LASTHOP", &self.lasthop)
            .envs(self.target.version.iter().map(|v| ("LAB_VERSION", v)))
            .envs(self.cache.iter().map(|cache| ("LAB_CACHE", cache)));
        command
    }

    fn prepare(&mut self) -> io::Result<()> {
        // Another audit may be installing the same thing.
        let lock = self
            .cache
            .as_ref()
            .map(|cache| File::create(cache.join(".lock")));
        let lock = lock.transpose()?;
        lock.iter().try_for_each(File::lock)?;
        if let (Some(script), Some(cache)) = (&self.target.setup, &self.cache) {
            self.set_up(script, cache)?;
        }
        if let Some(script) = &self.target.installed {
            let output = self.run_on_host(script, "`installed`")?;
            let line = output.lines().next().unwrap_or("unknown").trim();
            self.version = printable(line).chars().take(64).collect();
        }
        self.privacy = self.privacy()?;
        Ok(())
    }

    fn set_up(&self, script: &str, cache: &Path) -> io::Result<()> {
        let done = cache.join(".done");
        if let Source::Embedded(files) = self.target.source {
            if done.exists() && self.target.version.as_deref() != Some("latest") {
                return Ok(());
            }
            for (name, contents) in files {
                let file = cache.join(name);
                fs::create_dir_all(file.parent().unwrap_or(cache))?;
                fs::write(file, contents)?;
            }
        }
        let spinner = ProgressBar::new_spinner();
        spinner.set_message(format!("setting up {} {}", self.target.name, self.version));
        spinner.enable_steady_tick(Duration::from_millis(120));
        let outcome = self.run_on_host(script, "`setup`");
        spinner.finish_and_clear();
        outcome?;
        fs::write(done, "")
    }

    fn run_on_host(&self, script: &str, step: &str) -> io::Result<String> {
        let output = self.shell(script).stdin(Stdio::null()).output()?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        if output.status.success() {
            return Ok(stdout.into_owned());
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        let lines: Vec<_> = stdout
            .lines()
            .chain(stderr.lines())
            .map(printable)
            .collect();
        let end = lines[lines.len().saturating_sub(20)..].join("\n  ");
        let message = format!("{step} ended with {}:\n  {end}", output.status);
        Err(io::Error::other(message))
    }

    fn privacy(&self) -> io::Result<Privacy> {
        let home = env::home_dir().and_then(|home| fs::canonicalize(home).ok());
        let home = home.filter(|home| home.parent().is_some());
        let mut hidden = Vec::from(["/home", "/root", "/tmp", "/var/tmp"].map(PathBuf::from));
        hidden.extend(home.clone());

        let mut wanted = vec![self.lasthop.clone()];
        if hidden.contains(&self.folder) {
            // A target file saved straight in such a folder does not bring the whole of it along.
            for entry in fs::read_dir(&self.folder)?.flatten() {
                if entry.path().is_file() && !entry.file_name().as_encoded_bytes().starts_with(b".")
                {
                    wanted.push(entry.path());
                }
            }
        } else if self.folder.parent().is_some() {
            wanted.push(self.folder.clone());
        }
        for path in &self.target.expose {
            wanted.push(match (path.strip_prefix("~"), &home) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => self.folder.join(path),
            });
        }
        if let Some(cache) = &self.cache {
            let found_by_setup = fs::read_to_string(cache.join("expose")).unwrap_or_default();
            wanted.extend(found_by_setup.lines().map(|line| cache.join(line)));
            wanted.push(cache.clone());
        }

        let mut exposed = Vec::new();
        for path in &wanted {
            let real = fs::canonicalize(path).map_err(|error| {
                io::Error::other(format!("cannot expose {}: {error}", path.display()))
            })?;
            exposed.push(real);
        }
        // A link may be hidden as well as what it leads to.
        wanted.retain(|link| !exposed.iter().any(|real| link.starts_with(real)));
        exposed.extend(wanted);
        exposed.retain(|path| {
            let mut covered = hidden
                .iter()
                .map(PathBuf::as_path)
                .chain([Path::new("/run")]);
            covered.any(|folder| path.starts_with(folder))
        });
        Ok(Privacy { hidden, exposed })
    }
}

/// A built-in target's folder changes with its files. A user's own keeps one, and is set up on
/// every run, because only its own tools know what is out of date.
fn cache_folder(target: &Target, audit: &Audit) -> Result<PathBuf, Error> {
    let xdg = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty());
    let usual = (xdg.map(PathBuf::from)).or_else(|| Some(env::home_dir()?.join(".cache")));
    let root = (audit.cache.clone()).or_else(|| Some(usual?.join("lasthop/audit")));
    let root = root.ok_or(Error::Usage("there is no home folder. Give --cache".into()))?;

    let mut hasher = DefaultHasher::new();
    match &target.source {
        Source::Embedded(files) => (files, &target.setup).hash(&mut hasher),
        Source::Folder(folder) => folder.hash(&mut hasher),
        Source::Nowhere => {}
    }
    let version = target.version.as_deref().unwrap_or("any");
    // `go-agent` and `go-lasthop` share one install.
    let name = match (&target.source, target.name.split_once('-')) {
        (Source::Embedded(_), Some((language, _))) => language,
        _ => &target.name,
    };
    let folder = root.join(format!("{name}-{version}-{:016x}", hasher.finish()));
    fs::create_dir_all(&folder)
        .and_then(|()| fs::canonicalize(&folder))
        .map_err(|error| Error::file(&root)(format!("{error}. Name another folder with --cache")))
}
