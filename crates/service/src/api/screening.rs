//! Judging a callback before it is stored. Every refusal is logged, counted and kept.

use std::fmt::Display;

use lasthop_push::{Check, OWNER_MESSAGE, Principal, PushConfig};

use super::auth::Caller;
use super::{ApiError, Result};
use crate::ids::Name;
use crate::service::Node;
use crate::store::Refusal;
use crate::store::refusals::Refused;

pub(super) struct Screening<'a> {
    node: &'a Node,
    agent: &'a Name,
    owner: &'a Name,
    task: Option<Name>,
}

impl<'a> Screening<'a> {
    pub(super) fn new(node: &'a Node, caller: &'a Caller, task: Option<Name>) -> Result<Self> {
        let (agent, owner) = (caller.agent()?, caller.owner()?);
        Ok(Self {
            node,
            agent,
            owner,
            task,
        })
    }

    pub(super) fn read(&self, json: &[u8]) -> Result<PushConfig> {
        PushConfig::from_json(json).map_err(|problem| self.invalid(problem))
    }

    pub(super) async fn judge(&self, config: &PushConfig) -> Result<Check> {
        let Node { sender, notes, .. } = self.node;
        if config.wants_jwt() && sender.issuer_name().is_none() {
            let message = "This agent does not sign tokens. Give `authentication.credentials`.";
            let cause = "Bearer with no credentials asks for a JWT. Set `issuer` under [signing].";
            self.note("screen", "no_issuer", cause, Some(config), None);
            return Err(ApiError::invalid("no_issuer", message).because(cause));
        }
        let principal = Principal::new(self.agent.as_str(), self.owner.as_str());
        let check = sender.check(&principal, config.url()).await;
        notes.rule_used(check.rule.as_ref(), None);
        if check.allowed {
            return Ok(check);
        }
        let layer = check.layer.map_or("screen", |layer| layer.as_str());
        let reason = check.reason.unwrap_or("refused");
        self.note(layer, reason, &check.message, Some(config), Some(&check));
        Err(ApiError::invalid(reason, OWNER_MESSAGE)
            .at(layer)
            .because(check.message))
    }

    pub(super) fn invalid(&self, problem: impl Display) -> ApiError {
        let message = format!("The push config is invalid: {problem}.");
        self.note("screen", "invalid_config", &message, None, None);
        ApiError::invalid("invalid_config", message).at("screen")
    }

    /// The caller hears only that there is no such task.
    pub(super) fn not_an_owner(&self) -> ApiError {
        let message = "The task belongs to another owner.";
        self.note("owner", "not_an_owner", message, None, None);
        Refusal::NoSuchTask.into()
    }

    fn note(
        &self,
        layer: &'static str,
        reason: &str,
        explanation: &str,
        config: Option<&PushConfig>,
        check: Option<&Check>,
    ) {
        let destination = config.map(|config| config.url().origin().to_string());
        self.node.metrics.refused_registration(layer);
        tracing::info!(
            layer,
            reason,
            rule = check.and_then(|check| check.rule.as_deref()),
            agent = self.agent.as_str(),
            owner = self.owner.as_str(),
            task = self.task.as_ref().map(Name::as_str),
            url = config.map(|config| config.url().to_string()),
            explanation,
            "registration refused"
        );
        self.node.notes.refused(Refused {
            agent: self.agent.clone(),
            task: self.task.clone(),
            owner: self.owner.clone(),
            destination,
            layer: layer.into(),
            reason: reason.into(),
            message: explanation.into(),
            suggested_grant: check.and_then(|check| check.suggested_grant.clone()),
        });
    }
}
