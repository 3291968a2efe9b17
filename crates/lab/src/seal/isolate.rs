//! Starts a program as the first process of new user, network, mount and PID namespaces.
#![expect(
    unsafe_code,
    reason = "namespaces are entered between fork and exec, and nix has no capability calls"
)]

use std::{ffi::CStr, io, os::unix::process::CommandExt, process::Command};

use nix::{
    errno::Errno,
    fcntl::{OFlag, open},
    libc,
    sched::{CloneFlags, unshare},
    sys::{
        prctl::set_pdeathsig,
        signal::Signal,
        stat::Mode,
        wait::{WaitStatus, waitpid},
    },
    unistd::{ForkResult, Pid, fork, getegid, geteuid, write},
};

/// Makes `command` start in new namespaces. It is killed when the thread that spawned it ends,
/// and the kernel then kills everything that it started.
pub(crate) fn isolate(command: &mut Command) -> &mut Command {
    let users = format!("{INNER_ID} {} 1", geteuid());
    let groups = format!("{INNER_ID} {} 1", getegid());
    // SAFETY: `enter` makes only system calls. It neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(enter(&users, &groups)?)) }
}

/// Programs that the calling thread, or a thread it starts, runs from now on have no capabilities.
pub(super) fn keep_capabilities_from_children() -> io::Result<()> {
    Ok(ambient(libc::PR_CAP_AMBIENT_CLEAR_ALL, 0)?)
}

fn enter(users: &str, groups: &str) -> nix::Result<()> {
    unshare(
        CloneFlags::CLONE_NEWUSER
            | CloneFlags::CLONE_NEWNET
            | CloneFlags::CLONE_NEWNS
            | CloneFlags::CLONE_NEWPID
            | CloneFlags::CLONE_NEWIPC,
    )?;
    write_to(c"/proc/self/setgroups", "deny")?;
    write_to(c"/proc/self/uid_map", users)?;
    write_to(c"/proc/self/gid_map", groups)?;
    keep_capabilities_across_exec()?;
    set_pdeathsig(Signal::SIGKILL)?;

    // Only a child can be the first process of the new PID namespace.
    // SAFETY: this process has one thread, and both sides go on making only system calls.
    match unsafe { fork() }? {
        ForkResult::Child => set_pdeathsig(Signal::SIGKILL),
        ForkResult::Parent { child } => exit_as(child),
    }
}

fn write_to(path: &CStr, text: &str) -> nix::Result<()> {
    let file = open(path, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?;
    write(file, text.as_bytes()).map(drop)
}

/// A user other than root keeps only its ambient capabilities when it runs a program.
fn keep_capabilities_across_exec() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let mask = CAPABILITIES.iter().fold(0_u32, |mask, bit| mask | 1 << bit);
    let mut header = [VERSION_3, 0];
    let effective_permitted_inheritable = [[mask; 3], [0; 3]];
    // SAFETY: both arrays have the layout that capset(2) gives for version 3.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_capset,
            header.as_mut_ptr(),
            effective_permitted_inheritable.as_ptr(),
        )
    })?;
    CAPABILITIES
        .into_iter()
        .try_for_each(|capability| ambient(libc::PR_CAP_AMBIENT_RAISE, capability))
}

fn ambient(operation: libc::c_int, capability: libc::c_ulong) -> nix::Result<()> {
    let (operation, unused) = (operation as libc::c_ulong, 0 as libc::c_ulong);
    // SAFETY: every argument is an integer.
    let result =
        unsafe { libc::prctl(libc::PR_CAP_AMBIENT, operation, capability, unused, unused) };
    Errno::result(result).map(drop)
}

fn exit_as(child: Pid) -> ! {
    // `Command::spawn` returns only when every copy of its status pipe is closed.
    // SAFETY: this process never uses a descriptor again.
    unsafe { libc::syscall(libc::SYS_close_range, 0, libc::c_uint::MAX, 0) };
    let code = loop {
        match waitpid(child, None) {
            Ok(WaitStatus::Exited(_, code)) => break code,
            Err(Errno::EINTR) => {}
            _ => break 1,
        }
    };
    // SAFETY: `_exit` runs none of the handlers that belong to the parent.
    unsafe { libc::_exit(code) }
}

/// Not 0: a server that sees root, as Squid does, tries to become a user who is not mapped.
const INNER_ID: u32 = 1000;

/// `CAP_NET_ADMIN`, `CAP_NET_RAW` and `CAP_SYS_ADMIN`, over the new namespaces only.
const CAPABILITIES: [libc::c_ulong; 3] = [12, 13, 21];
