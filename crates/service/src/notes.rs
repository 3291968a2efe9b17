//! What the console shows besides the ledger: refused callbacks, and each rule's last use.
//!
//! They gather in memory and are saved together, so no request or attempt waits for a write.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use lasthop_policy::{Policy, Rule};

use crate::ids::{DeliveryId, hash};
use crate::service::Node;
use crate::store::refusals::{self, Refused};
use crate::store::rule_uses;

#[derive(Default)]
pub(crate) struct Notes(Mutex<Unsaved>);

#[derive(Default)]
struct Unsaved {
    refusals: Vec<Refused>,
    uses: Uses,
}

/// By the rule's name.
type Uses = HashMap<Arc<str>, Option<DeliveryId>>;

impl Notes {
    /// In a flood some are left to the log and the metrics.
    pub(crate) fn refused(&self, refusal: Refused) {
        let refusals = &mut self.unsaved().refusals;
        if refusals.len() < REFUSALS_PER_SAVE {
            refusals.push(refusal);
        }
    }

    /// `delivery` is `None` for a registration.
    pub(crate) fn rule_used(&self, rule: Option<&Arc<str>>, delivery: Option<DeliveryId>) {
        if let Some(rule) = rule {
            self.unsaved().uses.insert(Arc::clone(rule), delivery);
        }
    }

    fn unsaved(&self) -> MutexGuard<'_, Unsaved> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) async fn keep_saving(node: Arc<Node>) {
    let mut recent = Recent::default();
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Unsaved { refusals, mut uses } = mem::take(&mut *node.notes.unsaved());
        recent.keep_news(&mut uses, Instant::now());
        if refusals.is_empty() && uses.is_empty() {
            continue;
        }
        let uses = Vec::from_iter(
            rules(node.sender.guard().policy())
                .filter_map(|(kind, rule)| Some((*uses.get(rule.name())?, kind, rule)))
                .map(|(delivery, kind, rule)| (identity(kind, rule), delivery)),
        );
        let saved = node.database.write(move |tx| {
            refusals::add(tx, &refusals)?;
            rule_uses::record(tx, &uses)
        });
        if let Err(error) = saved.await {
            // The dispatcher reports a lost store, once.
            tracing::debug!(%error, "cannot save notes for the console");
            recent = Recent::default();
        }
    }
}

/// When each rule's use was last saved: for an attempt (`true`), and for a registration.
#[derive(Default)]
struct Recent(HashMap<(Arc<str>, bool), Instant>);

impl Recent {
    /// Drops the uses that were saved within [`REST`], so a busy rule costs no more than a quiet one.
    fn keep_news(&mut self, uses: &mut Uses, now: Instant) {
        self.0.retain(|_, saved| now - *saved < REST);
        uses.retain(
            |rule, delivery| match self.0.entry((Arc::clone(rule), delivery.is_some())) {
                Entry::Occupied(_) => false,
                Entry::Vacant(entry) => {
                    entry.insert(now);
                    true
                }
            },
        );
    }
}

/// Each rule with its kind, in the order in which they count.
pub(crate) fn rules(policy: &Policy) -> impl Iterator<Item = (&'static str, &Rule)> {
    let denies = policy.denies().iter().map(|rule| ("deny", rule));
    denies.chain(policy.grants().iter().map(|rule| ("grant", rule)))
}

/// A rule is known by its name. One like `grant #2` only says where it stands in the file today,
/// so that rule is known by what it matches.
pub(crate) fn identity(kind: &str, rule: &Rule) -> [u8; 32] {
    let known_by = match rule.name().starts_with(&format!("{kind} #")) {
        true => rule.to_string(),
        false => rule.name().to_owned(),
    };
    hash(&[kind.as_bytes(), known_by.as_bytes()])
}

const INTERVAL: Duration = Duration::from_secs(1);
const REST: Duration = Duration::from_secs(60);
const REFUSALS_PER_SAVE: usize = 100;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Serial;

    #[test]
    fn a_busy_rule_is_saved_once_a_minute() {
        let (mut recent, start) = (Recent::default(), Instant::now());
        let saves = (0..150).filter(|second| {
            let mut uses = Uses::from([("busy".into(), Some(DeliveryId(Serial::MIN)))]);
            recent.keep_news(&mut uses, start + INTERVAL * *second);
            !uses.is_empty()
        });
        assert_eq!(Vec::from_iter(saves), [0, 60, 120]);
    }
}
