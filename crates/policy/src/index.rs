//! Finds the first matching rule without reading them all.
//!
//! Each field files every rule under the values it lists. A search reads only the rules that one
//! field leaves possible, and takes the field that leaves the fewest.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::hash::Hash;
use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::IpNet;

use crate::ports::Ports;
use crate::rule::{HostPattern, Rule, Subject};

#[derive(Debug, Default)]
pub(crate) struct RuleIndex {
    rules: Vec<Rule>,
    owners: Field<String>,
    agents: Field<String>,
    hosts: Field<String>,
    ranges: Field<IpNet>,
    ports: Field<u16>,
    /// Whether it is IPv4, and the prefix length, of each size of range in use.
    range_sizes: Vec<(bool, u8)>,
}

impl RuleIndex {
    pub(crate) fn new(rules: Vec<Rule>) -> Self {
        let mut index = Self::default();
        for (at, rule) in rules.iter().enumerate() {
            index.owners.file(at, rule.owners.as_ref());
            index.agents.file(at, rule.agents.as_ref());
            index.hosts.file(at, rule.hosts.as_ref());
            index.ranges.file(at, rule.ranges.as_ref());
            index.ports.file(
                at,
                match &rule.ports {
                    Ports::Only(ports) => Some(ports),
                    Ports::Any | Ports::Web => None,
                },
            );
        }
        let sizes = index
            .ranges
            .listed
            .keys()
            .map(|net| (net.addr().is_ipv4(), net.prefix_len()));
        index.range_sizes = Vec::from_iter(BTreeSet::from_iter(sizes));
        Self { rules, ..index }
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
        if self.rules.is_empty() {
            return None;
        }
        let mut fewest = (usize::MAX, By::Owner);
        for by in [By::Owner, By::Host, By::Range, By::Agent, By::Port] {
            let mut count = 0;
            self.candidates(by, subject, |list| count += list.len());
            fewest = fewest.min((count, by));
            if count <= FEW_ENOUGH {
                break;
            }
        }
        let mut first = usize::MAX;
        self.candidates(fewest.1, subject, |list| {
            let mut earlier = list.iter().copied().take_while(|at| *at < first);
            let found =
                earlier.find(|at| self.rules[*at].matches(subject) && wanted(&self.rules[*at]));
            first = found.unwrap_or(first);
        });
        self.rules.get(first)
    }

    fn candidates(&self, by: By, subject: &Subject<'_>, mut visit: impl FnMut(&[usize])) {
        match (by, subject.address) {
            (By::Owner, _) => self.owners.visit(subject.principal.owner(), visit),
            (By::Agent, _) => self.agents.visit(subject.principal.agent(), visit),
            (By::Host, _) => self
                .hosts
                .visit(HostPattern::keys_matching(subject.name), visit),
            (By::Range, Some(address)) => {
                visit(&self.ranges.open);
                let lists = self
                    .ranges_around(address)
                    .filter_map(|net| self.ranges.listed.get(&net));
                lists.for_each(|list| visit(list));
            }
            // An unknown address narrows nothing, so the port stands in.
            (By::Port, _) | (By::Range, None) => self.ports.visit([&subject.port], visit),
        }
    }

    fn ranges_around(&self, address: IpAddr) -> impl Iterator<Item = IpNet> {
        let sizes = self
            .range_sizes
            .iter()
            .filter(move |(is_v4, _)| *is_v4 == address.is_ipv4());
        sizes.filter_map(move |(_, length)| Some(IpNet::new(address, *length).ok()?.trunc()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum By {
    Owner,
    Host,
    Range,
    Agent,
    Port,
}

/// Positions of rules, in ascending order, by what they list in one field.
#[derive(Debug)]
struct Field<K> {
    listed: HashMap<K, Vec<usize>>,
    open: Vec<usize>,
}

impl<K: Clone + Eq + Hash> Field<K> {
    fn file<'a>(&mut self, at: usize, values: Option<impl IntoIterator<Item = &'a K>>)
    where
        K: 'a,
    {
        let Some(values) = values else {
            return self.open.push(at);
        };
        for value in values {
            self.listed.entry(value.clone()).or_default().push(at);
        }
    }

    fn visit<'a, Q>(&self, values: impl IntoIterator<Item = &'a Q>, mut visit: impl FnMut(&[usize]))
    where
        K: Borrow<Q>,
        Q: Eq + Hash + ?Sized + 'a,
    {
        visit(&self.open);
        let lists = values
            .into_iter()
            .filter_map(|value| self.listed.get(value));
        lists.for_each(|list| visit(list));
    }
}

impl<K> Default for Field<K> {
    fn default() -> Self {
        Self {
            listed: HashMap::default(),
            open: Vec::new(),
        }
    }
}

/// Reading this many rules costs about as much as consulting another field.
const FEW_ENOUGH: usize = 3;
