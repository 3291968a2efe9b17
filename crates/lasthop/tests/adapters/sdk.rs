//! Installs an adapter beside one version of its SDK. Downloads are kept between runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::processes::{isolated, run};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../sdks");

pub(crate) struct Sdk {
    pub(crate) language: &'static str,
    pub(crate) version: &'static str,
    /// The command lines of the examples.
    pub(crate) agent: Vec<String>,
    pub(crate) client: Vec<String>,
    place: Place,
}

impl Sdk {
    /// Installed from a git URL.
    pub(crate) fn python(version: &'static str) -> Self {
        let place = Place::new("python", version);
        let python = place.path("venv/bin/python");
        if !Path::new(&place.path("venv/bin/pip")).exists() {
            place.run(&["python3", "-m", "venv", &place.path("venv")]);
        }
        let install = [&python, "-m", "pip", "install", "--quiet"];
        let sdk = format!("a2a-sdk[http-server,grpc]=={version}");
        place.run(&[&install[..], &[&sdk, "uvicorn==0.58.0", "pytest==9.2.0"]].concat());
        let adapter = format!("{}#subdirectory=sdks/python", place.commit());
        place.run(&[&install[..], &["--force-reinstall", "--no-deps", &adapter]].concat());
        place.run(&[&python, "-m", "pip", "check"]);
        let example = |name| {
            vec![
                python.clone(),
                format!("{SOURCES}/python/examples/{name}.py"),
            ]
        };
        Self {
            language: "python",
            version,
            agent: example("agent"),
            client: example("client"),
            place,
        }
    }

    pub(crate) fn go(version: &'static str) -> Self {
        let place = Place::new("go", version);
        let sdk = "github.com/a2aproject/a2a-go/v2";
        place.run(&["go", "mod", "edit", &format!("-require={sdk}@{version}")]);
        let output = place.path("bin/");
        place.run(&[
            "go",
            "build",
            "-mod=mod",
            "-buildvcs=false",
            "-o",
            &output,
            "./examples/...",
        ]);
        let selected = place.run(&["go", "list", "-m", sdk]);
        assert_eq!(selected.trim(), format!("{sdk} {version}"));
        Self {
            language: "go",
            version,
            agent: vec![place.path("bin/agent")],
            client: vec![place.path("bin/client")],
            place,
        }
    }

    /// Packed, and installed into an application that has the examples and the tests.
    pub(crate) fn js(version: &'static str) -> Self {
        let place = Place::new("js", version);
        place.run(&["npm", "ci", "--prefer-offline"]);
        let packed = place.run(&["npm", "pack", "--silent"]);
        // With its name gone, the package can no longer import itself.
        place.run(&[
            "npm",
            "pkg",
            "delete",
            "name",
            "scripts",
            "peerDependencies",
        ]);
        let (adapter, sdk) = (
            format!("./{}", packed.trim()),
            format!("@a2a-js/sdk@{version}"),
        );
        place.run(&["npm", "install", "--prefer-offline", &adapter, &sdk]);
        let example = |name| {
            let script = place.source.join(format!("examples/{name}.mjs"));
            vec!["node".into(), script.display().to_string()]
        };
        Self {
            language: "js",
            version,
            agent: example("agent"),
            client: example("client"),
            place,
        }
    }

    pub(crate) fn own_tests(&self) -> Command {
        let mut command = match self.language {
            "python" => self.pytest("tests"),
            "go" => isolated(&["go", "test", "-count=1", "-vet=off", ".", "./proxy"]),
            _ => isolated(&["node", "--test", "test/adapter.test.mjs"]),
        };
        command.current_dir(&self.place.source);
        command
    }

    pub(crate) fn pytest(&self, tests: &str) -> Command {
        let python = self.place.path("venv/bin/python");
        isolated(&[
            &python,
            "-B",
            "-m",
            "pytest",
            "-q",
            "-pno:cacheprovider",
            tests,
        ])
    }
}

/// A directory with a fresh copy of one adapter, so that nothing is built in the checkout.
struct Place {
    root: PathBuf,
    source: PathBuf,
    /// Keeps out another run of these tests.
    _lock: File,
}

impl Place {
    fn new(language: &str, version: &str) -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("sdk-{language}-{version}"));
        fs::create_dir_all(&root).unwrap();
        let lock = File::create(root.join("lock")).unwrap();
        lock.lock().unwrap();
        let _ = fs::remove_dir_all(root.join("repository"));
        let source = root.join("repository/sdks").join(language);
        copy(&Path::new(SOURCES).join(language), &source);
        Self {
            root,
            source,
            _lock: lock,
        }
    }

    /// Makes the copy a repository, and returns its URL.
    fn commit(&self) -> String {
        let repository = self.path("repository");
        let identity = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ];
        let commit = ["commit", "--no-gpg-sign", "--no-verify", "--message=Copy"];
        for step in [&["init"][..], &["add", "."], &commit] {
            self.run(&[&["git", "-C", &repository], &identity[..], step].concat());
        }
        format!("git+file://{repository}")
    }

    fn path(&self, name: &str) -> String {
        self.root.join(name).display().to_string()
    }

    /// Installers keep the environment, which may say how to reach their registry.
    fn run(&self, line: &[&str]) -> String {
        let mut command = Command::new(line[0]);
        command.args(&line[1..]).current_dir(&self.source);
        // Set by a git hook, these would point at the developer's repository.
        for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"] {
            command.env_remove(name);
        }
        run(&mut command)
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let name = entry.file_name();
        if !entry.path().is_dir() {
            fs::copy(entry.path(), to.join(name)).unwrap();
        } else if !["node_modules", "dist", "__pycache__"].contains(&name.to_str().unwrap()) {
            copy(&entry.path(), &to.join(name));
        }
    }
}
