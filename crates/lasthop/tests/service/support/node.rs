//! One `lasthop serve` process.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use super::{ADMIN_KEY, AGENT_KEY, Api, eventually, succeed};

/// Dropping it is `kill -9`.
pub(crate) struct Node {
    process: Child,
    port: u16,
    log: PathBuf,
}

impl Node {
    pub(crate) fn start(mut command: Command, port: u16, log: PathBuf) -> Self {
        let file = File::options()
            .create(true)
            .append(true)
            .open(&log)
            .unwrap();
        let earlier = file.metadata().unwrap().len() as usize;
        let printed = File::create(log.with_extension("out")).unwrap();
        let process = command
            .stdin(Stdio::piped())
            .stdout(printed)
            .stderr(file)
            .spawn()
            .unwrap();
        let mut node = Self { process, port, log };
        eventually("the node listen", || {
            assert_eq!(
                node.process.try_wait().unwrap(),
                None,
                "the node did not start"
            );
            node.log()[earlier..].contains("listening")
        });
        node
    }

    pub(crate) fn anonymous(&self) -> Api {
        Api::at(self.port)
    }

    /// The agent `bot`, acting for nobody in particular.
    pub(crate) fn agent(&self) -> Api {
        self.anonymous().key(AGENT_KEY)
    }

    /// The agent `bot`, acting for the owner `acme`.
    pub(crate) fn acme(&self) -> Api {
        self.agent().owner("acme")
    }

    pub(crate) fn admin(&self) -> Api {
        self.anonymous().key(ADMIN_KEY)
    }

    /// The value of one series, such as `lasthop_backlog`.
    pub(crate) fn metric(&self, series: &str) -> f64 {
        let metrics = self.admin().get("/metrics").text;
        let mut values = metrics
            .lines()
            .filter_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        values
            .next()
            .unwrap_or_else(|| panic!("no {series} in {metrics}"))
            .parse()
            .unwrap()
    }

    /// Everything that nodes on this port have logged.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into()
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        succeed(Command::new("sh").args(["-c", &kill]));
    }

    /// Sends SIGHUP, and waits for it to be dealt with.
    pub(crate) fn reload(&self) {
        let reloads = || self.log().matches("reload").count();
        let before = reloads();
        self.signal("HUP");
        eventually("the reload", || reloads() > before);
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("the node exit", || {
            self.process.try_wait().unwrap().is_some()
        });
        self.process.wait().unwrap()
    }

    pub(crate) fn id(&self) -> u32 {
        self.process.id()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            let log = self.log();
            let last = log.lines().rev().take(30).collect::<Vec<_>>();
            last.iter()
                .rev()
                .for_each(|line| eprintln!("{}: {line}", self.port));
        }
    }
}
