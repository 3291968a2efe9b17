//! A real PostgreSQL, on the sealed network's loopback.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::succeed;

pub(crate) struct Postgres {
    folder: TempDir,
}

impl Postgres {
    pub(crate) const URL: &str = "postgres://lasthop:database-password@127.0.0.1/postgres";

    pub(super) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let postgres = Self { folder };
        succeed(
            Command::new("cp")
                .arg("-r")
                .arg(template())
                .arg(postgres.data()),
        );
        postgres.start();
        postgres
    }

    pub(crate) fn start(&self) {
        let log = self.folder.path().join("log");
        let options = "-c unix_socket_directories= -c shared_buffers=32MB";
        succeed(
            self.control()
                .args(["start", "--options", options, "--log"])
                .arg(log),
        );
    }

    /// Stops it with no checkpoint, so that it starts again by recovering from its log.
    pub(crate) fn crash(&self) {
        succeed(self.control().args(["stop", "--mode", "immediate"]));
    }

    pub(crate) fn sql(&self, sql: &str) -> String {
        succeed(tool("psql").args([Self::URL, "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql]))
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Where the server's programs are: on the `PATH`, or where Debian puts them.
    pub(crate) fn tools() -> PathBuf {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten();
        let debian = versions.map(|version| version.unwrap().path().join("bin"));
        let path = std::env::var_os("PATH").unwrap();
        let mut folders = std::env::split_paths(&path).chain(debian);
        let found = folders.find_map(|folder| folder.join("initdb").canonicalize().ok());
        let initdb = found.expect("these tests need PostgreSQL: install Debian's `postgresql`");
        initdb.parent().unwrap().to_owned()
    }

    fn control(&self) -> Command {
        let mut command = tool("pg_ctl");
        command
            .args(["--timeout", "120", "--pgdata"])
            .arg(self.data());
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self
            .control()
            .args(["stop", "--mode", "immediate"])
            .output();
    }
}

/// A new cluster takes seconds to make, so each test copies one that is made once.
fn template() -> PathBuf {
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let version =
        succeed(tool("initdb").arg("--version")).replace(|c: char| !c.is_ascii_digit(), "");
    let template = cache.join(format!("postgres-{version}"));
    let lock = File::create(cache.join("postgres.lock")).unwrap();
    lock.lock().unwrap();
    if !template.exists() {
        let draft = TempDir::new_in(cache).unwrap();
        let options = [
            "--no-sync",
            "--no-locale",
            "--encoding=UTF8",
            "--auth=trust",
        ];
        let data = draft.path().join("data");
        succeed(
            tool("initdb")
                .args(options)
                .args(["--username", "lasthop"])
                .arg(&data),
        );
        fs::rename(data, &template).unwrap();
    }
    template
}

/// PostgreSQL wants a user who is not root and has a name, so it runs as `nobody`.
fn tool(name: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-user=65534", "--map-group=65534"]);
    command.arg(Postgres::tools().join(name));
    command
}
