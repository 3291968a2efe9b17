use std::sync::Arc;

/// Who is asking: an agent, and the caller whom that agent authenticated.
///
/// The default names neither, and gets only the grants that are for everyone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Principal {
    agent: Option<Arc<str>>,
    owner: Option<Arc<str>>,
}

impl Principal {
    /// `owner`, as authenticated by `agent`. Rules compare both exactly, letter case included.
    pub fn new(agent: &str, owner: &str) -> Self {
        Self::from_parts(Some(agent), Some(owner))
    }

    /// A principal of which a part may be unknown.
    pub fn from_parts(agent: Option<&str>, owner: Option<&str>) -> Self {
        Self {
            agent: agent.map(Arc::from),
            owner: owner.map(Arc::from),
        }
    }

    /// The server that sends.
    pub fn agent(&self) -> Option<&str> {
        self.agent.as_deref()
    }

    /// The caller it sends for.
    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }
}
