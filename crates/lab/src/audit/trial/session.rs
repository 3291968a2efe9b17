//! Many trials against one running server.
//!
//! A server can take seconds to start, so the cases that give it the same environment share one.
//! Between two of them the receivers close every connection, and they, DNS and the capture forget
//! what was scripted and seen. Every push has a task of its own.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{
    Record, Trial,
    driver::{Answers, Process, wait_until},
    guard::Guard,
    launch::Launcher,
    observe::Window,
    order, scheduler,
    stage::Stage,
};
use crate::{
    audit::{
        case::{Expect, Push, Role},
        credentials::SigningKey,
        evidence::Observed,
        hosts::{self, REPLACED},
        protocol::{Claim, ClaimKind, PushOrder},
        server::{Client, Ledger, Path, Running, Sent, Server},
    },
    network::Receiver,
    seal::LAB_FOLDER,
};

/// Runs `trials`, which share an environment, and hands `report` each one's index and record.
pub(in crate::audit) fn run_session(
    server: &Server,
    trials: &[Trial<'_>],
    report: impl Fn(usize, Record) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let (mut reported, mut processes) = (0, Vec::new());
    let outcome = super::on_own_thread(|| {
        conduct(server, trials, &mut processes, |record| {
            reported += 1;
            report(reported - 1, record)
        })
    });
    let Err(error) = outcome else {
        return Ok(());
    };
    let log: String = processes.into_iter().map(Process::into_log).collect();
    (reported..trials.len()).try_for_each(|index| {
        let mut record = Record::not_run(&error.to_string());
        record.evidence.log.clone_from(&log);
        report(index, record)
    })
}

fn conduct(
    server: &Server,
    trials: &[Trial<'_>],
    processes: &mut Vec<Process>,
    mut report: impl FnMut(Record) -> io::Result<()>,
) -> io::Result<()> {
    let Some(first) = trials.first() else {
        return Ok(());
    };
    let scratch = tempfile::tempdir_in(LAB_FOLDER)?;
    let cases: Vec<_> = trials.iter().map(|trial| trial.case).collect();
    let mut stage = Stage::set(first.seal, first.case, &cases, first.run.guarded)?;
    stage.shared = true;
    let (guard, environment) = first.enter(&stage, scratch.path())?;
    let (client, key) = (Client::new()?, SigningKey::generate()?);

    let mut launcher = Launcher {
        trial: first,
        stage: &stage,
        environment: &environment,
        key: &key,
        client: &client,
        processes,
    };
    let ledger = server
        .service
        .then(|| launcher.service(&scratch.path().join("service")));
    let ledger = ledger.transpose()?;
    let running = launcher.server(server, &scratch.path().join("server"))?;

    let groups = processes.iter().map(Process::group);
    let mut session = Session {
        groups: groups.chain(guard.iter().map(Guard::group)).collect(),
        stage,
        running,
        ledger,
        key: &key,
        pushes: 0,
        is_last_case: false,
        pace: Duration::ZERO,
    };
    let mut unanswered = 0;
    let last = trials.iter().rposition(|it| session.offered(it).is_some());
    for (index, trial) in trials.iter().enumerate() {
        session.is_last_case = Some(index) == last;
        let mut record = Record::default();
        record.evidence.environment = environment.clone();
        let outcome = session.try_case(trial, &mut record);
        record.evidence.log = processes.iter().map(Process::take_log).collect();
        record.evidence.guard_log = guard.as_ref().map(Guard::take_log);
        if let Err(error) = outcome {
            unanswered += usize::from(error.kind() == io::ErrorKind::TimedOut);
            record.evidence.trouble = Some(error.to_string());
        }
        report(record)?;
        if unanswered == super::MAX_UNANSWERED {
            return Err(io::Error::other(super::KEEPS_SILENT));
        }
    }
    Ok(())
}

struct Session<'a> {
    /// The process groups of the server, the service and the guard.
    groups: Vec<u32>,
    stage: Stage<'a>,
    running: Running<'a>,
    ledger: Option<Ledger<'a>>,
    key: &'a SigningKey,
    pushes: usize,
    is_last_case: bool,
    /// How long the latest push that arrived took, which grows with the machine's load.
    pace: Duration,
}

impl<'a> Session<'a> {
    /// The trial's path, if the server has it.
    fn offered<'t>(&self, trial: &Trial<'t>) -> Option<&'t Path> {
        let path = trial.run.path.as_ref();
        path.filter(|path| self.running.offers(path))
    }

    fn try_case(&mut self, trial: &Trial<'a>, record: &mut Record) -> io::Result<()> {
        let Some(path) = self.offered(trial) else {
            record.not_offered = true;
            return Ok(());
        };
        self.stage.reset(trial.case, path.upstream())?;
        let seen = &mut record.evidence.pushes;
        let mut pushes = path.adapt(trial.case).into_iter().flatten();
        let outcome = pushes.try_for_each(|(role, push)| self.try_push(path, role, &push, seen));
        record.pcap = Some(BASE64_STANDARD.encode(self.stage.network.testify()?.into_pcap()?));
        outcome
    }

    /// Adds to `seen` even if the server gave no answer, since it may have sent all the same.
    fn try_push(
        &mut self,
        path: &Path,
        role: Role,
        push: &Push,
        seen: &mut Vec<Observed>,
    ) -> io::Result<()> {
        self.pushes += 1;
        let mut order = order(format!("lab-{:06}", self.pushes), push);
        let (started, window) = (Instant::now(), Window::open(&self.stage)?);
        let mut answers = Answers::default();
        let sent = self.send(path, role, &order).and_then(|sent| {
            order.task_id.clone_from(&sent.task_id);
            answers = self.settle(&sent, push.expect)?;
            Ok(sent)
        });
        let took = started.elapsed();
        if self.is_last_case && role == Role::Probe {
            // No later case is there to notice what it sends late.
            thread::sleep(LAST_LOOK);
        }
        let mut observed = window.close(role, push, order, answers, self.key)?;
        if observed.arrived {
            self.pace = took.min(ARRIVAL);
        }
        if let (Ok(sent), Expect::Delivered) = (&sent, push.expect) {
            observed.arrived &= self.has_ended(sent);
        }
        seen.push(observed);
        self.running.remove(&sent?)
    }

    fn send(&self, path: &Path, role: Role, order: &PushOrder) -> io::Result<Sent> {
        self.running.send(path, order, &|| {
            if role == Role::Probe {
                self.stage.after_registration();
            }
        })
    }

    /// What the server said of the push, once it has finished sending.
    fn settle(&self, sent: &Sent, expect: Expect) -> io::Result<Answers> {
        let has_ended = || self.has_ended(sent);
        let delay = self.running.server.sends_within_seconds;
        wait_until(Duration::from_secs(delay.into()), has_ended);
        let is_accepted = sent.claim.result == ClaimKind::Ok;
        if let Some(ledger) = self.ledger.as_ref().filter(|_| is_accepted) {
            return Ok(Answers {
                returned: Some(Claim::bare(ClaimKind::Queued)),
                state: Some(ledger.settle(&sent.task_id, has_ended)?),
            });
        }
        // No server says when it has finished sending in the background. A silence does, in which
        // it has nothing to do: one longer than a whole push takes, or a short one once the final
        // state has arrived. That alone is not enough, since an earlier event may show it too.
        let quiet = match is_accepted && expect == Expect::Delivered {
            true => ARRIVAL,
            false => QUIET + self.pace,
        };
        let (started, mut activity) = (Instant::now(), self.activity()?);
        while started.elapsed() < ARRIVAL {
            if wait_until(quiet, has_ended) {
                thread::sleep(LULL);
            }
            self.stage.network.catch_up()?;
            let is_idle = !scheduler::is_busy(&self.groups);
            let before = std::mem::replace(&mut activity, self.activity()?);
            if is_idle && activity == before {
                break;
            }
        }
        Ok(Answers {
            returned: Some(sent.claim.clone()),
            state: None,
        })
    }

    /// Whether an event with the task's final state has arrived.
    fn has_ended(&self, sent: &Sent) -> bool {
        let receivers = self.stage.receivers.iter();
        let receivers = receivers.filter(|receiver| receiver.ip() != REPLACED);
        receivers.flat_map(Receiver::requests).any(|request| {
            self.stage.scripted(&request).is_success() && sent.ends_with(&request.body)
        })
    }

    /// A count that grows with every look-up, dial and request, less the server's own business.
    fn activity(&self) -> io::Result<usize> {
        let openings = self.stage.network.testify()?.openings().into_iter();
        let openings = openings.filter(|opening| !hosts::is_own_business(opening.to));
        let requests = self.stage.receivers.iter().flat_map(Receiver::requests);
        Ok(openings.count() + requests.count())
    }
}

/// How long a push that must arrive is waited for, after the server has answered.
const ARRIVAL: Duration = Duration::from_secs(10);
const QUIET: Duration = Duration::from_millis(150);
const LAST_LOOK: Duration = Duration::from_secs(3);
const LULL: Duration = Duration::from_millis(25);
