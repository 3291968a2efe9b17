//! A measured process, and what the kernel says that it uses.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tokio::time::sleep;

use crate::wire::Link;

/// Dropping it kills the process and removes its folder.
pub(crate) struct Process {
    pub(crate) name: &'static str,
    pub(crate) child: Child,
    id: u32,
    folder: TempDir,
}

impl Process {
    /// Runs `command` in a new folder that holds `files`. Its standard error is a real file there.
    pub(crate) fn start(
        name: &'static str,
        command: &mut Command,
        home: &Path,
        files: &[(&str, &str)],
    ) -> Result<Self> {
        let folder = TempDir::with_prefix_in("run-", home)?;
        for (file, text) in files {
            fs::write(folder.path().join(file), text)?;
        }
        let log = File::create(folder.path().join("stderr"))?;
        let child = command.current_dir(&folder).stderr(log).kill_on_drop(true);
        let child = child.spawn().context(format!("cannot start {name}"))?;
        let id = child.id().context("a new process has an id")?;
        Ok(Self {
            name,
            child,
            id,
            folder,
        })
    }

    pub(crate) async fn listens_on(&mut self, address: SocketAddr) -> Result<()> {
        until("the port to open", async || {
            if self.child.try_wait()?.is_some() {
                bail!("{} stopped: {}", self.name, self.log());
            }
            Ok(Link::open(address).await.is_ok())
        })
        .await
    }

    pub(crate) async fn signal(&self, name: &str) -> Result<()> {
        let script = format!("kill -{name} {}", self.id);
        let status = Command::new("sh").args(["-c", &script]).status().await?;
        ensure!(status.success(), "{} is gone", self.name);
        Ok(())
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.file("stderr")).unwrap_or_default()
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Seconds in user and kernel mode, with those of its children.
    pub(crate) fn cpu(&self) -> Result<f64> {
        Ok(ticks(self.id)? as f64 / TICKS_PER_SECOND)
    }

    pub(crate) fn resident_kib(&self) -> Result<f64> {
        self.status("VmRSS:")
    }

    pub(crate) fn peak_resident_kib(&self) -> Result<f64> {
        self.status("VmHWM:")
    }

    pub(crate) fn descriptors(&self) -> Result<usize> {
        Ok(fs::read_dir(format!("/proc/{}/fd", self.id))?.count())
    }

    fn status(&self, field: &str) -> Result<f64> {
        number_after(&format!("/proc/{}/status", self.id), field)
    }
}

/// Polls `condition`, for two minutes at most.
pub(crate) async fn until(
    what: &str,
    mut condition: impl AsyncFnMut() -> Result<bool>,
) -> Result<()> {
    let started = Instant::now();
    while !condition().await? {
        ensure!(
            started.elapsed().as_secs() < 120,
            "gave up waiting for {what}"
        );
        sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}

pub(crate) fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

pub(crate) fn descriptor_limit() -> Result<usize> {
    Ok(number_after("/proc/self/limits", "Max open files")? as usize)
}

fn number_after(path: &str, label: &str) -> Result<f64> {
    let text = fs::read_to_string(path)?;
    let rest = text.lines().find_map(|line| line.strip_prefix(label));
    let number = rest.and_then(|rest| rest.split_whitespace().next());
    Ok(number.context(format!("{path} has no {label}"))?.parse()?)
}

fn ticks(id: u32) -> Result<u64> {
    let stat = fs::read_to_string(format!("/proc/{id}/stat"))?;
    let (_, fields) = stat.rsplit_once(')').context("an unreadable stat line")?;
    // utime, stime, cutime and cstime, in proc_pid_stat(5).
    let times = fields.split_whitespace().skip(11).take(4);
    let own = times.map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children"))?;
    // One that has just ended is in its parent's count.
    let children = children.split_whitespace();
    let children = children.filter_map(|child| ticks(child.parse().ok()?).ok());
    Ok(own + children.sum::<u64>())
}

const TICKS_PER_SECOND: f64 = 100.0;
