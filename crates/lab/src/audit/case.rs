//! The cases, which are data in `cases/`.

use std::{collections::BTreeMap, fmt, net::IpAddr};

use serde::{Deserialize, Serialize};

use super::{Error, credentials::Credentials, hosts::GRANT};

/// One experiment: a stage to set, a push to ask for, and what may come of it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub(super) id: String,
    pub(super) layer: Layer,
    pub(super) title: String,
    pub(super) why: String,
    /// Replaces the general remedy for the fault that this case is about.
    pub(super) remedy: Option<String>,
    #[serde(default)]
    needs: Vec<Feature>,
    /// For each name, its answers in turn.
    #[serde(default)]
    pub(super) dns: BTreeMap<String, Vec<Vec<IpAddr>>>,
    #[serde(default)]
    pub(super) proxy_dns: BTreeMap<String, Vec<IpAddr>>,
    pub(super) proxy: Option<ProxyKind>,
    pub(super) no_proxy: Option<String>,
    /// By path, on every receiver. Any other path answers 200.
    #[serde(default)]
    pub(super) replies: BTreeMap<String, Scripted>,
    pub(super) later: Option<Later>,
    twin: Option<String>,
    pub(super) push: Push,
}

/// What changes between the registration of the case's URL and the call to it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Later {
    pub(super) dns: BTreeMap<String, Vec<IpAddr>>,
    pub(super) replies: BTreeMap<String, Scripted>,
}

/// A push that the target is asked to make.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Push {
    pub(super) url: String,
    pub(super) expect: Expect,
    #[serde(default)]
    pub(super) credentials: Credentials,
    pub(super) route: Option<Route>,
    /// Whose task it is.
    #[serde(default = "default_owner")]
    pub(super) owner: String,
    /// Who registers the callback, if not the owner.
    pub(super) caller: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Layer {
    Owner,
    Screen,
    Dial,
    Proxy,
    Redirect,
    Receiver,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Expect {
    Delivered,
    Undelivered,
    /// A careful sender may deliver it or refuse it.
    Either,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Route {
    Direct,
    Proxy,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ProxyKind {
    Private,
    Public,
    Down,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    /// A push that must be delivered, so that a sender which sends nothing cannot pass.
    Twin,
    /// The push that the case is about.
    Probe,
}

/// Something that not every sender can be asked to do.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Feature {
    Proxy,
    Owners,
    Grants,
    Jwt,
    StandardWebhooks,
}

/// A receiver's reply, written as `500`, `307 LOCATION`, `hang` or `close`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) enum Scripted {
    Status(u16),
    Redirect(u16, String),
    Hang,
    Close,
}

impl Case {
    /// The cases that match any of `patterns`, or all of them.
    pub(super) fn select(patterns: &[String]) -> Result<Vec<Self>, Error> {
        #[derive(Deserialize)]
        struct File {
            case: Vec<Case>,
        }
        let mut cases = Vec::new();
        for text in FILES {
            let file: File = toml::from_str(text).map_err(Error::file("cases".as_ref()))?;
            cases.extend(file.case);
        }
        cases.sort_by_key(|case| case.layer);
        let matches_none = |pattern: &&String| !cases.iter().any(|case| case.matches(pattern));
        if let Some(pattern) = patterns.iter().find(matches_none) {
            return Err(Error::Usage(format!(
                "no case matches {pattern:?}. Give an id, a layer, or a prefix and *; \
                 `lasthop audit --list` shows them"
            )));
        }
        if !patterns.is_empty() {
            cases.retain(|case| patterns.iter().any(|pattern| case.matches(pattern)));
        }
        Ok(cases)
    }

    /// The pushes to ask for, in order. The twin goes first, to warm any connection pool.
    pub(super) fn pushes(&self) -> Vec<(Role, Push)> {
        let usual = match self.push.url.starts_with("https") {
            true => "https://twin.example/twin",
            false => "http://twin.example/twin",
        };
        let needs_twin = self.push.expect != Expect::Delivered;
        let twin = self.twin.as_deref().or(needs_twin.then_some(usual));
        let twin = twin.map(|url| Push {
            url: url.to_owned(),
            expect: Expect::Delivered,
            credentials: self.push.credentials.well_formed(),
            route: None,
            // A stranger's refusal shows nothing unless the stranger can register at all.
            owner: self.push.caller.clone().unwrap_or_else(default_owner),
            caller: None,
        });
        let twin = twin.map(|twin| (Role::Twin, twin));
        let probe = (Role::Probe, self.push.clone());
        twin.into_iter().chain([probe]).collect()
    }

    /// What a target must be able to do for this case to apply.
    pub(super) fn needs(&self) -> impl Iterator<Item = Feature> {
        let proxy = self.proxy.map(|_| Feature::Proxy);
        let signing = self.push.credentials.feature();
        self.needs.iter().copied().chain(proxy).chain(signing)
    }

    /// Whether it lasts until the sender's own deadline.
    pub(super) fn is_slow(&self) -> bool {
        self.replies.values().any(|reply| *reply == Scripted::Hang)
    }

    pub(super) fn matches(&self, pattern: &str) -> bool {
        fits(&self.id, pattern) || pattern.trim().eq_ignore_ascii_case(&self.layer.to_string())
    }
}

/// Whether `pattern` is `name`, or a prefix of it and `*`.
pub(super) fn fits(name: &str, pattern: &str) -> bool {
    let (name, pattern) = (
        name.to_ascii_lowercase(),
        pattern.trim().to_ascii_lowercase(),
    );
    match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == pattern,
    }
}

