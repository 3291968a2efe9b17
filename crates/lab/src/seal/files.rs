//! What the file system looks like from inside. No mount here reaches the host.

use std::{fs, io, path::Path};

use nix::mount::{MsFlags, mount};

use crate::network::NAME_SERVER;

/// Points name resolution at the lab, and covers the host's processes and service sockets.
pub(super) fn replace_system_files() -> io::Result<()> {
    attach(None, "/", None, MsFlags::MS_REC | MsFlags::MS_PRIVATE)?;
    let restricted = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    attach(Some(Path::new("proc")), "/proc", Some("proc"), restricted)?;

    // Often a link into /run, so follow it while it still leads somewhere.
    let resolv_conf = fs::canonicalize("/etc/resolv.conf")?;
    cover("/run")?;
    cover("/dev/shm")?;
    fs::create_dir("/run/lab")?;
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

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let ours = Path::new("/run/lab").join(path.file_name().unwrap_or_default());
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
