//! Builds a [`Policy`] from `[policy]`, `[[grant]]` and `[[deny]]`.

#[cfg(feature = "schema")]
mod schema;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::{IpNet, Ipv6Net};
use jiff::Timestamp;
use lasthop_settings::{NonEmpty, SettingsError, SettingsFile, Step, any_case};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::address::{AddressClass, AddressMap};
use crate::decision::Policy;
use crate::index::RuleIndex;
use crate::ports::Ports;
use crate::rule::{HostPattern, Rule};

impl Policy {
    /// The most grants, and the most denies, that a policy may have.
    pub const MAX_RULES: usize = 100_000;

    /// Reads the policy in `file`. Each address or range in `allow` adds a grant for every
    /// owner and port, as `--allow` does.
    pub fn from_settings(file: &SettingsFile, allow: &[String]) -> Result<Self, SettingsError> {
        let section: PolicySection = file.section("policy")?;
        let addresses = section.address_map(file)?;
        let mut grants = read_rules(file, Kind::Grant, &addresses)?;
        let denies = read_rules(file, Kind::Deny, &addresses)?;
        for text in allow {
            grants.push(development_grant(text, &addresses).map_err(|problem| {
                SettingsError::in_file(None, format!("--allow {}: {problem}", text.escape_debug()))
            })?);
        }
        let mut policy = Self {
            public_needs_grant: section.public == Public::Deny,
            https_only: section.https_only,
            public_ports: section.public_ports.unwrap_or(Ports::Web),
            addresses,
            grants: RuleIndex::new(grants, |_| true),
            denies: RuleIndex::new(denies, |deny| deny.hosts.is_some()),
            digest: Arc::default(),
        };
        policy.digest = digest(&policy).into();
        Ok(policy)
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::from_settings(&SettingsFile::default(), &[]).expect("no settings hold no mistake")
    }
}

/// What holds where no rule matches.
#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
struct PolicySection {
    /// Whether public hosts are open without a grant.
    #[serde(deserialize_with = "any_case")]
    public: Public,
    /// Refuse http URLs.
    https_only: bool,
    /// The ports that are open on public hosts.
    public_ports: Option<Ports>,
    /// Public ranges that are private here.
    internal_cidrs: Vec<Cidr>,
    /// NAT64 prefixes besides 64:ff9b::/96.
    nat64_prefixes: Vec<Nat64Prefix>,
}

impl PolicySection {
    fn address_map(&self, file: &SettingsFile) -> Result<AddressMap, SettingsError> {
        for (key, length) in [
            ("internal_cidrs", self.internal_cidrs.len()),
            ("nat64_prefixes", self.nat64_prefixes.len()),
        ] {
            if length > MAX_NETWORK_RANGES {
                let problem =
                    format!("at most {MAX_NETWORK_RANGES} entries. Merge neighbouring ranges");
                return Err(file.error_at(&[Step::Key("policy"), Step::Key(key)], problem));
            }
        }
        let mut map = AddressMap {
            internal: Vec::new(),
            nat64: self.nat64_prefixes.iter().map(|prefix| prefix.0).collect(),
        };
        let internal = self
            .internal_cidrs
            .iter()
            .map(|cidr| map.unwrap_range(cidr.0));
        let internal = Vec::from_iter(internal);
        // These become part of "private", which must not open any other class.
        for (at, range) in internal.iter().enumerate() {
            use AddressClass::{Metadata, Private, Public};
            if let Some(class) = map
                .classes_in(*range)
                .iter()
                .find(|class| !matches!(class, Public | Private | Metadata))
            {
                let steps = [
                    Step::Key("policy"),
                    Step::Key("internal_cidrs"),
                    Step::Index(at),
                ];
                return Err(file.error_at(&steps, format!("{range} holds {class} addresses. List only the public ranges that are yours")));
            }
        }
        map.internal = IpNet::aggregate(&internal);
        Ok(map)
    }
}

#[derive(Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum Public {
    #[default]
    Allow,
    Deny,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Grant,
    Deny,
}

