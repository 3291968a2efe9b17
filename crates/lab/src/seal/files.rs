//! What the file system looks like from inside. No mount here reaches the host.

use std::{
    collections::BTreeMap,
    fs, io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
};

use nix::{
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    sys::{
        stat::Mode,
        statvfs::{FsFlags, statvfs},
    },
};

use super::Privacy;
use crate::network::NAME_SERVER;

/// Where the lab keeps its own files, in memory.
pub(crate) const LAB_FOLDER: &str = "/run/lab";

/// Points name resolution at the lab, and covers the host's processes, its service sockets and
/// whatever else is private.
pub(super) fn arrange(privacy: &Privacy) -> io::Result<()> {
    attach(None, "/", None, MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    let restricted = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    attach(Some(Path::new("proc")), "/proc", Some("proc"), restricted)?;

    // Often a link into /run, so follow it while it still leads somewhere.
    let resolv_conf = fs::canonicalize("/etc/resolv.conf")?;
    // Held open so that they can still be reached when covered, and sorted outermost first.
    let mut exposed = BTreeMap::new();
    for path in &privacy.exposed {
        let held = open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
        exposed.insert(path, held);
    }

    let hidden = privacy.hidden.iter().map(AsRef::as_ref);
    for folder in hidden.chain(["/run", "/dev/shm"].map(Path::new)) {
        if folder.is_dir() {
            cover(folder)?;
        }
    }
    fs::create_dir(LAB_FOLDER)?;
    for (path, held) in exposed {
        expose(&held, path)?;
    }

    replace(&resolv_conf, &format!("nameserver {NAME_SERVER}\n"))?;
    for (path, text) in [
        ("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n"),
        ("/etc/nsswitch.conf", "hosts: files dns\n"),
    ] {
        if Path::new(path).exists() {
            replace(Path::new(path), text)?;
        }
    }
    Ok(())
}

/// Lays an empty folder over `folder`.
fn cover(folder: impl AsRef<Path>) -> io::Result<()> {
    let source = Some(Path::new("tmpfs"));
    attach(source, folder, Some("tmpfs"), MsFlags::MS_NOSUID)
}

fn expose(held: &OwnedFd, path: &Path) -> io::Result<()> {
    let source = format!("/proc/self/fd/{}", held.as_raw_fd());
    bind(Path::new(&source), path)?;
    // A remount may not lift a restriction that the host has set.
    let current = statvfs(path)?.flags();
    let mut flags = MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY;
    flags |= MsFlags::MS_NOSUID | MsFlags::MS_NODEV;
    flags.set(MsFlags::MS_NOEXEC, current.contains(FsFlags::ST_NOEXEC));
    attach(None, path, None, flags)
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let ours = Path::new(LAB_FOLDER).join(path.file_name().unwrap_or_default());
    fs::write(&ours, text)?;
    bind(&ours, path)
}

/// Shows `source` at `target`, which is made first if it lies in a covered folder.
fn bind(source: &Path, target: &Path) -> io::Result<()> {
    if source.is_dir() {
        fs::create_dir_all(target)?;
    } else if !target.exists() {
        fs::create_dir_all(target.parent().unwrap_or(target))?;
        fs::write(target, "")?;
    }
    let flags = MsFlags::MS_BIND | MsFlags::MS_REC;
    attach(Some(source), target, None, flags)
}

fn attach(
    source: Option<&Path>,
    target: impl AsRef<Path>,
    kind: Option<&str>,
    flags: MsFlags,
) -> io::Result<()> {
    let target = target.as_ref();
    mount(source, target, kind, flags, None::<&str>).map_err(|errno| {
        let error = io::Error::from(errno);
        io::Error::new(error.kind(), format!("mount {}: {error}", target.display()))
    })
}
