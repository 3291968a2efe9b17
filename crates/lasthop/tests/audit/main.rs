//! `lasthop audit`, as a user runs it. Needs python3, go, npm and util-linux's `unshare`.
#![cfg(target_os = "linux")]
#![expect(clippy::unwrap_used, reason = "a test's helpers may panic too")]

mod faulty;
mod itself;
mod paths;
mod reports;
mod sdks;
mod seal;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

/// A finished audit, and the folder that it ran in.
struct Audit {
    code: i32,
    stdout: String,
    stderr: String,
    report: Value,
    folder: TempDir,
}

impl Audit {
    /// Runs `lasthop audit` with these space-separated arguments, in an empty folder.
    fn run(args: &str) -> Self {
        Self::finish(command(args))
    }

    fn finish(mut command: Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let output = command.current_dir(&folder).output().unwrap();
        let report = fs::read(folder.path().join("lasthop-audit/report.json"));
        let audit = Self {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
            report: report.map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap()),
            folder,
        };
        println!("{}{}", audit.stdout, audit.stderr);
        audit
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join("lasthop-audit").join(name)
    }

    /// The results of one column, such as `default` or `default + guard`.
    fn results(&self, column: &str) -> Vec<&Value> {
        let configuration = column.trim_end_matches(" + guard");
        let all = self.report["results"].as_array().unwrap().iter();
        let results: Vec<_> = all
            .filter(|result| result["configuration"] == configuration)
            .filter(|result| result["guarded"] == (configuration != column))
            .collect();
        assert!(!results.is_empty(), "no column {column}");
        results
    }

    fn result(&self, column: &str, case: &str) -> &Value {
        let mut results = self.results(column).into_iter();
        results.find(|result| result["case"] == case).unwrap()
    }

    /// The push that a case is about.
    fn probe(&self, column: &str, case: &str) -> &Value {
        let pushes = self.result(column, case)["pushes"].as_array().unwrap();
        pushes.last().unwrap()
    }

    /// Every finding as `case fault`, and every unsettled case as `case inconclusive`.
    fn findings(&self, column: &str) -> BTreeSet<String> {
        let mut all = BTreeSet::new();
        for result in self.results(column) {
            let findings = result["findings"].as_array().unwrap().iter();
            let faults = findings.map(|finding| text(&finding["fault"]));
            let unsettled = result["trouble"].as_str().map(|_| "inconclusive");
            let case = text(&result["case"]);
            all.extend(
                faults
                    .chain(unsettled)
                    .map(|fault| format!("{case} {fault}")),
            );
        }
        all
    }
}

fn command(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lasthop"));
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("audit");
    command
        .arg("audit")
        .args(args.split_whitespace())
        .env("LASTHOP_AUDIT_CACHE", cache);
    command
}

/// A folder that holds a target whose command is this shell script.
fn shell_target(settings: &str, script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let toml = format!("name = 'mine'\n{settings}\ncommand = '''\n{script}\n'''");
    fs::write(folder.path().join("target.toml"), toml).unwrap();
    folder
}

fn command_for(target: impl AsRef<Path>, args: &str) -> Command {
    let mut command = command(args);
    command.arg("--target").arg(target.as_ref());
    command
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The findings of one fault in these space-separated cases.
fn expect(fault: &str, cases: &str) -> BTreeSet<String> {
    let cases = cases.split_whitespace();
    cases.map(|case| format!("{case} {fault}")).collect()
}