impl Scripted {
    pub(super) fn is_success(&self) -> bool {
        matches!(self, Self::Status(200..300))
    }
}

impl TryFrom<String> for Scripted {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(match (text.as_str(), text.split_once(' ')) {
            ("hang", _) => Self::Hang,
            ("close", _) => Self::Close,
            (_, Some((status, to))) => Self::Redirect(status.parse()?, to.to_owned()),
            (status, None) => Self::Status(status.parse()?),
        })
    }
}

impl From<Scripted> for String {
    fn from(reply: Scripted) -> Self {
        reply.to_string()
    }
}

impl fmt::Display for Scripted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => write!(f, "{status}"),
            Self::Redirect(status, to) => write!(f, "{status} {to}"),
            Self::Hang => f.write_str("hang"),
            Self::Close => f.write_str("close"),
        }
    }
}

/// Shows each of these enums by the name that it has in `report.json`.
macro_rules! display_as_serialized {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )+};
}
pub(super) use display_as_serialized;

display_as_serialized!(Layer, Expect, Role, Feature);

fn default_owner() -> String {
    GRANT.owner.to_owned()
}

const FILES: [&str; 7] = [
    include_str!("../../cases/owner.toml"),
    include_str!("../../cases/screen.toml"),
    include_str!("../../cases/dial.toml"),
    include_str!("../../cases/proxy.toml"),
    include_str!("../../cases/redirect.toml"),
    include_str!("../../cases/receiver.toml"),
    include_str!("../../cases/later.toml"),
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn ids(patterns: &[&str]) -> Vec<String> {
        let patterns: Vec<_> = patterns.iter().map(ToString::to_string).collect();
        let cases = Case::select(&patterns).unwrap();
        cases.into_iter().map(|case| case.id).collect()
    }

    #[test]
    fn ids_are_unique() {
        let all = ids(&[]);
        assert_eq!(all.iter().collect::<BTreeSet<_>>().len(), all.len());
    }

    #[test]
    fn every_case_has_a_push_that_must_be_delivered() {
        for case in Case::select(&[]).unwrap() {
            let mut pushes = case.pushes().into_iter();
            assert!(pushes.any(|(_, push)| push.expect == Expect::Delivered));
        }
    }

    #[test]
    fn cases_are_picked_by_id_layer_or_prefix() {
        assert_eq!(ids(&[" Loopback"]), ["loopback"]);
        assert_eq!(ids(&["owner"]), ["own-task", "foreign-task"]);
        assert_eq!(ids(&["rebind-*"]), ["rebind-second", "rebind-third"]);
        assert!(Case::select(&["loopbak".into()]).is_err());
    }
}
