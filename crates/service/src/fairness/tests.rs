use super::*;

const SECOND: Duration = Duration::from_secs(1);
const PROMPT: Observation = Observation {
    answered: true,
    took: Duration::ZERO,
    hold: Duration::ZERO,
};
const REFUSED: Observation = Observation {
    answered: false,
    ..PROMPT
};

/// With the default limits.
fn gates() -> Gates {
    Gates::new(Limits {
        per_destination: 64,
        per_owner: 256,
        per_node: 4096,
    })
}

fn admit(gates: &Gates, owner: &str, destination: &str, now: Instant) -> Result<Slot, Gate> {
    let applicant = Applicant {
        agent: &Name::parse("agent", "bot").unwrap(),
        owner: &Name::parse("owner", owner).unwrap(),
        destination,
        held_for: Duration::ZERO,
    };
    gates.admit(&applicant, now)
}

fn fill(gates: &Gates, owner: &str, destination: &str, now: Instant) -> Vec<Slot> {
    let slots = (0..1000).map_while(|_| admit(gates, owner, destination, now).ok());
    slots.collect()
}

#[test]
fn a_destination_earns_its_limit_by_answering() {
    let (gates, now) = (gates(), Instant::now());
    assert_eq!(fill(&gates, "a", "x", now).len(), 8);
    admit(&gates, "a", "x", now).unwrap().finish(PROMPT, now);
    assert_eq!(fill(&gates, "a", "x", now).len(), 56);
}

#[test]
fn owners_who_share_a_destination_queue_apart_and_each_get_a_slot() {
    let (gates, now) = (gates(), Instant::now());
    admit(&gates, "0", "x", now).unwrap().finish(PROMPT, now);
    let taken = Vec::from_iter((0..20).map(|owner| fill(&gates, &owner.to_string(), "x", now)));
    assert_eq!(Vec::from_iter(taken.iter().map(Vec::len))[..3], [56, 1, 1]);
    assert_eq!(taken.iter().flatten().count(), 64);
    assert_ne!(
        admit(&gates, "0", "x", now).err(),
        admit(&gates, "1", "x", now).err()
    );
}

#[test]
fn one_owner_cannot_take_every_slot() {
    let (gates, now) = (gates(), Instant::now());
    let hosts = (0..1000).map(|host| fill(&gates, "greedy", &host.to_string(), now));
    let taken: Vec<_> = hosts.flatten().collect();
    assert_eq!(taken.len(), 256);
    assert!(admit(&gates, "modest", "x", now).is_ok());
}

#[test]
fn hundreds_of_silent_receivers_leave_room_for_a_new_one() {
    let (gates, now) = (gates(), Instant::now());
    let silent = (0..800).map(|n| fill(&gates, &n.to_string(), &n.to_string(), now));
    let _hanging: Vec<_> = silent.collect();
    assert!(admit(&gates, "newcomer", "x", now).is_ok());
}

#[test]
fn any_number_of_silent_receivers_leave_a_prompt_one_all_its_room() {
    let (gates, now) = (gates(), Instant::now());
    let silent = || (0..3000).flat_map(|n| fill(&gates, &(n % 9).to_string(), &n.to_string(), now));
    // One dropped connection does not make it one of them.
    admit(&gates, "0", "ok", now).unwrap().finish(REFUSED, now);
    let timed_out = Observation {
        took: 15 * SECOND,
        ..REFUSED
    };
    silent()
        .take(2000)
        .for_each(|slot| slot.finish(timed_out, now));
    let hanging: Vec<_> = silent().collect();
    assert!(hanging.len() > 1024);
    assert_eq!(fill(&gates, "0", "ok", now).len(), 56);
}

#[test]
fn an_open_breaker_lets_one_probe_through_and_an_answer_closes_it() {
    let (gates, start) = (gates(), Instant::now());
    for now in (0..5).map(|second| start + second * SECOND) {
        admit(&gates, "a", "x", now).unwrap().finish(REFUSED, now);
    }
    assert_eq!(gates.open_breakers(), 1);
    let paused = start + 4 * SECOND;
    let gate = admit(&gates, "a", "x", paused).err().unwrap();
    assert_eq!(gates.opened(9, paused), []);

    let later = paused + SECOND;
    assert_eq!(gates.opened(9, later), [(gate, 1)]);
    let probe = admit(&gates, "a", "x", later).unwrap();
    assert!(admit(&gates, "a", "x", later).is_err());
    assert!(admit(&gates, "b", "x", later).is_ok());
    probe.finish(PROMPT, later);
    assert_eq!(gates.opened(9, later), [(gate, 64)]);
    assert_eq!(gates.open_breakers(), 0);
}

#[test]
fn retry_after_closes_the_destination_to_every_owner() {
    let (gates, now, hold) = (gates(), Instant::now(), 5 * SECOND);
    let slot = admit(&gates, "a", "x", now).unwrap();
    slot.finish(Observation { hold, ..PROMPT }, now);
    assert!(admit(&gates, "b", "x", now + 4 * SECOND).is_err());
    assert!(admit(&gates, "b", "y", now + 4 * SECOND).is_ok());
    assert!(admit(&gates, "b", "x", now + 5 * SECOND).is_ok());
}

#[test]
fn a_backlog_stays_where_it_is_while_its_destination_is_held() {
    let (gates, now, hold) = (gates(), Instant::now(), 5 * SECOND);
    let slots = fill(&gates, "a", "x", now);
    let share = admit(&gates, "a", "x", now).err().unwrap();
    slots
        .into_iter()
        .for_each(|slot| slot.finish(Observation { hold, ..PROMPT }, now));
    assert!(admit(&gates, "a", "x", now).is_err());
    assert_eq!(gates.opened(9, now + SECOND), []);
    assert!(
        gates
            .opened(9, now + hold)
            .iter()
            .any(|(gate, _)| *gate == share)
    );
}

#[test]
fn idle_gates_are_forgotten() {
    let (gates, now) = (gates(), Instant::now());
    let busy = admit(&gates, "a", "x", now).unwrap();
    admit(&gates, "b", "y", now).unwrap().finish(PROMPT, now);
    gates.forget_idle(now + MEMORY);
    assert_eq!(gates.table().entries.len(), busy.passed.len());
}
