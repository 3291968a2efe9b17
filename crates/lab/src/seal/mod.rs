//! The namespaces that keep the lab off the host's network, and the proof that they do.

mod files;
mod isolate;

use std::{fs, io, path::PathBuf, process, sync::Arc};

use nix::{ifaddrs::getifaddrs, net::if_::InterfaceFlags};

pub(crate) use self::{files::LAB_FOLDER, isolate::isolate};
use crate::network::Authority;

/// Proof that this process runs in namespaces of its own, with no way out.
pub(crate) struct Seal {
    /// The throwaway CA of every network behind this seal.
    pub(crate) authority: Arc<Authority>,
}

/// What a target may not see of the host, and the exceptions that it declared.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Privacy {
    pub(crate) hidden: Vec<PathBuf>,
    /// Shown read-only.
    pub(crate) exposed: Vec<PathBuf>,
}

impl Seal {
    /// Checks that [`isolate`] started this process, then gives it the lab's DNS and CA.
    ///
    /// Call it before starting threads or processes: only later ones lose the right to pass the
    /// lab's capabilities on.
    pub(crate) fn check(privacy: &Privacy) -> io::Result<Self> {
        if let Some(leak) = leak()? {
            return Err(io::Error::other(format!("the lab is not sealed: {leak}")));
        }
        isolate::keep_capabilities_from_children()?;
        files::arrange(privacy)?;
        Ok(Self {
            authority: Arc::new(Authority::new()?),
        })
    }
}

fn leak() -> io::Result<Option<String>> {
    if process::id() != 1 {
        return Ok(Some("it shares the host's processes".into()));
    }
    let users = fs::read_to_string("/proc/self/uid_map")?;
    if users.split_whitespace().skip(2).ne(["1"]) {
        return Ok(Some("it shares the host's users".into()));
    }
    // In a new network namespace even the loopback interface is down.
    let live = getifaddrs()?.find(|interface| interface.flags.contains(InterfaceFlags::IFF_UP));
    Ok(live.map(|interface| format!("interface {} is up", interface.interface_name)))
}

/// What to do where the host refuses namespaces.
pub(crate) const ADVICE: &str = "\
The lab needs unprivileged user namespaces, and never falls back to the host's network.
  Ubuntu 23.10 and later:  sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
  Other distributions:     sudo sysctl user.max_user_namespaces=15000 user.max_net_namespaces=15000
  Docker or Podman:        --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
--security-opt systempaths=unconfined";

#[cfg(test)]
mod tests {
    #[test]
    fn an_ordinary_process_is_not_sealed() {
        assert!(super::leak().unwrap().is_some());
    }
}
