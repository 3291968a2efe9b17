//! The rules in force, and what they make of a URL.

use askama::Template;
use axum::extract::RawQuery;
use bytes::Bytes;
use lasthop_policy::Rule;
use lasthop_push::{Check, Principal, Verdict, WebUrl};
use serde::Deserialize;

use super::session::Operator;
use super::{App, Result, fields, path, render, words};
use crate::ids::Millis;
use crate::notes;
use crate::service::Node;
use crate::store::rule_uses::{self, Use};

#[derive(Template)]
#[template(path = "policy.html")]
struct Page {
    operator: Operator,
    now: Millis,
    question: Question,
    answer: Option<std::result::Result<Check, String>>,
    find: String,
    rules: Vec<Entry>,
    /// How many rules match `find`.
    matching: i64,
    later: Option<String>,
    facts: Vec<(&'static str, String)>,
}

struct Entry {
    kind: &'static str,
    name: String,
    lines: String,
    expires: Option<Millis>,
    last_use: Option<Use>,
}

/// It is posted, since a URL may hold a secret, and since answering it asks DNS.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Question {
    url: String,
    owner: String,
    agent: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    find: String,
    skip: usize,
}

pub(super) async fn show(node: App, operator: Operator, RawQuery(query): RawQuery) -> Result {
    Ok(render(&Page::read(&node, operator, fields(query)?).await?))
}

pub(super) async fn explain(node: App, operator: Operator, body: Bytes) -> Result {
    let question: Question = fields(Some(body))?;
    let (agent, owner) = (named(&question.agent), named(&question.owner));
    let answer = match WebUrl::parse(question.url.trim()) {
        Ok(url) => Ok(node
            .sender
            .check(&Principal::from_parts(agent, owner), &url)
            .await),
        Err(error) => Err(error.to_string()),
    };
    let page = Page::read(&node, operator, Options::default()).await?;
    let answer = Some(answer);
    Ok(render(&Page {
        question,
        answer,
        ..page
    }))
}

impl Page {
    async fn read(node: &Node, operator: Operator, options: Options) -> Result<Self> {
        let Options { find, skip } = options;
        let guard = node.sender.guard();
        let (policy, upstream) = (guard.policy(), guard.upstream());
        let wanted = find.trim().to_lowercase();
        let matching =
            Vec::from_iter(notes::rules(policy).filter(|(_, rule)| mentions(rule, &wanted)));
        let shown = Vec::from_iter(matching.iter().skip(skip).take(PAGE));

        let ids = Vec::from_iter(shown.iter().map(|(kind, rule)| notes::identity(kind, rule)));
        let uses = (node.database).read(move |tx| Ok((rule_uses::latest(tx, &ids)?, tx.now())));
        let (uses, now) = uses.await?;
        let rules = shown
            .into_iter()
            .zip(uses)
            .map(|(&(kind, rule), last_use)| Entry {
                kind,
                name: rule.name().to_owned(),
                lines: rule
                    .to_string()
                    .lines()
                    .filter(|it| !it.starts_with("expires"))
                    .collect::<Vec<_>>()
                    .join("\n"),
                expires: rule.expires().map(Millis::from),
                last_use,
            });

        let mode = format!("{:?}", upstream.mode).to_lowercase();
        let route = |proxy: &Option<String>| match proxy {
            Some(proxy) => format!("through {proxy}, mode {mode}"),
            None => "direct".to_owned(),
        };
        let http = match policy.is_https_only() {
            true => "refused".to_owned(),
            false => route(&upstream.http_proxy),
        };
        let public = match policy.public_ports() {
            Some(ports) => format!("allowed on ports {ports}"),
            None => "need a grant".to_owned(),
        };
        let mut facts = vec![
            ("Public hosts", public),
            ("Other addresses", "need a grant".to_owned()),
            ("https", route(&upstream.https_proxy)),
            ("http", http),
        ];
        if !upstream.no_proxy.is_empty() {
            facts.push(("No proxy for", upstream.no_proxy.join(", ")));
        }
        facts.push(("Policy digest", policy.digest().to_string()));

        let next = skip.saturating_add(PAGE);
        let later = || words::link("/policy", (("find", &find), ("skip", next)));
        Ok(Self {
            later: (next < matching.len()).then(later),
            matching: matching.len() as i64,
            rules: rules.collect(),
            question: Question::default(),
            answer: None,
            operator,
            now,
            find,
            facts,
        })
    }
}

/// A blank field names nobody.
fn named(field: &str) -> Option<&str> {
    Some(field.trim()).filter(|name| !name.is_empty())
}

fn mentions(rule: &Rule, lowercase: &str) -> bool {
    lowercase.is_empty()
        || format!("{}\n{rule}", rule.name())
            .to_lowercase()
            .contains(lowercase)
}

/// Its word, and its class in the styles.
fn verdict(verdict: &Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::Allow => ("allows", "delivered"),
        Verdict::Deny => ("denies", "denied"),
        _ => ("when sending", "canceled"),
    }
}

const PAGE: usize = 100;
