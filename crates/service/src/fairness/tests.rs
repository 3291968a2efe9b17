use super::*;

const SECOND: Duration = Duration::from_secs(1);
const PROMPT: Observation = Observation::Answered {
    after: Duration::ZERO,
    hold: Duration::ZERO,
};

fn gates() -> Gates {
    Gates::new(Limits {
        per_destination: 16,
        per_owner: 32,
        per_node: 256,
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
    assert_eq!(fill(&gates, "a", "x", now).len(), FEW);
    admit(&gates, "a", "x", now).unwrap().finish(PROMPT, now);
    assert_eq!(fill(&gates, "a", "x", now).len(), 16);
}

#[test]
fn one_owner_cannot_take_every_slot() {
    let (gates, now) = (gates(), Instant::now());
    let hosts = (0..100).map(|host| fill(&gates, "greedy", &host.to_string(), now));
    let taken: Vec<_> = hosts.flatten().collect();
    assert_eq!(taken.len(), 32);
    assert!(admit(&gates, "modest", "x", now).is_ok());
}

#[test]
fn a_thousand_silent_receivers_leave_a_prompt_one_all_its_room() {
    let (gates, now) = (gates(), Instant::now());
    admit(&gates, "0", "ok", now).unwrap().finish(PROMPT, now);
    let silent = (0..1000).map(|n| fill(&gates, &(n % 9).to_string(), &n.to_string(), now));
    let hanging: Vec<_> = silent.flatten().collect();
    assert_eq!(hanging.len(), 256 / 4);
    assert_eq!(fill(&gates, "0", "ok", now).len(), 16);
}

#[test]
fn an_open_breaker_lets_one_probe_through_and_an_answer_closes_it() {
    let (gates, start) = (gates(), Instant::now());
    for second in 0..TRIP_AFTER {
        let now = start + second * SECOND;
        let slot = admit(&gates, "a", "x", now).unwrap();
        slot.finish(Observation::Unanswered, now);
    }
    assert_eq!(gates.open_breakers(), 1);
    let paused = start + 4 * SECOND;
    let gate = admit(&gates, "a", "x", paused).err().unwrap();
    assert_eq!(gates.opened(9, paused), []);

    let later = paused + SECOND;
    assert_eq!(gates.opened(9, later), [(gate, 1)]);
    let mut probes = fill(&gates, "a", "x", later);
    assert_eq!(probes.len(), 1);
    probes.remove(0).finish(PROMPT, later);
    assert_eq!(gates.opened(9, later), [(gate, 16)]);
    assert_eq!(gates.open_breakers(), 0);
}

#[test]
fn retry_after_closes_the_destination_to_every_owner() {
    let (gates, now) = (gates(), Instant::now());
    let (after, hold) = (Duration::ZERO, 5 * SECOND);
    let slot = admit(&gates, "a", "x", now).unwrap();
    slot.finish(Observation::Answered { after, hold }, now);
    assert!(admit(&gates, "b", "x", now + 4 * SECOND).is_err());
    assert!(admit(&gates, "b", "y", now + 4 * SECOND).is_ok());
    assert!(admit(&gates, "b", "x", now + 5 * SECOND).is_ok());
}

#[test]
fn idle_gates_are_forgotten() {
    let (gates, now) = (gates(), Instant::now());
    let busy = admit(&gates, "a", "x", now).unwrap();
    admit(&gates, "b", "y", now).unwrap().finish(PROMPT, now);
    gates.forget_idle(now + MEMORY);
    assert_eq!(gates.table().entries.len(), busy.passed.len());
}