fn read_rules(
    file: &SettingsFile,
    kind: Kind,
    addresses: &AddressMap,
) -> Result<Vec<Rule>, SettingsError> {
    let section = if kind == Kind::Grant { "grant" } else { "deny" };
    let entries: Vec<RuleEntry> = file.section(section)?;
    let error = |at, (key, problem)| {
        file.error_at(
            &[Step::Key(section), Step::Index(at), Step::Key(key)],
            problem,
        )
    };
    if entries.len() > Policy::MAX_RULES {
        let problem = format!(
            "at most {} rules. Merge those that differ in one field",
            Policy::MAX_RULES
        );
        return Err(error(Policy::MAX_RULES, ("", problem)));
    }
    let rules = entries.into_iter().enumerate().map(|(at, entry)| {
        let unnamed = || format!("{section} #{}", at + 1);
        entry
            .into_rule(kind, unnamed, addresses)
            .map_err(|mistake| error(at, mistake))
    });
    rules.collect()
}

#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Rule"))]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    /// What receipts and logs call this rule.
    name: Option<Label>,
    /// The callers it is for. `"*"` is everyone.
    owners: Option<NonEmpty<Label>>,
    /// The agents it is for. Without this, all.
    agents: Option<NonEmpty<Label>>,
    /// The names it matches. Alone in a grant, they open public addresses only.
    hosts: Option<NonEmpty<HostPattern>>,
    /// The addresses it matches.
    cidrs: Option<NonEmpty<Ranges>>,
    /// The ports it matches. Without this, 80 and 443 in a grant, and all in a deny.
    ports: Option<Ports>,
    /// When it ends. A date counts from 00:00 UTC.
    expires: Option<Expiry>,
}

impl RuleEntry {
    /// An error is the key at fault and the problem.
    fn into_rule(
        self,
        kind: Kind,
        unnamed: impl FnOnce() -> String,
        addresses: &AddressMap,
    ) -> Result<Rule, (&'static str, String)> {
        if kind == Kind::Grant && self.owners.is_none() {
            let problem =
                r#"a grant must say whom it is for. Add owners = ["NAME"], or ["*"] for everyone"#;
            return Err(("owners", problem.into()));
        }
        if self.hosts.is_none() && self.cidrs.is_none() {
            return Err((
                "hosts",
                "this rule names no destination. Add `hosts` or `cidrs`".into(),
            ));
        }
        if kind == Kind::Deny && self.hosts.is_some() && self.cidrs.is_some() {
            let problem = "a deny takes `hosts` or `cidrs`, not both. Write two rules";
            return Err(("cidrs", problem.into()));
        }
        let ranges = self.cidrs.map(|cidrs| expand(&cidrs, kind, addresses));
        Ok(Rule {
            name: self.name.map_or_else(unnamed, |name| name.0).into(),
            owners: self.owners.and_then(unless_everyone),
            agents: self.agents.and_then(unless_everyone),
            hosts: (self.hosts)
                .map(|hosts| hosts.into_vec().into_iter().map(|host| host.0).collect()),
            ranges: ranges.transpose().map_err(|problem| ("cidrs", problem))?,
            ports: self.ports.unwrap_or_else(|| match kind {
                Kind::Grant => Ports::Only(vec![80, 443]),
                Kind::Deny => Ports::Any,
            }),
            expires: self.expires.map(|expiry| expiry.0),
        })
    }
}

fn unless_everyone(labels: NonEmpty<Label>) -> Option<BTreeSet<String>> {
    let names: BTreeSet<_> = labels.into_vec().into_iter().map(|label| label.0).collect();
    (!names.contains("*")).then_some(names)
}

fn expand(cidrs: &[Ranges], kind: Kind, addresses: &AddressMap) -> Result<Vec<IpNet>, String> {
    let mut ranges = Vec::new();
    for entry in cidrs {
        match entry {
            Ranges::Private => ranges.extend(addresses.private_ranges()),
            Ranges::One(Cidr(range)) if kind == Kind::Grant => {
                ranges.push(grantable(*range, addresses)?)
            }
            Ranges::One(Cidr(range)) => ranges.push(addresses.unwrap_range(*range)),
        }
    }
    Ok(IpNet::aggregate(&ranges))
}

