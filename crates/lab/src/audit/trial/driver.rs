//! The target's process, and the conversation with it.

use std::{
    io::{self, BufRead, BufReader, PipeReader, Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::{
        Arc, Mutex,
        mpsc::{self, RecvTimeoutError},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::Value;

use crate::{
    audit::protocol::{Claim, ClaimKind, Order, PushOrder},
    network::lock,
};

pub(super) struct Driver {
    process: Process,
    answers: mpsc::Receiver<Value>,
}

#[derive(Default)]
pub(super) struct Answers {
    pub(super) returned: Option<Claim>,
    pub(super) state: Option<Claim>,
}

impl Driver {
    pub(super) fn start(command: Command) -> io::Result<Self> {
        let (found, answers) = mpsc::channel();
        // A sender may print what it likes. Only an object with a `result` is an answer.
        let process = Process::start(command, move |line| {
            let answer = serde_json::from_str::<Value>(line).ok();
            let answer = answer.filter(|answer| answer.get("result").is_some());
            answer.is_some_and(|answer| found.send(answer).is_ok())
        })?;
        Ok(Self { process, answers })
    }

    /// Orders one push and, if it is queued, asks after it until it is settled.
    pub(super) fn push(&mut self, order: &PushOrder) -> (Answers, io::Result<()>) {
        let mut answers = Answers::default();
        let deadline = Instant::now() + PATIENCE;
        let mut converse = || {
            let mut claim = &*answers
                .returned
                .insert(self.ask(&Order::Push(order.clone()))?);
            while claim.result == ClaimKind::Queued {
                if Instant::now() > deadline {
                    return Err(io::Error::other(NO_ANSWER));
                }
                thread::sleep(POLL);
                let task_id = order.task_id.clone();
                claim = answers.state.insert(self.ask(&Order::State { task_id })?);
            }
            Ok(())
        };
        let outcome = converse();
        (answers, outcome)
    }

    /// Ends its input, gives it a moment to finish, and kills what is left.
    pub(super) fn stop(&mut self) {
        drop(self.process.child.stdin.take());
        wait_until(GRACE, || self.process.has_ended());
        self.process.kill();
    }

    pub(super) fn into_log(self) -> String {
        self.process.into_log()
    }

    fn ask(&mut self, order: &Order) -> io::Result<Claim> {
        let line = format!("{}\n", serde_json::to_string(order)?);
        if let Some(stdin) = &mut self.process.child.stdin {
            // If it has gone, its closed output says so below.
            let _ = stdin.write_all(line.as_bytes());
        }
        let problem = match self
            .answers
            .recv_timeout(PATIENCE)
            .map(serde_json::from_value)
        {
            Ok(Ok(claim)) => return Ok(claim),
            Ok(Err(error)) => format!("the target's answer is not understood: {error}"),
            Err(RecvTimeoutError::Timeout) => NO_ANSWER.to_owned(),
            Err(RecvTimeoutError::Disconnected) => "the target ended without an answer".to_owned(),
        };
        Err(io::Error::other(problem))
    }
}

/// A process group whose output is kept, and which is killed when this is dropped.
pub(super) struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    readers: [JoinHandle<()>; 2],
    killed: bool,
}

impl Process {
    /// Lines of standard output are logged unless `take` takes them.
    pub(super) fn start(
        mut command: Command,
        take: impl Fn(&str) -> bool + Send + 'static,
    ) -> io::Result<Self> {
        let ((stdout, to_stdout), (stderr, to_stderr)) = (io::pipe()?, io::pipe()?);
        let child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(to_stdout)
            .stderr(to_stderr)
            .spawn()?;
        let log = Arc::default();
        Ok(Self {
            child,
            readers: [read(stdout, &log, take), read(stderr, &log, |_| false)],
            log,
            killed: false,
        })
    }

    pub(super) fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub(super) fn group(&self) -> u32 {
        self.child.id()
    }

    /// What it has written since the last call.
    pub(super) fn take_log(&self) -> String {
        std::mem::take(&mut lock(&self.log))
    }

    /// Asks it to end, and waits until it has.
    pub(super) fn terminate(&mut self) {
        self.signal(Signal::SIGTERM);
        wait_until(PATIENCE, || self.has_ended());
    }

    pub(super) fn into_log(mut self) -> String {
        self.kill();
        // A process that left the group may hold the pipes open until the seal ends.
        wait_until(GRACE, || self.readers.iter().all(JoinHandle::is_finished));
        lock(&self.log).clone()
    }

    fn kill(&mut self) {
        if !std::mem::replace(&mut self.killed, true) {
            self.signal(Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }

    fn signal(&self, signal: Signal) {
        // This fails only if it has already gone.
        let _ = killpg(Pid::from_raw(self.child.id().cast_signed()), signal);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read(
    pipe: PipeReader,
    log: &Arc<Mutex<String>>,
    take: impl Fn(&str) -> bool + Send + 'static,
) -> JoinHandle<()> {
    let (mut pipe, log) = (BufReader::new(pipe), log.clone());
    thread::spawn(move || {
        let mut bytes = Vec::new();
        while let Ok(1..) = (&mut pipe)
            .take(MAX_BYTES as u64)
            .read_until(b'\n', &mut bytes)
        {
            let (line, mut log) = (String::from_utf8_lossy(&bytes), lock(&log));
            if !take(&line) && log.len() < MAX_BYTES {
                log.push_str(&line);
                if log.len() >= MAX_BYTES {
                    log.push_str("\n[the rest is left out]\n");
                }
            }
            bytes.clear();
        }
    })
}

/// Whether `condition` came true within `limit`.
pub(in crate::audit) fn wait_until(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(POLL);
    }
    true
}

pub(in crate::audit) const NO_ANSWER: &str = "the target gave no final answer within 60 seconds. \
    It must print and flush one line for each line that it reads, and its sender needs a timeout";
/// Twice the longest timeout that A2A suggests.
pub(in crate::audit) const PATIENCE: Duration = Duration::from_secs(60);
const GRACE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(10);
/// Of one line, and of one case's log.
const MAX_BYTES: usize = 64 << 10;
