//! Finds the first matching rule without reading them all.
//!
//! Each rule is filed once, under the field whose values it shares with the fewest others. A search
//! reads only what is filed under its own owner, agent, port, host and address.

use std::collections::BTreeSet;
use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::IpNet;

use crate::ports::Ports;
use crate::rule::{HostPattern, Rule, Subject};

#[derive(Debug, Default)]
pub(crate) struct RuleIndex {
    rules: Vec<Rule>,
    with_address: Filing,
    /// An unknown address narrows nothing, so this files no rule under a range.
    without_address: Filing,
}

impl RuleIndex {
    /// A search with no address finds only the rules that `before_dns` accepts.
    pub(crate) fn new(rules: Vec<Rule>, before_dns: impl Fn(&Rule) -> bool) -> Self {
        let all = rules.iter().enumerate();
        let early = all.clone().filter(|(_, rule)| before_dns(rule));
        Self {
            with_address: Filing::new(all.map(|(at, rule)| (at, fields(rule, true))).collect()),
            without_address: Filing::new(
                early.map(|(at, rule)| (at, fields(rule, false))).collect(),
            ),
            rules,
        }
    }

    pub(crate) fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The first rule, in the file's order, that matches `subject` and that `wanted` accepts.
    pub(crate) fn find(
        &self,
        subject: &Subject<'_>,
        wanted: impl Fn(&Rule) -> bool,
    ) -> Option<&Rule> {
        let filing = match subject.address {
            Some(_) => &self.with_address,
            None => &self.without_address,
        };
        let mut first = usize::MAX;
        filing.visit(subject, |list| {
            let mut earlier = list.iter().copied().take_while(|at| *at < first);
            let found =
                earlier.find(|at| wanted(&self.rules[*at]) && self.rules[*at].matches(subject));
            first = found.unwrap_or(first);
        });
        self.rules.get(first)
    }
}

/// One value that a rule lists.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Owner(&'a str),
    Agent(&'a str),
    Host(&'a str),
    Port(u16),
    Range(IpNet),
}

/// The values of each field that a rule does not leave open.
type Fields<'a> = Vec<Vec<Key<'a>>>;

fn fields<'a>(rule: &'a Rule, with_ranges: bool) -> Fields<'a> {
    let names = |names: &'a Option<BTreeSet<String>>, key: fn(&'a str) -> Key<'a>| {
        Some(names.as_ref()?.iter().map(|name| key(name)).collect())
    };
    let ranges = rule.ranges.as_ref().filter(|_| with_ranges);
    let fields = [
        names(&rule.owners, Key::Owner),
        names(&rule.agents, Key::Agent),
        match &rule.ports {
            Ports::Only(ports) => Some(ports.iter().copied().map(Key::Port).collect()),
            Ports::Any | Ports::Web => None,
        },
        names(&rule.hosts, Key::Host),
        ranges.map(|ranges| ranges.iter().map(IpNet::trunc).map(Key::Range).collect()),
    ];
    fields.into_iter().flatten().collect()
}

/// Positions of rules, in ascending order.
#[derive(Debug, Default)]
struct Filing {
    owners: HashMap<String, Vec<usize>>,
    agents: HashMap<String, Vec<usize>>,
    hosts: HashMap<String, Vec<usize>>,
    ports: HashMap<u16, Vec<usize>>,
    ranges: HashMap<IpNet, Vec<usize>>,
    /// Whether it is IPv4, and the prefix length, of each size of range in use.
    range_sizes: Vec<(bool, u8)>,
    /// The rules that list nothing.
    open: Vec<usize>,
}

impl Filing {
    fn new(rules: Vec<(usize, Fields<'_>)>) -> Self {
        let mut sharers = HashMap::<Key<'_>, usize>::default();
        for key in rules.iter().flat_map(|(_, fields)| fields).flatten() {
            *sharers.entry(*key).or_default() += 1;
        }
        let crowding = |field: &&Vec<Key<'_>>| field.iter().map(|key| sharers[key]).max();
        let mut filing = Self::default();
        for (at, fields) in &rules {
            match fields.iter().min_by_key(crowding) {
                Some(field) => field.iter().for_each(|key| filing.list(*key).push(*at)),
                None => filing.open.push(*at),
            }
        }
        let sizes = (filing.ranges.keys()).map(|net| (net.addr().is_ipv4(), net.prefix_len()));
        filing.range_sizes = Vec::from_iter(BTreeSet::from_iter(sizes));
        filing
    }

    fn list(&mut self, key: Key<'_>) -> &mut Vec<usize> {
        match key {
            Key::Owner(owner) => self.owners.entry(owner.into()).or_default(),
            Key::Agent(agent) => self.agents.entry(agent.into()).or_default(),
            Key::Host(host) => self.hosts.entry(host.into()).or_default(),
            Key::Port(port) => self.ports.entry(port).or_default(),
            Key::Range(range) => self.ranges.entry(range).or_default(),
        }
    }

    /// Shows `visit` every list that could hold a rule for `subject`.
    fn visit(&self, subject: &Subject<'_>, mut visit: impl FnMut(&[usize])) {
        visit(&self.open);
        let mut visit = |list: Option<&Vec<usize>>| list.into_iter().for_each(|list| visit(list));
        visit(subject.principal.owner().and_then(|it| self.owners.get(it)));
        visit(subject.principal.agent().and_then(|it| self.agents.get(it)));
        visit(self.ports.get(&subject.port));
        if !self.hosts.is_empty() {
            HostPattern::keys_matching(subject.name).for_each(|key| visit(self.hosts.get(key)));
        }
        if let Some(address) = subject.address {
            (self.ranges_around(address)).for_each(|range| visit(self.ranges.get(&range)));
        }
    }

    fn ranges_around(&self, address: IpAddr) -> impl Iterator<Item = IpNet> {
        let sizes = (self.range_sizes.iter()).filter(move |(is_v4, _)| *is_v4 == address.is_ipv4());
        sizes.filter_map(move |(_, length)| Some(IpNet::new(address, *length).ok()?.trunc()))
    }
}