fn grantable(written: IpNet, addresses: &AddressMap) -> Result<IpNet, String> {
    let range = addresses.unwrap_range(written);
    let mut classes = addresses.classes_in(range);
    classes.retain(|class| *class != AddressClass::Metadata);
    match classes[..] {
        [class] if class.is_grantable() => Ok(range),
        [] => Err(format!(
            "{written} is a cloud metadata address, which no grant opens. Remove it"
        )),
        [class] => Err(format!(
            "{written} holds {class} addresses, which no grant opens. Remove it"
        )),
        [one, another, ..] => Err(format!(
            "{written} spans {one} and {another} addresses. List the narrower ranges that you mean"
        )),
    }
}

fn development_grant(text: &str, addresses: &AddressMap) -> Result<Rule, String> {
    let Cidr(range) = Cidr::try_from(text.to_owned())?;
    Ok(Rule {
        name: format!("--allow {}", text.trim()).into(),
        owners: None,
        agents: None,
        hosts: None,
        ranges: Some(vec![grantable(range, addresses)?]),
        ports: Ports::Any,
        expires: None,
    })
}

fn digest(policy: &Policy) -> String {
    let Policy {
        public_needs_grant,
        https_only,
        public_ports,
        addresses,
        ..
    } = policy;
    let AddressMap { internal, nat64 } = addresses;
    let mut hash = Sha256::new();
    hash.update(format!(
        "{public_needs_grant} {https_only} {public_ports} {internal:?} {nat64:?}"
    ));
    for (kind, rules) in [("grant", policy.grants()), ("deny", policy.denies())] {
        for rule in rules {
            hash.update(format!("\n{kind} {}\n{rule}", rule.name));
        }
    }
    hash.finalize()[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The name of a rule, an owner or an agent.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Label(String);

impl TryFrom<String> for Label {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.trim() {
            "" => Err("a name cannot be empty"),
            name => Ok(Self(name.to_owned())),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
enum Ranges {
    Private,
    One(Cidr),
}

impl TryFrom<String> for Ranges {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().eq_ignore_ascii_case("private") {
            true => Ok(Self::Private),
            false => Cidr::try_from(text).map(Self::One),
        }
    }
}

/// A range, or one address.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Cidr(IpNet);

impl TryFrom<String> for Cidr {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        let range = text
            .parse::<IpAddr>()
            .map(IpNet::from)
            .or_else(|_| text.parse::<IpNet>());
        match range {
            Ok(range) if range == range.trunc() => Ok(Self(range)),
            Ok(range) => Err(format!(
                "{range} could mean one address or its network. Write {} or {}",
                range.addr(),
                range.trunc()
            )),
            Err(_) => {
                Err("expected an address or a range, such as 10.20.0.5 or 10.20.0.0/16".into())
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Cidr")]
struct Nat64Prefix(Ipv6Net);

impl TryFrom<Cidr> for Nat64Prefix {
    type Error = &'static str;

    fn try_from(cidr: Cidr) -> Result<Self, Self::Error> {
        match cidr.0 {
            IpNet::V6(net) if [32, 40, 48, 56, 64, 96].contains(&net.prefix_len()) => Ok(Self(net)),
            _ => Err("a NAT64 prefix is an IPv6 range of length 32, 40, 48, 56, 64 or 96"),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
struct Expiry(Timestamp);

impl TryFrom<toml::Value> for Expiry {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = match value {
            toml::Value::Datetime(moment) => moment.to_string(),
            other => other.as_str().unwrap_or_default().trim().to_owned(),
        };
        let moment = text
            .parse()
            .or_else(|_| format!("{text}T00:00:00Z").parse());
        moment.map(Self).map_err(|_| {
            "expected a date such as 2027-06-01, or a time with its offset, such as 2027-06-01T09:00:00Z"
        })
    }
}

/// Each of these is compared with every address that is judged.
const MAX_NETWORK_RANGES: usize = 1024;
