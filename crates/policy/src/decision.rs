//! The decision itself.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;

use crate::address::{AddressClass, AddressMap};
use crate::approval::{Answer, Approved, Delegated, Judgement, Permit};
use crate::host::{Endpoint, Host};
use crate::index::RuleIndex;
use crate::ports::Ports;
use crate::principal::Principal;
use crate::refusal::{Reason, Refusal};
use crate::rule::{Rule, Subject};
use crate::web_url::Scheme;

/// The operator's rules. The default allows public addresses on web ports, and nothing else.
#[derive(Debug)]
pub struct Policy {
    pub(crate) public_needs_grant: bool,
    pub(crate) https_only: bool,
    pub(crate) public_ports: Ports,
    pub(crate) addresses: AddressMap,
    pub(crate) grants: RuleIndex,
    pub(crate) denies: RuleIndex,
    pub(crate) digest: Arc<str>,
}

impl Policy {
    /// Decides all that can be decided before a name is resolved. A literal is judged in full.
    pub fn screen<'a>(&'a self, question: Question<'a>) -> Result<Screened<'a>, Refusal> {
        let screened = Screened {
            policy: self,
            question,
        };
        if self.https_only && question.scheme == Some(Scheme::Http) {
            return Err(screened.refuse(Reason::HttpsRequired, None));
        }
        match question.endpoint.host() {
            Host::Address(address) => screened.judge_one(*address).map(drop),
            Host::Name(_) => screened.screen_name(),
        }?;
        Ok(screened)
    }

    /// Whether plain http is refused.
    pub fn is_https_only(&self) -> bool {
        self.https_only
    }

    /// The ports that public hosts have without a grant, as the settings write them. `None` if
    /// public hosts need one too.
    pub fn public_ports(&self) -> Option<String> {
        (!self.public_needs_grant).then(|| self.public_ports.to_string())
    }

    /// The grants, in the file's order.
    pub fn grants(&self) -> &[Rule] {
        self.grants.rules()
    }

    /// The denies, in the file's order.
    pub fn denies(&self) -> &[Rule] {
        self.denies.rules()
    }

    /// Identifies the rules, whatever the comments and spelling of their file.
    pub fn digest(&self) -> &Arc<str> {
        &self.digest
    }
}

/// May this principal reach this endpoint, now?
#[derive(Clone, Copy)]
pub struct Question<'a> {
    principal: &'a Principal,
    endpoint: &'a Endpoint,
    now: Timestamp,
    scheme: Option<Scheme>,
    is_own: &'a (dyn Fn(IpAddr) -> bool + Sync),
    public_only: bool,
    host_rules: bool,
}

impl<'a> Question<'a> {
    /// The plain question.
    pub fn new(principal: &'a Principal, endpoint: &'a Endpoint, now: Timestamp) -> Self {
        Self {
            principal,
            endpoint,
            now,
            scheme: None,
            is_own: &|_| false,
            public_only: false,
            host_rules: true,
        }
    }

    /// What will be spoken. A tunnel's scheme is not known.
    pub fn scheme(self, scheme: Option<Scheme>) -> Self {
        Self { scheme, ..self }
    }

    /// Says whether, at an address, the endpoint's port is this process's own listener, its
    /// proxy or its database.
    pub fn is_own(self, is_own: &'a (dyn Fn(IpAddr) -> bool + Sync)) -> Self {
        Self { is_own, ..self }
    }

    /// Whether to refuse every non-public address, whatever the grants.
    pub fn public_only(self, public_only: bool) -> Self {
        Self {
            public_only,
            ..self
        }
    }

    /// Whether `public = "deny"` and host denies apply. Address checks always do.
    pub fn host_rules(self, host_rules: bool) -> Self {
        Self { host_rules, ..self }
    }
}

/// A destination that passed the screen, and whose addresses are yet to be judged.
#[must_use]
pub struct Screened<'a> {
    policy: &'a Policy,
    question: Question<'a>,
}

impl Screened<'_> {
    /// The destination.
    pub fn endpoint(&self) -> &Endpoint {
        self.question.endpoint
    }

    /// Judges every answer, and approves the allowed ones.
    pub fn judge(&self, addresses: &[IpAddr]) -> Judgement {
        let mut answers = Vec::with_capacity(addresses.len());
        let mut permits = Vec::new();
        let mut refusal: Option<Refusal> = None;
        for &address in addresses {
            let verdict = self.judge_one(address);
            answers.push(Answer {
                address,
                allowed: verdict.is_ok(),
            });
            match (verdict, &mut refusal) {
                (Ok(permit), _) => permits.push(permit),
                (Err(next), Some(first)) => first.absorb(next),
                (Err(first), None) => refusal = Some(first),
            }
        }
        let verdict = match permits.is_empty() {
            false => Ok(Approved { permits }),
            true => Err(refusal.unwrap_or_else(|| self.refuse(Reason::NotGranted, None))),
        };
        Judgement { answers, verdict }
    }

    /// Lets a proxy choose the address. It might choose any of the `known` ones, so all must be
    /// allowed. With none known, the name itself must be: as a public one, or by a grant's `hosts`.
    pub fn delegate(&self, known: &[IpAddr]) -> Result<Delegated, Refusal> {
        let permits = known.iter().map(|address| self.judge_one(*address));
        let rule = match permits.collect::<Result<Vec<_>, _>>()?.into_iter().next() {
            Some(permit) => permit.rule,
            None => self.open_to_public().or_else(|reason| {
                let by_name = |rule: &Rule| {
                    rule.hosts.is_some() && !(self.question.public_only && rule.ranges.is_some())
                };
                self.granted(None, by_name, reason)
            })?,
        };
        Ok(Delegated {
            endpoint: self.endpoint().clone(),
            rule,
        })
    }

    fn screen_name(&self) -> Result<(), Refusal> {
        self.not_denied(None)?;
        // A name that no answer could save is not resolved: the query alone would carry data out.
        self.open_to_public()
            .or_else(|reason| self.granted(None, |_| true, reason))
            .map(drop)
    }

    fn judge_one(&self, address: IpAddr) -> Result<Permit, Refusal> {
        let address = address.to_canonical();
        let class = self.policy.addresses.classify(address);
        let judged = self.policy.addresses.unwrap_translation(address);
        let closed = Reason::for_class(class);
        if !class.is_grantable() {
            return Err(self.refuse(closed, Some(address)));
        }
        if (self.question.is_own)(judged) || (judged != address && (self.question.is_own)(address))
        {
            return Err(self.refuse(Reason::OwnAddress, Some(address)));
        }
        self.not_denied(Some(judged))?;
        if judged != address {
            self.not_denied(Some(address))?;
        }
        let rule = match class {
            AddressClass::Public => (self.open_to_public())
                .or_else(|reason| self.granted(Some(judged), |_| true, reason))?,
            _ if self.question.public_only => {
                return Err(self.refuse(Reason::RedirectToNonPublic, Some(address)));
            }
            _ => self.granted(Some(judged), |rule| rule.ranges.is_some(), closed)?,
        };
        let address = SocketAddr::new(address, self.endpoint().port());
        Ok(Permit { address, rule })
    }

    /// Until there is an address, only the denies that name hosts apply.
    fn not_denied(&self, address: Option<IpAddr>) -> Result<(), Refusal> {
        let applies = |rule: &Rule| self.question.host_rules || rule.hosts.is_none();
        match self.policy.denies.find(&self.subject(address), applies) {
            Some(deny) => Err(self.refuse(Reason::DeniedByRule, address).by(deny)),
            None => Ok(()),
        }
    }

    fn open_to_public(&self) -> Result<Arc<str>, Reason> {
        if self.policy.public_needs_grant && self.question.host_rules {
            Err(Reason::NotGranted)
        } else if !self.policy.public_ports.contains(self.endpoint().port()) {
            Err(Reason::PortNotAllowed)
        } else {
            Ok(PUBLIC_RULE.clone())
        }
    }

    fn granted(
        &self,
        address: Option<IpAddr>,
        suits: impl Fn(&Rule) -> bool,
        otherwise: Reason,
    ) -> Result<Arc<str>, Refusal> {
        let subject = self.subject(address);
        if let Some(grant) = self.policy.grants.find(&subject, &suits) {
            return Ok(grant.name.clone());
        }
        let ever = Subject {
            now: Timestamp::MIN,
            ..subject
        };
        Err(self
            .refuse(otherwise, address)
            .after_expiry_of(self.policy.grants.find(&ever, suits)))
    }

    fn subject(&self, address: Option<IpAddr>) -> Subject<'_> {
        Subject {
            principal: self.question.principal,
            name: self.endpoint().name(),
            port: self.endpoint().port(),
            address,
            now: self.question.now,
        }
    }

    fn refuse(&self, reason: Reason, address: Option<IpAddr>) -> Refusal {
        Refusal::new(reason, self.question.principal, self.endpoint(), address)
    }
}

static PUBLIC_RULE: LazyLock<Arc<str>> = LazyLock::new(|| "policy.public".into());
